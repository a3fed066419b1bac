// RUN: qopt %s -choose-forms=target=cmsis-nn | filecheck %s
// RUN: qopt %s -choose-forms="target=cmsis-nn compact" | filecheck %s --check-prefix=KEPT
// RUN: qopt %s -choose-forms=target=ethos-u55 | filecheck %s --check-prefix=KEPT
// RUN: qopt %s -choose-forms=target=ethos-u85 | filecheck %s --check-prefix=NPU
// RUN: qopt %s -choose-forms | filecheck %s --check-prefix=KEPT

!x = !quant.uniform<i8:f32, 0.0625>
!fine = !quant.uniform<i8:f32, 0.015625>
!wide = !quant.uniform<i16:f32, 0.0625>
!taps = tensor<8x4x1x16x!quant.uniform<i8<-127:127>:f32, 0.25>>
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

// NPU-LABEL: @rescaled_mean
// NPU: "tfl.depthwise_conv_2d"{{.*}}(tensor<1x64x4x16x{{.*}} -> tensor<1x1x4x16x
func.func @rescaled_mean(%x: tensor<1x8x8x64x!x>) -> tensor<1x64x!fine> {
  %axes = arith.constant dense<[1, 2]> : tensor<2xi32>
  %0 = "tfl.tanh"(%x) : (tensor<1x8x8x64x!x>) -> tensor<1x8x8x64x!quant.uniform<i8:f32, 0.0078125>>
  %y = "tfl.mean"(%0, %axes) <{keep_dims = false}>
    : (tensor<1x8x8x64x!quant.uniform<i8:f32, 0.0078125>>, tensor<2xi32>) -> tensor<1x64x!fine>
  return %y : tensor<1x64x!fine>
}

// NPU-LABEL: @requantize
// NPU: tfl.mul(%arg0, {{.*}}, tensor<!quant.uniform
func.func @requantize(%x: tensor<256x!x>) -> tensor<256x!fine> {
  %y = "tfl.quantize"(%x) <{qtype = tensor<256x!fine>}> : (tensor<256x!x>) -> tensor<256x!fine>
  return %y : tensor<256x!fine>
}

// The int16 kernel's smallest exponentials would add up along the longer one.
// CHECK-LABEL: @softmax
// CHECK: "tfl.softmax"{{.*}} -> tensor<1x10x!quant.uniform<i16:
// CHECK: "tfl.softmax"(%arg1)
// KEPT: "tfl.softmax"(%arg0)
func.func @softmax(%short: tensor<1x10x!x>, %long: tensor<1x100x!x>) -> (tensor<1x10x!unit>, tensor<1x100x!unit>) {
  %0 = "tfl.softmax"(%short) <{beta = 1.0 : f32}> : (tensor<1x10x!x>) -> tensor<1x10x!unit>
  %1 = "tfl.softmax"(%long) <{beta = 1.0 : f32}> : (tensor<1x100x!x>) -> tensor<1x100x!unit>
  return %0, %1 : tensor<1x10x!unit>, tensor<1x100x!unit>
}

// Each of the two places within a stride gets eight channels, and half of the taps.
// CHECK-LABEL: @upsample
// CHECK: "tfl.conv_2d"{{.*}}tensor<16x2x1x16x{{.*}} -> tensor<1x6x1x16x
// CHECK-NEXT: "tfl.pseudo_const"
// CHECK-NEXT: "tfl.reshape"{{.*}} -> tensor<1x12x1x8x
func.func @upsample(%x: tensor<1x5x1x16x!wide>) -> tensor<1x12x1x8x!wide> {
  %shape = arith.constant dense<[1, 12, 1, 8]> : tensor<4xi32>
  %w = "tfl.pseudo_qconst"() <{qtype = !taps, value = dense<1> : tensor<8x4x1x16xi8>}> : () -> !taps
  %none = "tfl.no_value"() <{value}> : () -> none
  %y = "tfl.transpose_conv"(%shape, %w, %x, %none) <{fused_activation_function = "NONE", padding = "VALID", stride_h = 2 : i32,
    stride_w = 1 : i32}> : (tensor<4xi32>, !taps, tensor<1x5x1x16x!wide>, none) -> tensor<1x12x1x8x!wide>
  return %y : tensor<1x12x1x8x!wide>
}
