// RUN: qopt %s -canonicalize | filecheck %s

!t = tensor<2xf32>
!i = tensor<1xi32>

// CHECK-LABEL: @changes_nothing
// CHECK-NEXT: return %arg0
func.func @changes_nothing(%x: !t) -> !t {
  %zeros = arith.constant dense<0.0> : !t
  %one = arith.constant dense<1.0> : tensor<f32>
  %i0 = arith.constant dense<0> : !i
  %i1 = arith.constant dense<1> : !i
  %i2 = arith.constant dense<2> : !i
  %widths = arith.constant dense<0> : tensor<1x2xi32>
  %0 = tfl.add %zeros, %x {fused_activation_function = "NONE"} : !t
  %1 = "tfl.div"(%0, %one) {fused_activation_function = "NONE"} : (!t, tensor<f32>) -> !t
  %2 = "tfl.pad"(%1, %widths) : (!t, tensor<1x2xi32>) -> !t
  %3 = "tfl.slice"(%2, %i0, %i2) : (!t, !i, !i) -> !t
  %4 = "tfl.strided_slice"(%3, %i0, %i2, %i1) {begin_mask = 0 : i32, end_mask = 0 : i32, ellipsis_mask = 0 : i32,
      new_axis_mask = 0 : i32, shrink_axis_mask = 0 : i32, offset = false} : (!t, !i, !i, !i) -> !t
  return %4 : !t
}

// CHECK-LABEL: @changes_something
// CHECK: tfl.add
// CHECK: tfl.sub
// CHECK: "tfl.strided_slice"
func.func @changes_something(%x: !t) -> !t {
  %zeros = arith.constant dense<0.0> : !t
  %back = arith.constant dense<-1> : !i
  %0 = tfl.add %x, %zeros {fused_activation_function = "RELU"} : !t
  %1 = tfl.sub %zeros, %0 {fused_activation_function = "NONE"} : !t
  %2 = "tfl.strided_slice"(%1, %back, %back, %back) {begin_mask = 1 : i32, end_mask = 1 : i32, ellipsis_mask = 0 : i32,
      new_axis_mask = 0 : i32, shrink_axis_mask = 0 : i32, offset = false} : (!t, !i, !i, !i) -> !t
  return %2 : !t
}

// CHECK-LABEL: @all_constant
// CHECK-NEXT: %[[K:.*]] = arith.constant dense<[-2.000000e+00, -4.000000e+00, -3.000000e+00]>
// CHECK-NEXT: return %[[K]]
func.func @all_constant() -> tensor<3xf32> {
  %row = arith.constant dense<[[1, 4, 16, 9]]> : tensor<1x4xi32>
  %swap = arith.constant dense<[1, 0]> : tensor<2xi32>
  %rest = arith.constant dense<-1> : tensor<2xi32>
  %shape = arith.constant dense<3> : !i
  %0 = "tfl.cast"(%row) : (tensor<1x4xi32>) -> tensor<1x4xf32>
  %1 = "tfl.transpose"(%0, %swap) : (tensor<1x4xf32>, tensor<2xi32>) -> tensor<4x1xf32>
  %2 = "tfl.slice"(%1, %swap, %rest) : (tensor<4x1xf32>, tensor<2xi32>, tensor<2xi32>) -> tensor<3x1xf32>
  %3 = "tfl.reshape"(%2, %shape) : (tensor<3x1xf32>, !i) -> tensor<3xf32>
  %4 = "tfl.sqrt"(%3) : (tensor<3xf32>) -> tensor<3xf32>
  %5 = "tfl.neg"(%4) : (tensor<3xf32>) -> tensor<3xf32>
  return %5 : tensor<3xf32>
}

// CHECK-LABEL: @would_grow
// CHECK: "tfl.cast"
func.func @would_grow() -> tensor<100000xf32> {
  %packed = arith.constant dense<3> : tensor<100000xi8>
  %0 = "tfl.cast"(%packed) : (tensor<100000xi8>) -> tensor<100000xf32>
  return %0 : tensor<100000xf32>
}
