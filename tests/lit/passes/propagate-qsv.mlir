// RUN: qopt %s -propagate-qsv | filecheck %s
// RUN: qopt %s -tfl-propagate-qsv | filecheck %s --check-prefix=LITERT

!f = tensor<2xf32>
!narrow = tensor<2x!quant.uniform<i8:f32, 0.25>>
!wide = tensor<2x!quant.uniform<i8:f32, 2.0>>

// CHECK-LABEL: @backwards
// CHECK-NEXT: "tfl.quantize"(%arg0) {{.*}}2.500000e-01>>}> {propagated}
// CHECK-NEXT: "tfl.dequantize"
// CHECK-NEXT: "tfl.maximum"
func.func @backwards(%x: !f) -> !narrow {
  %0 = "tfl.maximum"(%x, %x) : (!f, !f) -> !f
  %1 = "tfl.quantize"(%0) <{qtype = !narrow}> : (!f) -> !narrow
  return %1 : !narrow
}

// CHECK-LABEL: @operands_differ
// CHECK: "tfl.maximum"
// CHECK-NEXT: "tfl.quantize"{{.*}}2.000000e+00>>}> {propagated}
// LITERT-LABEL: @operands_differ
// LITERT: "tfl.maximum"
// LITERT-NEXT: "tfl.quantize"{{.*}}2.500000e-01>>}> {propagated}
func.func @operands_differ(%x: !narrow, %y: !wide) -> !f {
  %0 = "tfl.dequantize"(%x) : (!narrow) -> !f
  %1 = "tfl.dequantize"(%y) : (!wide) -> !f
  %2 = "tfl.maximum"(%0, %1) : (!f, !f) -> !f
  return %2 : !f
}

// CHECK-LABEL: @along_an_axis
// CHECK: "tfl.transpose"
// CHECK-NEXT: "tfl.quantize"{{.*}}tensor<3x2x!quant.uniform<i8:f32:1, {
func.func @along_an_axis(%x: tensor<2x3x!quant.uniform<i8:f32:0, {1.0, 2.0}>>) -> tensor<3x2xf32> {
  %order = arith.constant dense<[1, 0]> : tensor<2xi32>
  %0 = "tfl.dequantize"(%x) : (tensor<2x3x!quant.uniform<i8:f32:0, {1.0, 2.0}>>) -> tensor<2x3xf32>
  %1 = "tfl.transpose"(%0, %order) : (tensor<2x3xf32>, tensor<2xi32>) -> tensor<3x2xf32>
  return %1 : tensor<3x2xf32>
}

// CHECK-LABEL: @fixed_output
// CHECK: "tfl.tanh"
// CHECK-NEXT: %[[OWN:.*]] = "tfl.quantize"{{.*}}7.812500e-03>>}> {propagated}
// CHECK-NEXT: "tfl.quantize"(%[[OWN]])
func.func @fixed_output(%x: !wide) -> !narrow {
  %0 = "tfl.dequantize"(%x) : (!wide) -> !f
  %1 = "tfl.tanh"(%0) : (!f) -> !f
  %2 = "tfl.quantize"(%1) <{qtype = !narrow}> : (!f) -> !narrow
  return %2 : !narrow
}

// The first rounding clips, so it stays.
// CHECK-LABEL: @two_in_a_row
// CHECK-NEXT: %[[CLIPPED:.*]] = "tfl.quantize"(%arg0) {{.*}}2.500000e-01
// CHECK-NEXT: "tfl.quantize"(%[[CLIPPED]])
// LITERT-LABEL: @two_in_a_row
// LITERT-NEXT: "tfl.quantize"(%arg0) {{.*}}2.000000e+00
// LITERT-NEXT: return
func.func @two_in_a_row(%x: !f) -> !wide {
  %0 = "tfl.quantize"(%x) <{qtype = !narrow}> : (!f) -> !narrow
  %1 = "tfl.dequantize"(%0) : (!narrow) -> !f
  %2 = "tfl.quantize"(%1) <{qtype = !wide}> : (!f) -> !wide
  return %2 : !wide
}
