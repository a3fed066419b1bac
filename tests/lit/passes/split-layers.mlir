// RUN: qopt %s -split-layers | filecheck %s

!one = tensor<1x1xf32>
!two = tensor<1x2xf32>
!w = tensor<2x1xf32>

// CHECK-LABEL: @gates
// CHECK: %[[W0:[a-z_0-9]+]] = {{.*}}dense<2.000000e+00>
// CHECK-NEXT: %[[FIRST:.*]] = "tfl.fully_connected"(%arg0, %[[W0]],
// CHECK: %[[W1:[a-z_0-9]+]] = {{.*}}dense<3.000000e+00>
// CHECK-NEXT: %[[SECOND:.*]] = "tfl.fully_connected"(%arg0, %[[W1]],
// CHECK-NEXT: return %[[FIRST]], %[[SECOND]]
func.func @gates(%x: !one, %none: none) -> (!one, !one) {
  %w = arith.constant dense<[[2.0], [3.0]]> : !w
  %axis = arith.constant dense<1> : tensor<i32>
  %0 = "tfl.fully_connected"(%x, %w, %none)
    <{fused_activation_function = "NONE", keep_num_dims = false, weights_format = "DEFAULT"}> : (!one, !w, none) -> !two
  %1:2 = "tfl.split"(%axis, %0) <{num_splits = 2 : i32}> : (tensor<i32>, !two) -> (!one, !one)
  return %1#0, %1#1 : !one, !one
}

// CHECK-LABEL: @also_used_whole
// CHECK: "tfl.split"
func.func @also_used_whole(%x: !one, %none: none) -> (!one, !two) {
  %w = arith.constant dense<[[2.0], [3.0]]> : !w
  %axis = arith.constant dense<1> : tensor<i32>
  %0 = "tfl.fully_connected"(%x, %w, %none)
    <{fused_activation_function = "NONE", keep_num_dims = false, weights_format = "DEFAULT"}> : (!one, !w, none) -> !two
  %1:2 = "tfl.split"(%axis, %0) <{num_splits = 2 : i32}> : (tensor<i32>, !two) -> (!one, !one)
  return %1#0, %0 : !one, !two
}
