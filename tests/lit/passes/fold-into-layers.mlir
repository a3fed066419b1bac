// RUN: qopt %s -fold-into-layers | filecheck %s

!f = tensor<1x1xf32>
!b = tensor<1xf32>

// 3 (2 (x + 1) + 1) = 6 x + 9
// CHECK-LABEL: @both_sides
// CHECK-DAG: %[[W:[a-z_0-9]+]] = {{.*}}dense<6.000000e+00>
// CHECK-DAG: %[[B:[a-z_0-9]+]] = {{.*}}dense<9.000000e+00>
// CHECK: %[[Y:.*]] = "tfl.fully_connected"(%arg0, %[[W]], %[[B]]) {{.*}}"RELU"
// CHECK-NEXT: return %[[Y]]
func.func @both_sides(%x: !f) -> !f {
  %one = arith.constant dense<1.0> : !b
  %two = arith.constant dense<2.0> : !f
  %three = arith.constant dense<3.0> : !f
  %0 = tfl.add(%x, %one) <{fused_activation_function = "NONE"}> : (!f, !b) -> !f
  %1 = "tfl.fully_connected"(%0, %two, %one)
    <{fused_activation_function = "NONE", keep_num_dims = false, weights_format = "DEFAULT"}> : (!f, !f, !b) -> !f
  %2 = tfl.mul %1, %three {fused_activation_function = "RELU"} : !f
  return %2 : !f
}

// CHECK-LABEL: @shared_weights
// CHECK: "tfl.fully_connected"(%arg0, %[[W:[a-z_0-9]*]],
// CHECK-NEXT: tfl.mul
// CHECK-NEXT: "tfl.fully_connected"(%{{.*}}, %[[W]],
func.func @shared_weights(%x: !f) -> !f {
  %one = arith.constant dense<1.0> : !b
  %two = arith.constant dense<2.0> : !f
  %three = arith.constant dense<3.0> : !f
  %0 = "tfl.fully_connected"(%x, %two, %one)
    <{fused_activation_function = "NONE", keep_num_dims = false, weights_format = "DEFAULT"}> : (!f, !f, !b) -> !f
  %1 = tfl.mul %0, %three {fused_activation_function = "NONE"} : !f
  %2 = "tfl.fully_connected"(%1, %two, %one)
    <{fused_activation_function = "NONE", keep_num_dims = false, weights_format = "DEFAULT"}> : (!f, !f, !b) -> !f
  return %2 : !f
}
