// RUN: qopt %s -expand-for-integer=target=micro | filecheck %s
// RUN: qopt %s -expand-for-integer=target=litert | filecheck %s --check-prefix=LITERT

!one = tensor<1xf32>

// CHECK-LABEL: @long_concatenation(
// CHECK: %[[TEN:.*]] = "tfl.concatenation"{{.*}} -> tensor<10xf32>
// CHECK: "tfl.concatenation"(%[[TEN]], %arg0)
// LITERT: "tfl.concatenation"{{.*}} -> tensor<11xf32>
// LITERT-NEXT: return
func.func @long_concatenation(%x: tensor<1xf32>) -> tensor<11xf32> {
  %0 = "tfl.concatenation"(%x, %x, %x, %x, %x, %x, %x, %x, %x, %x, %x)
    <{axis = 0 : i32, fused_activation_function = "NONE"}>
    : (!one, !one, !one, !one, !one, !one, !one, !one, !one, !one, !one) -> tensor<11xf32>
  return %0 : tensor<11xf32>
}

// CHECK-LABEL: @padded_space_to_batch(
// CHECK: %[[PADDED:.*]] = "tfl.pad"(%arg0{{.*}} -> tensor<1x4x1xf32>
// CHECK: dense<0>
// CHECK: "tfl.space_to_batch_nd"(%[[PADDED]]
// LITERT: "tfl.space_to_batch_nd"(%arg0
func.func @padded_space_to_batch(%x: tensor<1x3x1xf32>) -> tensor<2x2x1xf32> {
  %c1 = arith.constant dense<2> : tensor<1xi32>
  %c2 = arith.constant dense<[[1, 0]]> : tensor<1x2xi32>
  %0 = "tfl.space_to_batch_nd"(%x, %c1, %c2) : (tensor<1x3x1xf32>, tensor<1xi32>, tensor<1x2xi32>) -> tensor<2x2x1xf32>
  return %0 : tensor<2x2x1xf32>
}

// CHECK-LABEL: @run_time_strided_slice(
// CHECK: "tfl.slice"(%arg0{{.*}} -> tensor<1x2xf32>
// CHECK: "tfl.reshape"
// LITERT: "tfl.strided_slice"
func.func @run_time_strided_slice(%x: tensor<4x2xf32>, %y: tensor<1xi32>, %z: tensor<1xi32>) -> tensor<2xf32> {
  %c3 = arith.constant dense<1> : tensor<1xi32>
  %0 = "tfl.strided_slice"(%x, %y, %z, %c3) <{begin_mask = 0 : i32, ellipsis_mask = 0 : i32, end_mask = 0 : i32,
    new_axis_mask = 0 : i32, offset = false, shrink_axis_mask = 1 : i32}>
    : (tensor<4x2xf32>, tensor<1xi32>, tensor<1xi32>, tensor<1xi32>) -> tensor<2xf32>
  return %0 : tensor<2xf32>
}

// CHECK-LABEL: @reduce_any(
// CHECK: "tfl.logical_not"(%arg0)
// CHECK: "tfl.reduce_all"
// CHECK: "tfl.logical_not"
// LITERT: "tfl.reduce_any"
func.func @reduce_any(%x: tensor<2xi1>) -> tensor<1xi1> {
  %c1 = arith.constant dense<0> : tensor<1xi32>
  %0 = "tfl.reduce_any"(%x, %c1) <{keep_dims = true}> : (tensor<2xi1>, tensor<1xi32>) -> tensor<1xi1>
  return %0 : tensor<1xi1>
}

// CHECK-LABEL: @expand_integers(
// CHECK: "tfl.reshape"(%arg0
// LITERT: "tfl.expand_dims"
func.func @expand_integers(%x: tensor<2xi32>) -> tensor<1x2xi32> {
  %c1 = arith.constant dense<0> : tensor<i32>
  %0 = "tfl.expand_dims"(%x, %c1) : (tensor<2xi32>, tensor<i32>) -> tensor<1x2xi32>
  return %0 : tensor<1x2xi32>
}

// CHECK-LABEL: @gather_integers(
// CHECK: "tfl.slice"(%arg0
// LITERT: "tfl.gather"
func.func @gather_integers(%x: tensor<4xi32>) -> tensor<1xi32> {
  %c1 = arith.constant dense<2> : tensor<1xi32>
  %0 = "tfl.gather"(%x, %c1) <{axis = 0 : i32, batch_dims = 0 : i32}> : (tensor<4xi32>, tensor<1xi32>) -> tensor<1xi32>
  return %0 : tensor<1xi32>
}

// CHECK-LABEL: @tile_integers(
// CHECK: "tfl.concatenation"(%arg0, %arg0)
// LITERT: "tfl.tile"
func.func @tile_integers(%x: tensor<2xi32>) -> tensor<4xi32> {
  %c1 = arith.constant dense<2> : tensor<1xi32>
  %0 = "tfl.tile"(%x, %c1) : (tensor<2xi32>, tensor<1xi32>) -> tensor<4xi32>
  return %0 : tensor<4xi32>
}
