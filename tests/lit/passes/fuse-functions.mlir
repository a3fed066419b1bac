// RUN: qopt %s -fuse-functions | filecheck %s

!f = tensor<4xf32>

// The square has another user, so the function gets its own. A chain that needs no table is left alone.
// CHECK: %[[SQUARE:.*]] = tfl.mul %arg0, %arg0 {fused_activation_function = "NONE"}
// CHECK-NEXT: tfl.mul %arg0, %arg0 {{.*}}qopt.fused = "inner"
// CHECK-NEXT: tfl.add {{.*}}qopt.fused = "inner"
// CHECK-NEXT: "tfl.log"{{.*}}qopt.fused = "last"
// CHECK-NOT: qopt.fused
// CHECK: return {{.*}}%[[SQUARE]]
func.func @main(%x: !f) -> (!f, !f, !f) {
  %floor = arith.constant dense<1.0e-07> : !f
  %0 = tfl.mul %x, %x {fused_activation_function = "NONE"} : !f
  %1 = tfl.add %0, %floor {fused_activation_function = "NONE"} : !f
  %2 = "tfl.log"(%1) : (!f) -> !f
  %3 = tfl.add %x, %floor {fused_activation_function = "NONE"} : !f
  %4 = "tfl.tanh"(%3) : (!f) -> !f
  return %2, %0, %4 : !f, !f, !f
}
