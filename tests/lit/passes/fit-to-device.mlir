// RUN: qopt %s -fit-to-device=target=esp-nn | filecheck %s

!x = !quant.uniform<i8:f32, 0.0625>
!y = !quant.uniform<i8:f32, 0.0078125>
!w = tensor<2x2x!quant.uniform<i8<-127:127>:f32:0, {0.25, 0.5}>>

// Both layers become convolutions, and the reshapes between them go.
// CHECK: "tfl.reshape"
// CHECK-NOT: "tfl.reshape"
// CHECK: "tfl.conv_2d"
// CHECK-NEXT: "tfl.tanh"
// CHECK-NOT: "tfl.reshape"
// CHECK: "tfl.conv_2d"
func.func @main(%x: tensor<1x2x!x>) -> tensor<1x2x!x> {
  %w = "tfl.pseudo_qconst"() <{qtype = !w, value = dense<1> : tensor<2x2xi8>}> : () -> !w
  %none = "tfl.no_value"() <{value}> : () -> none
  %0 = "tfl.fully_connected"(%x, %w, %none) <{fused_activation_function = "NONE", keep_num_dims = false, weights_format = "DEFAULT"}>
    : (tensor<1x2x!x>, !w, none) -> tensor<1x2x!x>
  %1 = "tfl.tanh"(%0) : (tensor<1x2x!x>) -> tensor<1x2x!y>
  %2 = "tfl.fully_connected"(%1, %w, %none) <{fused_activation_function = "NONE", keep_num_dims = false, weights_format = "DEFAULT"}>
    : (tensor<1x2x!y>, !w, none) -> tensor<1x2x!x>
  return %2 : tensor<1x2x!x>
}
