// RUN: qopt %s -flatten-vectors=target=esphome | filecheck %s

!x = !quant.uniform<i8:f32, 0.5>
!handle = tensor<*x!tf_type.resource>

// The ring buffer moves in one copy, not in 20, and no reshape is left.
// CHECK-NOT: tfl.reshape
// CHECK: "tfl.read_variable"{{.*}} -> tensor<1x160x
// CHECK-NEXT: %[[WINDOW:.*]] = "tfl.concatenation"(%{{.*}}, %arg0)
// CHECK: "tfl.strided_slice"(%[[WINDOW]],{{.*}} -> tensor<1x160x
// CHECK-NEXT: "tfl.assign_variable"
// CHECK-NEXT: return %[[WINDOW]]
func.func @main(%x: tensor<1x8x!x>) -> tensor<1x168x!x> {
  %frame_shape = arith.constant dense<[1, 1, 1, 8]> : tensor<4xi32>
  %row_shape = arith.constant dense<[1, 168]> : tensor<2xi32>
  %begin = arith.constant dense<[0, 1, 0, 0]> : tensor<4xi32>
  %size = arith.constant dense<[1, 20, 1, 8]> : tensor<4xi32>
  %ring = "tfl.var_handle"() <{container = "", shared_name = "ring"}> : () -> !handle
  %frame = "tfl.reshape"(%x, %frame_shape) : (tensor<1x8x!x>, tensor<4xi32>) -> tensor<1x1x1x8x!x>
  %old = "tfl.read_variable"(%ring) : (!handle) -> tensor<1x20x1x8x!x>
  %window = "tfl.concatenation"(%old, %frame) <{axis = 1 : i32, fused_activation_function = "NONE"}>
    : (tensor<1x20x1x8x!x>, tensor<1x1x1x8x!x>) -> tensor<1x21x1x8x!x>
  %new = "tfl.slice"(%window, %begin, %size) : (tensor<1x21x1x8x!x>, tensor<4xi32>, tensor<4xi32>) -> tensor<1x20x1x8x!x>
  "tfl.assign_variable"(%ring, %new) : (!handle, tensor<1x20x1x8x!x>) -> ()
  %y = "tfl.reshape"(%window, %row_shape) : (tensor<1x21x1x8x!x>, tensor<2xi32>) -> tensor<1x168x!x>
  return %y : tensor<1x168x!x>
}
