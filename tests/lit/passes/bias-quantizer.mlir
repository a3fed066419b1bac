// RUN: qopt %s -bias-quantizer -verify-diagnostics | filecheck %s

!f = tensor<1x2xf32>
!m = tensor<2x2xf32>
!v = tensor<2xf32>
!q = tensor<1x2x!quant.uniform<i8:f32, 0.5>>
!w = tensor<2x2x!quant.uniform<i8<-127:127>:f32:0, {0.5, 0.25}>>
!long = tensor<1x2x!quant.uniform<i16:f32, 0.5>>

// CHECK-LABEL: @by_channel
// CHECK: "tfl.quantize"(%cst) {{.*}}<i32:f32:0, {2.500000e-01,1.250000e-01}>>}> {propagated}
func.func @by_channel(%x: !q, %w: !w) -> !f {
  %bias = arith.constant dense<1.0> : !v
  %0 = "tfl.dequantize"(%x) : (!q) -> !f
  %1 = "tfl.dequantize"(%w) : (!w) -> !m
  %2 = "tfl.fully_connected"(%0, %1, %bias)
    <{fused_activation_function = "NONE", keep_num_dims = false, weights_format = "DEFAULT"}> : (!f, !m, !v) -> !f
  return %2 : !f
}

// CHECK-LABEL: @sixteen_bits
// CHECK: "tfl.quantize"(%cst) {{.*}}<i64:f32:0,
func.func @sixteen_bits(%x: !long, %w: !w) -> !f {
  %bias = arith.constant dense<1.0> : !v
  %0 = "tfl.dequantize"(%x) : (!long) -> !f
  %1 = "tfl.dequantize"(%w) : (!w) -> !m
  %2 = "tfl.fully_connected"(%0, %1, %bias)
    <{fused_activation_function = "NONE", keep_num_dims = false, weights_format = "DEFAULT"}> : (!f, !m, !v) -> !f
  return %2 : !f
}

// CHECK-LABEL: @overflow
// CHECK-NOT: "tfl.quantize"
func.func @overflow(%x: !q, %w: !w) -> !f {
  %bias = arith.constant dense<1.0e9> : !v
  %0 = "tfl.dequantize"(%x) : (!q) -> !f
  %1 = "tfl.dequantize"(%w) : (!w) -> !m
  // expected-warning @+1 {{overflows 32 bits, so the op stays float}}
  %2 = "tfl.fully_connected"(%0, %1, %bias)
    <{fused_activation_function = "NONE", keep_num_dims = false, weights_format = "DEFAULT"}> : (!f, !m, !v) -> !f
  return %2 : !f
}

// CHECK-LABEL: @float_input
// CHECK-NOT: "tfl.quantize"
func.func @float_input(%x: !f, %w: !w) -> !f {
  %bias = arith.constant dense<1.0> : !v
  %0 = "tfl.dequantize"(%w) : (!w) -> !m
  %1 = "tfl.fully_connected"(%x, %0, %bias)
    <{fused_activation_function = "NONE", keep_num_dims = false, weights_format = "DEFAULT"}> : (!f, !m, !v) -> !f
  return %1 : !f
}
