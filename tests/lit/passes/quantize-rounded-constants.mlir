// RUN: qopt %s -quantize | filecheck %s

!t = tensor<2xf32>
!q = tensor<2x!quant.uniform<i8:f32, 0.5>>

// A rounding that came with the model stays, though the op that reads it is float.
// CHECK:      %[[STORED:.*]] = "tfl.pseudo_qconst"{{.*}}dense<[3, 4]>
// CHECK-NEXT: %[[REAL:.*]] = "tfl.dequantize"(%[[STORED]])
// CHECK-NEXT: tfl.add %arg0, %[[REAL]]
func.func @main(%x: !t) -> !t {
  %c = "tfl.pseudo_const"() {value = dense<[1.3, 2.2]> : !t} : () -> !t
  %q = "tfl.quantize"(%c) {qtype = !q} : (!t) -> !q
  %d = "tfl.dequantize"(%q) : (!q) -> !t
  %y = tfl.add %x, %d {fused_activation_function = "NONE"} : !t
  return %y : !t
}
