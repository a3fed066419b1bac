// RUN: qopt %s -take-roots | filecheck %s

!f = tensor<4xf32>

// CHECK-LABEL: @magnitude
// CHECK-NOT: tfl.mul
// CHECK: tfl.fully_connected
// CHECK: tfl.max_pool_2d
// CHECK-NOT: tfl.sqrt
// CHECK: return
func.func @magnitude(%re: !f, %im: !f) -> !f {
  %0 = tfl.mul %re, %re {fused_activation_function = "NONE"} : !f
  %1 = "tfl.square"(%im) : (!f) -> !f
  %2 = tfl.add %0, %1 {fused_activation_function = "NONE"} : !f
  %3 = "tfl.sqrt"(%2) : (!f) -> !f
  return %3 : !f
}

// With statistics, a mean of squares is found at four scales.
// CHECK-LABEL: @energy
// CHECK-COUNT-4: tfl.mean
// CHECK: tfl.sqrt
// CHECK: tfl.log
func.func @energy(%x: !f) -> tensor<1xf32> {
  %axis = arith.constant dense<0> : tensor<1xi32>
  %0 = "tfl.square"(%x) : (!f) -> !f
  %1 = "quantfork.stats"(%0) {layerStats = dense<[0.0, 4.0]> : tensor<2xf32>} : (!f) -> !f
  %2 = "tfl.mean"(%1, %axis) {keep_dims = true} : (!f, tensor<1xi32>) -> tensor<1xf32>
  %3 = "tfl.log"(%2) : (tensor<1xf32>) -> tensor<1xf32>
  return %3 : tensor<1xf32>
}
