// RUN: qopt %s -prepare-quantize=target=all -merge-layers -quantize | filecheck %s

!f = tensor<1x2xf32>
!w = tensor<2x2xf32>
!coarse = tensor<2x2x!quant.uniform<i8<-127:127>:f32, 0.5>>
!fine = tensor<2x2x!quant.uniform<i8<-127:127>:f32, 0.25>>

// Inputs at scales 1 and 2 meet weights at 0.5 and 0.25, so both accumulators count in halves.
// CHECK-LABEL: @agreeing
// CHECK: tfl.concatenation
// CHECK: value = dense<{{\[}}[1, 2, 5, 6], [3, 4, 7, 8]]>
// CHECK: tfl.fully_connected
// CHECK-SAME: "RELU"
// CHECK-NOT: tfl.fully_connected
// CHECK-NOT: tfl.add
// CHECK-LABEL: @differing
// CHECK-COUNT-2: tfl.fully_connected
// CHECK: tfl.add
func.func @agreeing(%x: !f, %h: !f) -> !f {
  %x1 = "quantfork.stats"(%x) <{layerStats = dense<[0.0, 255.0]> : tensor<2xf32>}> : (!f) -> !f
  %h1 = "quantfork.stats"(%h) <{layerStats = dense<[0.0, 510.0]> : tensor<2xf32>}> : (!f) -> !f
  %none = "tfl.no_value"() <{value}> : () -> none
  %qw = "tfl.pseudo_qconst"() <{qtype = !coarse, value = dense<[[1, 2], [3, 4]]> : tensor<2x2xi8>}> : () -> !coarse
  %qu = "tfl.pseudo_qconst"() <{qtype = !fine, value = dense<[[5, 6], [7, 8]]> : tensor<2x2xi8>}> : () -> !fine
  %w = "tfl.dequantize"(%qw) : (!coarse) -> !w
  %u = "tfl.dequantize"(%qu) : (!fine) -> !w
  %a = "tfl.fully_connected"(%x1, %w, %none) <{fused_activation_function = "NONE", keep_num_dims = false, weights_format = "DEFAULT"}> : (!f, !w, none) -> !f
  %a1 = "quantfork.stats"(%a) <{layerStats = dense<[0.0, 900.0]> : tensor<2xf32>}> : (!f) -> !f
  %b = "tfl.fully_connected"(%h1, %u, %none) <{fused_activation_function = "NONE", keep_num_dims = false, weights_format = "DEFAULT"}> : (!f, !w, none) -> !f
  %b1 = "quantfork.stats"(%b) <{layerStats = dense<[0.0, 900.0]> : tensor<2xf32>}> : (!f) -> !f
  %y = tfl.add %a1, %b1 {fused_activation_function = "RELU"} : !f
  %y1 = "quantfork.stats"(%y) <{layerStats = dense<[0.0, 900.0]> : tensor<2xf32>}> : (!f) -> !f
  return %y1 : !f
}

func.func @differing(%x: !f, %h: !f) -> !f {
  %x1 = "quantfork.stats"(%x) <{layerStats = dense<[0.0, 255.0]> : tensor<2xf32>}> : (!f) -> !f
  %h1 = "quantfork.stats"(%h) <{layerStats = dense<[0.0, 510.0]> : tensor<2xf32>}> : (!f) -> !f
  %none = "tfl.no_value"() <{value}> : () -> none
  %qw = "tfl.pseudo_qconst"() <{qtype = !coarse, value = dense<[[1, 2], [3, 4]]> : tensor<2x2xi8>}> : () -> !coarse
  %w = "tfl.dequantize"(%qw) : (!coarse) -> !w
  %a = "tfl.fully_connected"(%x1, %w, %none) <{fused_activation_function = "NONE", keep_num_dims = false, weights_format = "DEFAULT"}> : (!f, !w, none) -> !f
  %a1 = "quantfork.stats"(%a) <{layerStats = dense<[0.0, 900.0]> : tensor<2xf32>}> : (!f) -> !f
  %b = "tfl.fully_connected"(%h1, %w, %none) <{fused_activation_function = "NONE", keep_num_dims = false, weights_format = "DEFAULT"}> : (!f, !w, none) -> !f
  %b1 = "quantfork.stats"(%b) <{layerStats = dense<[0.0, 900.0]> : tensor<2xf32>}> : (!f) -> !f
  %y = tfl.add %a1, %b1 {fused_activation_function = "NONE"} : !f
  %y1 = "quantfork.stats"(%y) <{layerStats = dense<[0.0, 900.0]> : tensor<2xf32>}> : (!f) -> !f
  return %y1 : !f
}
