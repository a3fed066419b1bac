// RUN: qopt %s -split-input-file -verify-diagnostics -prepare-quantize="quantize-signed post-training-quantize"

!f = tensor<2xf32>
func.func @infinite_range(%x: !f) -> !f {
  // expected-error @+1 {{layerStats holds inf, which has no scale; calibrate on finite data}}
  %0 = "quantfork.stats"(%x) <{layerStats = dense<[0.0, 0x7F800000]> : !f}> : (!f) -> !f
  return %0 : !f
}

// -----

!f = tensor<1x1xf32>
func.func @shared_state(%x: !f, %bias: tensor<1xf32>) -> (!f, !f) {
  %state = "quantfork.stats"(%x) <{layerStats = dense<[0.0, 1.0]> : tensor<2xf32>}> : (!f) -> !f
  // expected-error @+1 {{operand 4 of tfl.svdf is state, but has other uses; give the op its own copy}}
  %0 = "tfl.svdf"(%x, %x, %x, %bias, %state) <{fused_activation_function = "RELU", rank = 1 : i32}>
    : (!f, !f, !f, tensor<1xf32>, !f) -> !f
  return %0, %state : !f, !f
}
