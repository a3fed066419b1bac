// RUN: qopt %s -restore-floats | filecheck %s

!x = tensor<1x2x!quant.uniform<i8:f32, 0.5>>
!w = tensor<1x2x!quant.uniform<i8<-127:127>:f32, 0.25>>
!b = tensor<1x!quant.uniform<i32:f32, 0.125>>
!y = tensor<1x1x!quant.uniform<i8:f32, 2.0:-128>>

// CHECK: %[[X:.*]] = "tfl.fake_quant"(%arg0) <{max = 6.350000e+01 : f32, min = -6.400000e+01 : f32
// CHECK: tfl.pseudo_qconst{{.*}}dense<{{\[\[}}3, -5]]>
// CHECK: %[[W:.*]] = "tfl.dequantize"
// CHECK: %[[B:.*]] = "tfl.pseudo_const"() <{value = dense<1.000000e+00>
// CHECK: %[[Y:.*]] = "tfl.fully_connected"(%[[X]], %[[W]], %[[B]]) {{.*}} -> tensor<1x1xf32>
// CHECK: %[[R:.*]] = "tfl.fake_quant"(%[[Y]]) <{max = 5.100000e+02 : f32, min = 0.000000e+00 : f32
// CHECK: return %[[R]]
func.func @main(%arg0: tensor<1x2xf32>) -> tensor<1x1xf32> {
  %x = "tfl.quantize"(%arg0) {qtype = !x} : (tensor<1x2xf32>) -> !x
  %w = "tfl.pseudo_qconst"() {qtype = !w, value = dense<[[3, -5]]> : tensor<1x2xi8>} : () -> !w
  %b = "tfl.pseudo_qconst"() {qtype = !b, value = dense<8> : tensor<1xi32>} : () -> !b
  %y = "tfl.fully_connected"(%x, %w, %b) {fused_activation_function = "NONE", keep_num_dims = false, weights_format = "DEFAULT"} : (!x, !w, !b) -> !y
  %0 = "tfl.dequantize"(%y) : (!y) -> tensor<1x1xf32>
  return %0 : tensor<1x1xf32>
}
