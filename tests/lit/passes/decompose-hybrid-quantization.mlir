// RUN: qopt %s -decompose-hybrid-quantization | filecheck %s

!f = tensor<2x2xf32>
!q = tensor<2x2x!quant.uniform<i8:f32, 0.5>>

// CHECK-LABEL: @mixed_then_integer
// CHECK-NEXT: %[[W:.*]] = "tfl.dequantize"(%arg1)
// CHECK-NEXT: %[[REAL:.*]] = "tfl.fully_connected"(%arg0, %[[W]], %arg2) {{.*}} -> tensor<2x2xf32>
// CHECK-NEXT: %[[Y:.*]] = "tfl.quantize"(%[[REAL]])
// CHECK-NEXT: "tfl.fully_connected"(%[[Y]], %arg1, %arg2)
func.func @mixed_then_integer(%x: !f, %w: !q, %none: none) -> !q {
  %0 = "tfl.fully_connected"(%x, %w, %none)
    <{fused_activation_function = "NONE", keep_num_dims = false, weights_format = "DEFAULT"}>
    : (!f, !q, none) -> !q
  %1 = "tfl.fully_connected"(%0, %w, %none)
    <{fused_activation_function = "NONE", keep_num_dims = false, weights_format = "DEFAULT"}>
    : (!q, !q, none) -> !q
  return %1 : !q
}
