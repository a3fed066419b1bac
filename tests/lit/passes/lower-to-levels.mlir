// RUN: qopt %s -lower-to-levels -quantize=integer-only | filecheck %s

!f = tensor<4xf32>
!b = tensor<4xi1>
!fine = tensor<4x!quant.uniform<i8:f32, 0.5>>
!coarse = tensor<4x!quant.uniform<i8:f32, 2.0:1>>

// CHECK-LABEL: @scale_over_one
// CHECK: %[[LEVEL:[a-z_0-9]+]] = {{.*}}dense<6> : tensor<4xi32>
// CHECK: %[[X:.*]] = "tfl.cast"(%arg0)
// CHECK-NEXT: tfl.less(%[[X]], %[[LEVEL]])
func.func @scale_over_one(%x: !coarse) -> !b {
  %ten = arith.constant dense<10.0> : !f
  %rounded = "tfl.quantize"(%ten) <{qtype = !coarse}> : (!f) -> !coarse
  %0 = "tfl.dequantize"(%x) : (!coarse) -> !f
  %1 = "tfl.dequantize"(%rounded) : (!coarse) -> !f
  %2 = tfl.less(%0, %1) : (!f, !f) -> !b
  return %2 : !b
}

// CHECK-LABEL: @kernel_is_right
// CHECK-NEXT: tfl.less(%arg0, %arg1)
func.func @kernel_is_right(%x: !fine, %y: !fine) -> !b {
  %0 = "tfl.dequantize"(%x) : (!fine) -> !f
  %1 = "tfl.dequantize"(%y) : (!fine) -> !f
  %2 = tfl.less(%0, %1) : (!f, !f) -> !b
  return %2 : !b
}

// CHECK-LABEL: @counter
// CHECK: "tfl.maximum"
// CHECK-NEXT: "tfl.minimum"
// CHECK-NEXT: %[[WHOLE:.*]] = "tfl.cast"{{.*}} -> tensor<4x!quant.uniform<i32:f32, 1.000000e+00>>
// CHECK-NEXT: "tfl.quantize"(%[[WHOLE]])
func.func @counter(%count: tensor<4xi32>) -> !fine {
  %0 = "tfl.cast"(%count) : (tensor<4xi32>) -> !f
  %1 = "tfl.quantize"(%0) <{qtype = !fine}> : (!f) -> !fine
  return %1 : !fine
}
