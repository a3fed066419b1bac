// RUN: qopt %s -quantize-boundaries -quantize=integer-only | filecheck %s --check-prefixes=CHECK,INNER
// RUN: qopt %s -quantize-boundaries=entries -quantize=integer-only | filecheck %s --check-prefixes=CHECK,ENTRIES

!f = tensor<4xf32>
!q = tensor<4x!quant.uniform<i8:f32, 0.5>>

// INNER: @main(%arg0: tensor<4xf32>
// ENTRIES: @main(%arg0: tensor<4x!quant.uniform<i8:f32, 5.000000e-01>>
// CHECK: "tfl.while"
// CHECK: "tfl.yield"(%arg1)
// CHECK: ^bb0(%[[CARRIED:.*]]: [[Q:tensor<4x!quant.uniform<i8:f32, 5.000000e-01>>]]):
// CHECK-NEXT: %[[NEXT:.*]] = "tfl.abs"(%[[CARRIED]])
// CHECK-NEXT: "tfl.yield"(%[[NEXT]])
// CHECK-NEXT: : ([[Q]]) -> [[Q]]
// INNER-NEXT: "tfl.dequantize"
// CHECK-NEXT: return
func.func @main(%x: !f, %again: tensor<i1>) -> !f {
  %0 = "tfl.quantize"(%x) <{qtype = !q}> : (!f) -> !q
  %1 = "tfl.dequantize"(%0) : (!q) -> !f
  %2 = "tfl.while"(%1) ({
  ^bb0(%carried: !f):
    "tfl.yield"(%again) : (tensor<i1>) -> ()
  }, {
  ^bb0(%carried: !f):
    %3 = "tfl.abs"(%carried) : (!f) -> !f
    %4 = "tfl.quantize"(%3) <{qtype = !q}> : (!f) -> !q
    %5 = "tfl.dequantize"(%4) : (!q) -> !f
    "tfl.yield"(%5) : (!f) -> ()
  }) : (!f) -> !f
  %6 = "tfl.quantize"(%2) <{qtype = !q}> : (!f) -> !q
  %7 = "tfl.dequantize"(%6) : (!q) -> !f
  return %7 : !f
}
