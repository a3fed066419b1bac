// RUN: qopt %s -quantize | filecheck %s
// RUN: qopt %s -quantize=integer-only | filecheck %s --check-prefix=INTEGER
// RUN: qopt %s -quantize="ops-blocklist=tfl.add" | filecheck %s --check-prefix=BLOCKED
// RUN: qopt %s -quantize="locs-blocklist=sum" | filecheck %s --check-prefix=BLOCKED
// RUN: qopt %s -quantize="numeric-verify error-tolerance=2" | filecheck %s --check-prefix=VERIFY
// RUN: qopt %s -quantize="numeric-verify whole-model-verify" | filecheck %s --check-prefix=WHOLE
// RUN: not qopt %s -quantize="enable-custom-op-weight-only=MyOp" 2>&1 | filecheck %s --check-prefix=OPTION

// OPTION: option enable-custom-op-weight-only of -quantize takes a list such as MyOp=true,OtherOp=false

!f = tensor<4xf32>
!q = tensor<4x!quant.uniform<i8:f32, 0.5:-3>>
!r = tensor<4x!quant.uniform<i8:f32, 0.25>>

// At 8 bits the zero point is added first, and then ties go away from zero.
// CHECK-LABEL: @chain
// CHECK-NEXT: %[[K:.*]] = "tfl.pseudo_qconst"{{.*}}dense<[-3, 1, -4, 127]>
// CHECK-NEXT: %[[SUM:.*]] = tfl.add(%arg0, %[[K]])
// CHECK-NEXT: %[[Y:.*]] = "tfl.abs"(%[[SUM]])
// CHECK-NEXT: return %[[Y]]

// BLOCKED: %[[K:.*]] = "tfl.pseudo_const"{{.*}}dense<[2.500000e-01, 1.750000e+00,
// BLOCKED: tfl.add %{{.*}}, %[[K]] {{.*}} : tensor<4xf32>

// VERIFY: %[[EXACT:.*]] = tfl.add %{{.*}}, %cst {{.*}} : tensor<4xf32>
// VERIFY-NEXT: %[[SUM:.*]] = tfl.add(%arg0,
// VERIFY-NEXT: "tfl.NumericVerify"(%[[SUM]], %[[EXACT]]) <{log_if_failed = false, tolerance = 2.000000e+00 : f32}>
// VERIFY-NEXT: %[[ROUNDED:.*]] = "tfl.dequantize"(%[[SUM]])
// VERIFY-NEXT: "tfl.abs"(%[[ROUNDED]])

// WHOLE: %[[EXACT:.*]] = tfl.add %{{.*}}, %cst {{.*}} : tensor<4xf32>
// WHOLE: "tfl.abs"(%[[EXACT]])
func.func @chain(%x: !q) -> !r {
  %k = arith.constant dense<[0.25, 1.75, -0.25, 1000.0]> : !f
  %0 = "tfl.quantize"(%k) <{qtype = !q}> : (!f) -> !q
  %1 = "tfl.dequantize"(%0) : (!q) -> !f
  %2 = "tfl.dequantize"(%x) : (!q) -> !f
  %3 = tfl.add %2, %1 {fused_activation_function = "NONE"} : !f loc("sum")
  %4 = "tfl.quantize"(%3) <{qtype = !r}> : (!f) -> !r
  %5 = "tfl.dequantize"(%4) : (!r) -> !f
  %6 = "tfl.abs"(%5) : (!f) -> !f
  %7 = "tfl.quantize"(%6) <{qtype = !r}> : (!f) -> !r
  return %7 : !r
}

// CHECK-LABEL: @cannot_rescale
// CHECK-NEXT: %[[MATCHED:.*]] = "tfl.quantize"(%arg0) {{.*}} -> tensor<4x!quant.uniform<i8:f32, 2.500000e-01>>
// CHECK-NEXT: "tfl.maximum"(%[[MATCHED]], %arg1)
func.func @cannot_rescale(%x: !q, %y: !r) -> !r {
  %0 = "tfl.dequantize"(%x) : (!q) -> !f
  %1 = "tfl.dequantize"(%y) : (!r) -> !f
  %2 = "tfl.maximum"(%0, %1) : (!f, !f) -> !f
  %3 = "tfl.quantize"(%2) <{qtype = !r}> : (!f) -> !r
  return %3 : !r
}

// CHECK-LABEL: @beyond_the_converter
// CHECK-NEXT: %[[REAL:.*]] = "tfl.dequantize"(%arg0)
// CHECK-NEXT: "tfl.quantize"(%[[REAL]])
// CHECK-NEXT: "tfl.elu"(%[[REAL]])
// INTEGER-LABEL: @beyond_the_converter
// INTEGER: "tfl.quantize"(%arg0)
// INTEGER-NEXT: "tfl.elu"(%arg0)
// INTEGER: "tfl.abs"{{.*}} -> tensor<4xf32>
func.func @beyond_the_converter(%x: !q) -> (!r, !r, !r) {
  %0 = "tfl.dequantize"(%x) : (!q) -> !f
  %1 = "tfl.quantize"(%0) <{qtype = !r}> : (!f) -> !r
  %2 = "tfl.elu"(%0) : (!f) -> !f
  %3 = "tfl.quantize"(%2) <{qtype = !r}> : (!f) -> !r
  %4 = "tfl.abs"(%0) {qopt.keep_float} : (!f) -> !f
  %5 = "tfl.quantize"(%4) <{qtype = !r}> : (!f) -> !r
  return %1, %3, %5 : !r, !r, !r
}

// CHECK-LABEL: @comparison_in_a_branch
// CHECK: tfl.less(%arg0, %arg0)
!bools = tensor<4xi1>
func.func @comparison_in_a_branch(%x: !q, %go: tensor<i1>, %other: !bools) -> (!bools, !f) {
  %0 = "tfl.dequantize"(%x) : (!q) -> !f
  %1 = "tfl.if"(%go) ({
    %2 = "tfl.less"(%0, %0) : (!f, !f) -> !bools
    "tfl.yield"(%2) : (!bools) -> ()
  }, {
    "tfl.yield"(%other) : (!bools) -> ()
  }) : (tensor<i1>) -> !bools
  return %1, %0 : !bools, !f
}

// CHECK-LABEL: @vast_splat
// CHECK-NEXT: "tfl.pseudo_qconst"{{.*}}dense<8> : tensor<60000x60000xi8>
!vast = tensor<60000x60000x!quant.uniform<i8:f32, 0.25>>
func.func @vast_splat() -> !vast {
  %k = arith.constant dense<2.0> : tensor<60000x60000xf32>
  %0 = "tfl.quantize"(%k) <{qtype = !vast}> : (tensor<60000x60000xf32>) -> !vast
  return %0 : !vast
}
