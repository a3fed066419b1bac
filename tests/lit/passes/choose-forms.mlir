// RUN: qopt %s -choose-forms=target=cmsis-nn | filecheck %s
// RUN: qopt %s -choose-forms="target=cmsis-nn compact" | filecheck %s --check-prefix=KEPT
// RUN: qopt %s -choose-forms=target=ethos-u55 | filecheck %s --check-prefix=KEPT
// RUN: qopt %s -choose-forms | filecheck %s --check-prefix=KEPT

!x = !quant.uniform<i8:f32, 0.0625>
!unit = !quant.uniform<i8:f32, 0.00390625:-128>

// One element is not worth a table.
// CHECK-LABEL: @gates
// CHECK: "tfl.cast"(%arg0)
// CHECK: "tfl.gather"{{.*}}(tensor<256x
// CHECK: "tfl.logistic"(%arg1)
// KEPT: "tfl.logistic"(%arg0)
func.func @gates(%many: tensor<64x!x>, %one: tensor<1x!x>) -> (tensor<64x!unit>, tensor<1x!unit>) {
  %0 = "tfl.logistic"(%many) : (tensor<64x!x>) -> tensor<64x!unit>
  %1 = "tfl.logistic"(%one) : (tensor<1x!x>) -> tensor<1x!unit>
  return %0, %1 : tensor<64x!unit>, tensor<1x!unit>
}

// CHECK-LABEL: @mean
// CHECK: "tfl.average_pool_2d"(%arg0) <{filter_height = 8 : i32, filter_width = 8 : i32
func.func @mean(%x: tensor<1x8x8x32x!x>) -> tensor<1x32x!x> {
  %axes = arith.constant dense<[1, 2]> : tensor<2xi32>
  %y = "tfl.mean"(%x, %axes) <{keep_dims = false}> : (tensor<1x8x8x32x!x>, tensor<2xi32>) -> tensor<1x32x!x>
  return %y : tensor<1x32x!x>
}
