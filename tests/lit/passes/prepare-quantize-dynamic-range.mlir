// DEFINE: %{options} =
// DEFINE: %{prepare} = qopt %s -prepare-quantize-dynamic-range="min-elements-for-weights=4 %{options}"
// RUN: %{prepare} | filecheck %s
// RUN: %{prepare} -quantize=enable-dynamic-range-quantization | filecheck %s --check-prefix=HYBRID
// RUN: %{prepare} -quantize=enable-weight-only-quantization | filecheck %s --check-prefix=WEIGHTS
// REDEFINE: %{options} = weight-number-of-bits=4
// RUN: %{prepare} -quantize=enable-dynamic-range-quantization | filecheck %s --check-prefix=INT4
// REDEFINE: %{options} = enable-float16-quantization
// RUN: %{prepare} | filecheck %s --check-prefix=HALF
// RUN: qopt %s -tfl-prepare-quantize-dynamic-range=%{options} | filecheck %s --check-prefix=SATURATED
// REDEFINE: %{options} = keep-float=^head
// RUN: %{prepare} | filecheck %s --check-prefix=KEPT
// REDEFINE: %{options} = keep-float=[
// RUN: not %{prepare} 2>&1 | filecheck %s --check-prefix=REGEX
// REDEFINE: %{options} = enable-custom-op-quantization=MyOp=first
// RUN: not %{prepare} 2>&1 | filecheck %s --check-prefix=LIST

// REGEX: '[' is not a regular expression
// LIST: takes a list such as MyOp=1-3,OtherOp=2

!f = tensor<1x2xf32>
!w = tensor<2x2xf32>
!b = tensor<2xf32>

// CHECK-LABEL: @dense
// CHECK-NOT: quantfork.stats
// CHECK: %[[Q:.*]] = "tfl.quantize"{{.*}}<i8<-127:127>:f32:0, {7.000000e+00,1.400000e+01}>
// CHECK-NEXT: %[[W:.*]] = "tfl.dequantize"(%[[Q]])
// CHECK: "tfl.fully_connected"(%arg0, %[[W]], %cst{{.*}}) <{asymmetric_quantize_inputs = true

// HYBRID: %[[W:.*]] = "tfl.pseudo_qconst"{{.*}}dense<{{\[}}[127, 1], [2, -127]]>
// HYBRID-NEXT: "tfl.fully_connected"(%arg0, %[[W]],

// WEIGHTS: %[[Q:.*]] = "tfl.pseudo_qconst"
// WEIGHTS-NEXT: %[[W:.*]] = "tfl.dequantize"(%[[Q]])
// WEIGHTS-NEXT: "tfl.fully_connected"(%arg0, %[[W]],

// INT4: %[[W:.*]] = "tfl.pseudo_qconst"{{.*}}dense<{{\[}}[7, 0], [0, -7]]> : tensor<2x2xi4>
// INT4-NEXT: "tfl.fully_connected"(%arg0, %[[W]],

// HALF: arith.constant dense<[1.000000e+00, 1.000000e+06]> : tensor<2xf32>
// SATURATED: arith.constant dense<[1.000000e+00, 6.550400e+04]> : tensor<2xf16>

// KEPT-NOT: tfl.quantize
// KEPT: return
func.func @dense(%x: !f) -> !f {
  %0 = "quantfork.stats"(%x) <{layerStats = dense<[0.0, 1.0]> : !b}> : (!f) -> !f
  %w = arith.constant dense<[[889.0, 7.0], [28.0, -1778.0]]> : !w
  %b = arith.constant dense<[1.0, 1.0e6]> : !b
  %1 = "tfl.fully_connected"(%0, %w, %b)
    <{fused_activation_function = "NONE", keep_num_dims = false, weights_format = "DEFAULT"}>
    : (!f, !w, !b) -> !f loc("head/dense")
  return %1 : !f
}

// This kernel takes int8 but not int4.
// INT4-LABEL: @product
// INT4: %[[W:.*]] = "tfl.dequantize"{{.*}}i4
// INT4-NEXT: "tfl.batch_matmul"(%arg0, %[[W]])
func.func @product(%x: !f) -> !f {
  %w = arith.constant dense<[[1.0, 2.0], [3.0, 4.0]]> : !w
  %0 = "tfl.batch_matmul"(%x, %w) <{adj_x = false, adj_y = false}> : (!f, !w) -> !f
  return %0 : !f
}

// The time weights are too few, so the features stay float as well. State is never narrowed.
// CHECK-LABEL: @all_or_none
// CHECK-NOT: tfl.quantize
// HALF-LABEL: @all_or_none
// HALF: arith.constant {tfl.is_variable} dense<0.000000e+00> : tensor<1x2xf32>
func.func @all_or_none(%x: !f, %bias: !b) -> !f {
  %features = arith.constant dense<1.0> : !w
  %times = arith.constant dense<1.0> : tensor<2x1xf32>
  %state = arith.constant {tfl.is_variable} dense<0.0> : !f
  %0 = "tfl.svdf"(%x, %features, %times, %bias, %state) <{fused_activation_function = "RELU", rank = 1 : i32}>
    : (!f, !w, tensor<2x1xf32>, !b, !f) -> !f
  return %0 : !f
}
