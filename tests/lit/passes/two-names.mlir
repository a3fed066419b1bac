// DEFINE: %{wide} = quantize-signed post-training-quantize activation-number-of-bits=16
// RUN: qopt %s -prepare-quantize="%{wide}" -quantize -post-quantize | filecheck %s
// RUN: qopt %s -pass-pipeline="tfl-prepare-quantize{%{wide}},tfl-quantize,tfl-post-quantize" \
// RUN:   | filecheck %s --check-prefix=LITERT

!f = tensor<1x2xf32>
!range = tensor<2xf32>

// CHECK-LABEL: @layer
// CHECK: "tfl.fully_connected"{{.*}} : (tensor<1x2x!quant.uniform<i16:f32, 1.000000e+00>>,
// CHECK-SAME: tensor<2x!quant.uniform<i64:f32
// CHECK-NEXT: "tfl.logistic"{{.*}} -> tensor<1x2x!quant.uniform<i16:f32, 3.0517578125E-5>>
// LITERT-LABEL: @layer
// LITERT: "tfl.fully_connected"{{.*}}:-1>>, {{.*}}tensor<2x!quant.uniform<i32:f32
// LITERT-NEXT: "tfl.logistic"{{.*}}:-32768>>
func.func @layer(%x: !f) -> !f {
  %weights = arith.constant dense<[[1.0, 2.0], [3.0, 4.0]]> : tensor<2x2xf32>
  %bias = arith.constant dense<[1.0, 2.0]> : tensor<2xf32>
  %0 = "quantfork.stats"(%x) <{layerStats = dense<[-32767.0, 5.0]> : !range}> : (!f) -> !f
  %1 = "tfl.fully_connected"(%0, %weights, %bias)
    <{fused_activation_function = "NONE", keep_num_dims = false, weights_format = "DEFAULT"}>
    : (!f, tensor<2x2xf32>, tensor<2xf32>) -> !f
  %2 = "quantfork.stats"(%1) <{layerStats = dense<[-8.0, 8.0]> : !range}> : (!f) -> !f
  %3 = "tfl.logistic"(%2) : (!f) -> !f
  return %3 : !f
}

// The kernel of relu6 cannot rescale, and hard_swish has none at 16 bits.
// CHECK-LABEL: @kernels
// CHECK: "tfl.relu6"{{.*}} : ([[Q:tensor<1x2x!quant.*>>]]) -> [[Q]]
// CHECK: "tfl.hard_swish"{{.*}} -> tensor<1x2xf32>
// LITERT-LABEL: @kernels
// LITERT: "tfl.hard_swish"{{.*}} -> tensor<1x2x!quant
func.func @kernels(%x: !f) -> !f {
  %0 = "quantfork.stats"(%x) <{layerStats = dense<[-50.0, 50.0]> : !range}> : (!f) -> !f
  %1 = "tfl.relu6"(%0) : (!f) -> !f
  %2 = "quantfork.stats"(%1) <{layerStats = dense<[0.0, 6.0]> : !range}> : (!f) -> !f
  %3 = "tfl.hard_swish"(%2) : (!f) -> !f
  %4 = "quantfork.stats"(%3) <{layerStats = dense<[0.0, 6.0]> : !range}> : (!f) -> !f
  return %4 : !f
}

// The result of an op that stays float gives up its range to the concatenation, and gets a pair in return.
// CHECK-LABEL: @after_float
// CHECK: "tfl.concatenation"{{.*}} -> tensor<2x2x!quant
// LITERT-LABEL: @after_float
// LITERT: "tfl.concatenation"{{.*}} -> tensor<2x2xf32>
func.func @after_float(%x: !f) -> tensor<2x2xf32> {
  %0 = "tfl.sin"(%x) : (!f) -> !f
  %1 = "quantfork.stats"(%0) <{layerStats = dense<[-1.0, 1.0]> : !range}> : (!f) -> !f
  %2 = "tfl.concatenation"(%1, %x) <{axis = 0 : i32, fused_activation_function = "NONE"}> : (!f, !f) -> tensor<2x2xf32>
  %3 = "quantfork.stats"(%2) <{layerStats = dense<[-2.0, 2.0]> : !range}> : (tensor<2x2xf32>) -> tensor<2x2xf32>
  return %3 : tensor<2x2xf32>
}
