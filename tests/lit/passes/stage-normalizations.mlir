// RUN: qopt %s -stage-normalizations | filecheck %s

!f = tensor<1x8xf32>
!s = tensor<1x1xf32>

// CHECK: "tfl.abs"(%arg0)
// CHECK: dense<5.000000e-01>
// CHECK: %[[GAIN:.*]] = "tfl.rsqrt"
// CHECK-NEXT: %[[TAMED:.*]] = tfl.mul(%arg0, %[[GAIN]])
// CHECK-NEXT: tfl.mul %[[TAMED]], %[[TAMED]]
// CHECK: %[[REST:.*]] = "tfl.rsqrt"
// CHECK-NEXT: %[[Y:.*]] = tfl.mul(%[[TAMED]], %[[REST]])
// CHECK-NEXT: return %[[Y]]
func.func @main(%x: !f) -> !f {
  %axis = arith.constant dense<1> : tensor<1xi32>
  %epsilon = arith.constant dense<0.25> : !s
  %0 = tfl.mul %x, %x {fused_activation_function = "NONE"} : !f
  %1 = "tfl.mean"(%0, %axis) <{keep_dims = true}> : (!f, tensor<1xi32>) -> !s
  %2 = tfl.add %1, %epsilon {fused_activation_function = "NONE"} : !s
  %3 = "tfl.rsqrt"(%2) : (!s) -> !s
  %4 = tfl.mul(%x, %3) <{fused_activation_function = "NONE"}> : (!f, !s) -> !f
  return %4 : !f
}
