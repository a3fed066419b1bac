// RUN: qopt %s -lower-to-lookup -quantize=integer-only | filecheck %s --check-prefixes=CHECK,ALL
// RUN: qopt %s -lower-to-lookup=target=litert -quantize=integer-only | filecheck %s --check-prefixes=CHECK,LITERT

!f = tensor<4xf32>
!q = tensor<4x!quant.uniform<i8:f32, 0.5>>
!wide = tensor<4x!quant.uniform<i16:f32, 0.001>>

// CHECK-LABEL: @missing_on_micro
// ALL: "tfl.cast"(%arg0)
// ALL: "tfl.gather"{{.*}}(tensor<256x!quant.uniform<i8:f32, 5.000000e-01>>, tensor<4xi32>)
// LITERT-NEXT: "tfl.exp"(%arg0)
func.func @missing_on_micro(%x: !q) -> !q {
  %0 = "tfl.dequantize"(%x) : (!q) -> !f
  %1 = "tfl.exp"(%0) : (!f) -> !f
  %2 = "tfl.quantize"(%1) <{qtype = !q}> : (!f) -> !q
  return %2 : !q
}

// The kernel would stop the model at the first negative input, which this type can hold.
// CHECK-LABEL: @may_fail
// CHECK-NOT: tfl.rsqrt
// CHECK: "tfl.gather"
func.func @may_fail(%x: !q) -> !q {
  %0 = "tfl.dequantize"(%x) : (!q) -> !f
  %1 = "tfl.rsqrt"(%0) : (!f) -> !f
  %2 = "tfl.quantize"(%1) <{qtype = !q}> : (!f) -> !q
  return %2 : !q
}

// CHECK-LABEL: @lines
// CHECK-COUNT-3: "tfl.gather"
// CHECK-NOT: tfl.dequantize
func.func @lines(%x: !wide) -> !wide {
  %0 = "tfl.dequantize"(%x) : (!wide) -> !f
  %1 = "tfl.sin"(%0) : (!f) -> !f
  %2 = "tfl.quantize"(%1) <{qtype = !wide}> : (!f) -> !wide
  return %2 : !wide
}
