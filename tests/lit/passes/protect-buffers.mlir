// RUN: qopt %s -protect-buffers | filecheck %s

!row = tensor<1x4xf32>
!flat = tensor<4xf32>

// %sum is in the memory of %size, and is read again after the product would have overwritten it.
// CHECK: %[[VIEW:.*]] = "tfl.reshape"
// CHECK: %[[COPY:.*]] = "tfl.slice"(%[[VIEW]]
// CHECK: tfl.mul %[[COPY]]
func.func @main(%x: !row, %y: !flat) -> (!flat, !row) {
  %shape = arith.constant dense<4> : tensor<1xi32>
  %size = "tfl.abs"(%x) : (!row) -> !row
  %sum = tfl.add %size, %x {fused_activation_function = "NONE"} : !row
  %view = "tfl.reshape"(%sum, %shape) : (!row, tensor<1xi32>) -> !flat
  %product = tfl.mul %view, %y {fused_activation_function = "NONE"} : !flat
  %0 = "tfl.tanh"(%product) : (!flat) -> !flat
  %1 = "tfl.tanh"(%sum) : (!row) -> !row
  return %0, %1 : !flat, !row
}
