// RUN: qopt %s -quantize=enable-dynamic-range-quantization | filecheck %s --check-prefixes=CHECK,OWN
// RUN: qopt %s -tfl-quantize=enable-dynamic-range-quantization | filecheck %s --check-prefixes=CHECK,LITERT

!f = tensor<2x2xf32>
!q = tensor<2x2x!quant.uniform<i8:f32, 0.5>>

// CHECK-LABEL: @weights
// CHECK-NEXT: %[[W:.*]] = "tfl.pseudo_qconst"
// CHECK-NEXT: "tfl.batch_matmul"(%arg0, %[[W]])
func.func @weights(%x: !f) -> !f {
  %w = arith.constant dense<[[1.0, 2.0], [3.0, 4.0]]> : !f
  %q = "tfl.quantize"(%w) {qtype = !q} : (!f) -> !q
  %r = "tfl.dequantize"(%q) : (!q) -> !f
  %y = "tfl.batch_matmul"(%x, %r) {adj_x = false, adj_y = false} : (!f, !f) -> !f
  return %y : !f
}

// Only constants are weights. What is computed stays dequantized.
// CHECK-LABEL: @cache
// OWN-NEXT: %[[REAL:.*]] = "tfl.dequantize"(%arg1)
// OWN-NEXT: "tfl.batch_matmul"(%arg0, %[[REAL]])
// LITERT-NEXT: "tfl.batch_matmul"(%arg0, %arg1)
func.func @cache(%x: !f, %cache: !q) -> !f {
  %r = "tfl.dequantize"(%cache) : (!q) -> !f
  %y = "tfl.batch_matmul"(%x, %r) {adj_x = false, adj_y = false} : (!f, !f) -> !f
  return %y : !f
}
