// RUN: qopt %s -avoid-forms | filecheck %s
// RUN: qopt %s -avoid-forms=target=cmsis-nn | filecheck %s --check-prefix=CMSIS
// RUN: qopt %s -avoid-forms=target=litert | filecheck %s --check-prefix=LITERT
// RUN: not qopt %s -avoid-forms=target=micro:RESHAPE+CONV_2D 2>&1 | filecheck %s --check-prefix=LACKING

!x = !quant.uniform<i8:f32, 0.5:3>
!w = tensor<2x4x!quant.uniform<i8<-127:127>:f32:0, {0.25, 0.5}>>
!filters = tensor<2x1x1x2x!quant.uniform<i8<-127:127>:f32, 0.25>>
!bias = tensor<2x!quant.uniform<i32:f32, 0.125>>

// A dynamic batch stays dynamic.
// CHECK-LABEL: @dense
// CHECK: "tfl.reshape"(%arg0, {{.*}} -> tensor<1x1x?x4x
// CHECK: "tfl.conv_2d"{{.*}}tensor<2x1x1x4x!quant.uniform<i8<-127:127>:f32:0, {2.500000e-01,5.000000e-01}>>, tensor<2x!quant.uniform<i32:
// CHECK: "tfl.reshape"{{.*}} -> tensor<?x2x
// CMSIS: "tfl.fully_connected"
// LITERT: "tfl.fully_connected"
func.func @dense(%x: tensor<?x4x!x>) -> tensor<?x2x!x> {
  %w = "tfl.pseudo_qconst"() <{qtype = !w, value = dense<1> : tensor<2x4xi8>}> : () -> !w
  %none = "tfl.no_value"() <{value}> : () -> none
  %y = "tfl.fully_connected"(%x, %w, %none) <{fused_activation_function = "NONE", keep_num_dims = false, weights_format = "DEFAULT"}>
    : (tensor<?x4x!x>, !w, none) -> tensor<?x2x!x>
  return %y : tensor<?x2x!x>
}

// CHECK-LABEL: @rank_5
// CHECK: "tfl.transpose"{{.*}} -> tensor<6x6x20x1x
// CHECK-NOT: "tfl.transpose"
// LITERT: "tfl.transpose"(%arg0,
// LACKING: error: the model needs TRANSPOSE, which the target lacks
func.func @rank_5(%x: tensor<2x3x4x5x6x!x>) -> tensor<2x3x6x4x5x!x> {
  %order = arith.constant dense<[0, 1, 4, 2, 3]> : tensor<5xi32>
  %y = "tfl.transpose"(%x, %order) : (tensor<2x3x4x5x6x!x>, tensor<5xi32>) -> tensor<2x3x6x4x5x!x>
  return %y : tensor<2x3x6x4x5x!x>
}

// CHECK-LABEL: @small_rank_5
// CHECK: "tfl.gather"{{.*}} -> tensor<2x2x3x2x3x
// CHECK-NOT: "tfl.transpose"
func.func @small_rank_5(%x: tensor<2x3x2x3x2x!x>) -> tensor<2x2x3x2x3x!x> {
  %order = arith.constant dense<[0, 2, 1, 4, 3]> : tensor<5xi32>
  %y = "tfl.transpose"(%x, %order) : (tensor<2x3x2x3x2x!x>, tensor<5xi32>) -> tensor<2x2x3x2x3x!x>
  return %y : tensor<2x2x3x2x3x!x>
}

// CHECK-LABEL: @small_groups
// CHECK: dense<{{.+}}1, 2, 0, 0{{.+}}0, 0, 3, 4{{.+}}> : tensor<2x1x1x4xi8>
// CHECK: "tfl.conv_2d"(%arg0,
// CHECK-NEXT: return
func.func @small_groups(%x: tensor<1x3x3x4x!x>) -> tensor<1x3x3x2x!x> {
  %w = "tfl.pseudo_qconst"() <{qtype = !filters, value = dense<[[[[1, 2]]], [[[3, 4]]]]> : tensor<2x1x1x2xi8>}> : () -> !filters
  %b = "tfl.pseudo_qconst"() <{qtype = !bias, value = dense<0> : tensor<2xi32>}> : () -> !bias
  %y = "tfl.conv_2d"(%x, %w, %b) <{dilation_h_factor = 1 : i32, dilation_w_factor = 1 : i32, fused_activation_function = "NONE",
    padding = "VALID", stride_h = 1 : i32, stride_w = 1 : i32}> : (tensor<1x3x3x4x!x>, !filters, !bias) -> tensor<1x3x3x2x!x>
  return %y : tensor<1x3x3x2x!x>
}
