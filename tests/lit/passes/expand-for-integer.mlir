// RUN: qopt %s -expand-for-integer | filecheck %s --check-prefixes=CHECK,ALL
// RUN: qopt %s -expand-for-integer=target=litert | filecheck %s --check-prefixes=CHECK,LITERT

!f = tensor<2xf32>

// CHECK-LABEL: @square
// CHECK-NEXT: tfl.mul %arg0, %arg0
func.func @square(%x: !f) -> !f {
  %y = "tfl.square"(%x) : (!f) -> !f
  return %y : !f
}

// The reciprocal is left for a look-up table, and the activation stands alone.
// CHECK-LABEL: @divide
// CHECK: %[[INVERSE:.*]] = tfl.div(%{{.*}}, %arg1)
// CHECK-NEXT: %[[QUOTIENT:.*]] = tfl.mul %arg0, %[[INVERSE]]
// CHECK-NEXT: "tfl.relu"(%[[QUOTIENT]])
func.func @divide(%x: !f, %y: !f) -> !f {
  %z = tfl.div %x, %y {fused_activation_function = "RELU"} : !f
  return %z : !f
}

// CHECK-LABEL: @missing_on_micro
// ALL-NEXT: "tfl.concatenation"(%arg0, %arg0)
// LITERT: "tfl.tile"
func.func @missing_on_micro(%x: !f) -> tensor<4xf32> {
  %twice = arith.constant dense<2> : tensor<1xi32>
  %y = "tfl.tile"(%x, %twice) : (!f, tensor<1xi32>) -> tensor<4xf32>
  return %y : tensor<4xf32>
}

// Only what reaches nothing but a softmax is a mask.
// CHECK-LABEL: @mask
// CHECK: dense<[0.000000e+00, -1.000000e+09]>
// CHECK: %[[SMALL:[a-z_0-9]+]] = {{.*}}dense<[0.000000e+00, -5.120000e+02]>
// CHECK-NEXT: %[[MASKED:.*]] = tfl.add %arg0, %[[SMALL]]
// CHECK-NEXT: "tfl.softmax"(%[[MASKED]])
func.func @mask(%x: !f) -> (!f, !f) {
  %mask = arith.constant dense<[0.0, -1.0e9]> : !f
  %masked = tfl.add %x, %mask {fused_activation_function = "NONE"} : !f
  %y = "tfl.softmax"(%masked) <{beta = 1.0 : f32}> : (!f) -> !f
  %shown = tfl.add %y, %mask {fused_activation_function = "NONE"} : !f
  return %y, %shown : !f, !f
}

// CHECK-LABEL: @kept
// CHECK-NEXT: "tfl.square"
func.func @kept(%x: !f) -> !f {
  %y = "tfl.square"(%x) {qopt.keep_float} : (!f) -> !f
  return %y : !f
}
