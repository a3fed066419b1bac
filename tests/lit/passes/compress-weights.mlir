// RUN: qopt %s -compress-weights | filecheck %s --check-prefix=DYNAMIC
// RUN: qopt %s -compress-weights="activations=float weights=int4" | filecheck %s --check-prefix=FLOAT
// RUN: qopt %s -compress-weights="activations=float weights=float16" | filecheck %s --check-prefix=HALF
// RUN: qopt %s -compress-weights=keep-float=FULLY_CONNECTED | filecheck %s --check-prefix=KEPT

// DYNAMIC: %[[W:.*]] = "tfl.pseudo_qconst"() <{qtype = tensor<2x512x!quant.uniform<i8<-127:127>:f32:0,
// DYNAMIC: "tfl.fully_connected"(%arg0, %[[W]],
// FLOAT: "tfl.pseudo_qconst"() <{qtype = tensor<2x512x!quant.uniform<i4<-7:7>:f32:0,
// FLOAT: %[[W:.*]] = "tfl.dequantize"
// FLOAT: "tfl.fully_connected"(%arg0, %[[W]],
// HALF: tensor<2x512xf16>
// KEPT-NOT: quant
func.func @main(%x: tensor<1x512xf32>) -> tensor<1x2xf32> {
  %w = arith.constant dense<0.5> : tensor<2x512xf32>
  %none = "tfl.no_value"() <{value}> : () -> none
  %y = "tfl.fully_connected"(%x, %w, %none) <{fused_activation_function = "NONE", keep_num_dims = false, weights_format = "DEFAULT"}>
    : (tensor<1x512xf32>, tensor<2x512xf32>, none) -> tensor<1x2xf32>
  return %y : tensor<1x2xf32>
}
