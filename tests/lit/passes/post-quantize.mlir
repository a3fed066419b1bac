// RUN: qopt %s -post-quantize | filecheck %s
// RUN: qopt %s -post-quantize="emit-quant-adaptor-ops enable-no-side-effect=Log=true" | filecheck %s --check-prefix=SET

!f = tensor<4xf32>
!q = tensor<4x!quant.uniform<i8:f32, 0.5:-3>>
!r = tensor<4x!quant.uniform<i8:f32, 0.25>>
!wide = tensor<4x!quant.uniform<i16:f32, 0.25>>

// CHECK-LABEL: @boundary
// CHECK-SAME: (%arg0: [[Q:tensor<4x!quant.uniform<i8:f32, 5.000000e-01:-3>>]])
// CHECK-SAME: -> [[R:tensor<4x!quant.uniform<i8:f32, 2.500000e-01>>]]
// CHECK-NEXT: %[[Y:.*]] = "tfl.abs"(%arg0) : ([[Q]]) -> [[R]]
// CHECK-NEXT: return %[[Y]]
// SET: @boundary(%arg0: tensor<4xf32>) -> tensor<4xf32>
func.func @boundary(%x: !f) -> !f {
  %0 = "tfl.quantize"(%x) <{qtype = !q}> : (!f) -> !q
  %1 = "tfl.abs"(%0) : (!q) -> !q
  %2 = "tfl.quantize"(%1) <{qtype = !r}> : (!q) -> !r
  %3 = "tfl.dequantize"(%2) : (!r) -> !f
  return %3 : !f
}

// A kernel cannot change width, and one that does not rescale keeps its scale.
// CHECK-LABEL: @requantizes_that_stay
// CHECK-NEXT: "tfl.abs"(%arg0) : ([[Q]]) -> [[Q]]
// CHECK-NEXT: "tfl.quantize"
// CHECK-NEXT: "tfl.relu6"(%arg0) : ([[Q]]) -> [[Q]]
func.func @requantizes_that_stay(%x: !q) -> (!wide, !r) {
  %0 = "tfl.abs"(%x) : (!q) -> !q
  %1 = "tfl.quantize"(%0) <{qtype = !wide}> : (!q) -> !wide
  %2 = "tfl.relu6"(%x) : (!q) -> !q
  %3 = "tfl.quantize"(%2) <{qtype = !r}> : (!q) -> !r
  return %1, %3 : !wide, !r
}

// CHECK-LABEL: @volatile_pair
// CHECK-NEXT: %[[Y:.*]] = call @callee(%arg0)
// CHECK-NEXT: "tfl.sin"(%[[Y]])
func.func @volatile_pair(%x: !f) -> !f {
  %0 = call @callee(%x) : (!f) -> !f
  %1 = "tfl.quantize"(%0) <{qtype = !q}> {volatile} : (!f) -> !q
  %2 = "tfl.dequantize"(%1) : (!q) -> !f
  %3 = "tfl.sin"(%2) : (!f) -> !f
  return %3 : !f
}

// CHECK: func.func private @callee(%arg0: tensor<4xf32>) -> tensor<4xf32>
func.func private @callee(%x: !f) -> !f {
  %0 = "tfl.quantize"(%x) <{qtype = !q}> : (!f) -> !q
  %1 = "tfl.dequantize"(%0) : (!q) -> !f
  return %1 : !f
}

// CHECK-LABEL: @transposed_constant
// CHECK-NEXT: %[[K:.*]] = "tfl.pseudo_qconst"{{.*}}dense<{{\[}}[1, 3], [2, 4]]>
// CHECK-NEXT: return %[[K]]
!m = tensor<2x2x!quant.uniform<i8:f32, 0.25>>
func.func @transposed_constant() -> !m {
  %order = arith.constant dense<[1, 0]> : tensor<2xi32>
  %0 = "tfl.pseudo_qconst"() <{qtype = !m, value = dense<[[1, 2], [3, 4]]> : tensor<2x2xi8>}> : () -> !m
  %1 = "tfl.transpose"(%0, %order) : (!m, tensor<2xi32>) -> !m
  return %1 : !m
}

// CHECK-LABEL: @unused_custom_op
// CHECK-NEXT: "tfl.custom"
// SET-LABEL: @unused_custom_op
// SET-NEXT: return
func.func @unused_custom_op(%x: !f) {
  %0 = "tfl.custom"(%x) <{custom_code = "Log", custom_option = #tfl<const_bytes : "0x">}> : (!f) -> !f
  return
}
