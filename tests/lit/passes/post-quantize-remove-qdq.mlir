// RUN: qopt %s -post-quantize-remove-qdq | filecheck %s

!f = tensor<4xf32>
!q = tensor<4x!quant.uniform<i8:f32, 0.5:-3>>
!r = tensor<4x!quant.uniform<i8:f32, 0.25>>

// CHECK-LABEL: @only_volatile_pairs_go
// CHECK-NEXT: %[[K:.*]] = arith.constant dense<[1.500000e+00, 2.000000e+00, 2.500000e+00, 0.000000e+00]>
// CHECK-NEXT: %[[MEANT:.*]] = "tfl.quantize"(%arg0) {{.*}}2.500000e-01
// CHECK-NEXT: %[[ROUNDED:.*]] = "tfl.dequantize"(%[[MEANT]])
// CHECK-NEXT: return %arg0, %[[ROUNDED]], %[[K]]
func.func @only_volatile_pairs_go(%x: !f) -> (!f, !f, !f) {
  %0 = "tfl.quantize"(%x) <{qtype = !q}> {volatile} : (!f) -> !q
  %1 = "tfl.dequantize"(%0) : (!q) -> !f
  %2 = "tfl.quantize"(%x) <{qtype = !r}> : (!f) -> !r
  %3 = "tfl.dequantize"(%2) : (!r) -> !f
  %4 = "tfl.pseudo_qconst"() <{qtype = !q, value = dense<[0, 1, 2, -3]> : tensor<4xi8>}> {volatile} : () -> !q
  %5 = "tfl.dequantize"(%4) : (!q) -> !f
  return %1, %3, %5 : !f, !f, !f
}
