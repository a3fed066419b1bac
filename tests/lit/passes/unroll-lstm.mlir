// RUN: qopt %s -unroll-lstm | filecheck %s
// RUN: sed 's/"TANH"/"RELU"/' %s | qopt - -unroll-lstm | filecheck %s --check-prefix=KEPT

!steps = tensor<1x2x1x!quant.uniform<i8:f32, 0.0078125>>
!weight = tensor<1x1x!quant.uniform<i8<-127:127>:f32, 0.25>>
!bias = tensor<1x!quant.uniform<i32:f32, 0.001953125>>
!hidden = tensor<1x1x!quant.uniform<i8:f32, 0.0078125>>
!cell = tensor<1x1x!quant.uniform<i16:f32, 4.8828125E-4>>

// The gates go input, forget, output, cell. All but the last are halved, since a tanh stands in for their logistic.
// CHECK: "tfl.call_once"
// CHECK: "tfl.pseudo_qconst"{{.*}}{1.250000e-01,1.250000e-01,1.250000e-01,2.500000e-01}{{.*}}1]]], {{.*}}2]]], {{.*}}4]]], {{.*}}3]]]]>
// CHECK: "tfl.conv_2d"{{.*}} -> tensor<1x1x2x4x!quant.uniform<i16:f32, 2.44140625E-4>>
// CHECK-COUNT-2: "tfl.read_variable"
// CHECK-COUNT-2: "tfl.conv_2d"{{.*}} -> tensor<1x1x1x4x
// CHECK-NOT: "tfl.logistic"
// CHECK-COUNT-2: "tfl.assign_variable"
// CHECK-NOT: lstm"
// KEPT: "tfl.unidirectional_sequence_lstm"
func.func @main(%x: !steps) -> !steps {
  %i = "tfl.pseudo_qconst"() <{qtype = !weight, value = dense<1> : tensor<1x1xi8>}> : () -> !weight
  %f = "tfl.pseudo_qconst"() <{qtype = !weight, value = dense<2> : tensor<1x1xi8>}> : () -> !weight
  %g = "tfl.pseudo_qconst"() <{qtype = !weight, value = dense<3> : tensor<1x1xi8>}> : () -> !weight
  %o = "tfl.pseudo_qconst"() <{qtype = !weight, value = dense<4> : tensor<1x1xi8>}> : () -> !weight
  %b = "tfl.pseudo_qconst"() <{qtype = !bias, value = dense<64> : tensor<1xi32>}> : () -> !bias
  %h = "tfl.pseudo_qconst"() <{qtype = !hidden, value = dense<0> : tensor<1x1xi8>}> {tfl.is_variable} : () -> !hidden
  %c = "tfl.pseudo_qconst"() <{qtype = !cell, value = dense<0> : tensor<1x1xi16>}> {tfl.is_variable} : () -> !cell
  %n = "tfl.no_value"() <{value}> : () -> none
  %y = "tfl.unidirectional_sequence_lstm"(%x, %i, %f, %g, %o, %i, %f, %g, %o, %n, %n, %n, %b, %b, %b, %b, %n, %n, %h, %c, %n, %n, %n, %n) <{cell_clip = 0.0 : f32, fused_activation_function = "TANH", proj_clip = 0.0 : f32, time_major = false}> : (!steps, !weight, !weight, !weight, !weight, !weight, !weight, !weight, !weight, none, none, none, !bias, !bias, !bias, !bias, none, none, !hidden, !cell, none, none, none, none) -> !steps
  return %y : !steps
}
