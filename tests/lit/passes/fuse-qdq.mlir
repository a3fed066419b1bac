// RUN: qopt %s -bias-quantizer -fuse-qdq | filecheck %s
// RUN: qopt %s -bias-quantizer -quantize=qdq-conversion-mode=Strict | filecheck %s
// RUN: qopt %s -tfl-fuse-qdq | filecheck %s --check-prefix=LITERT

!f = tensor<1x2xf32>
!m = tensor<2x2xf32>
!v = tensor<2xf32>
!q = tensor<1x2x!quant.uniform<i8:f32, 0.5>>
!w = tensor<2x2x!quant.uniform<i8<-127:127>:f32:0, {0.5, 0.25}>>

func.func private @measure(!v) -> !v

// The mark moves past the reshape, and the layer measures its input itself.
// CHECK-LABEL: @dynamic_range
// CHECK: %[[ROW:.*]] = "tfl.reshape"(%arg0,
// CHECK-NEXT: "tfl.fully_connected"(%[[ROW]], %arg1, %arg2) {{.*}} -> tensor<1x2xf32>
func.func @dynamic_range(%x: !v, %w: !w, %bias: !v) -> !f {
  %shape = arith.constant dense<[1, 2]> : tensor<2xi32>
  %0 = stablehlo.composite "quant.fake_quant" %x {decomposition = @measure, composite_attributes = {
    dtype = "i8", narrow_range = false, scale = dense<> : tensor<0xf32>}} : (!v) -> !v
  %1 = "tfl.reshape"(%0, %shape) : (!v, tensor<2xi32>) -> !f
  %2 = "tfl.dequantize"(%w) : (!w) -> !m
  %3 = "tfl.fully_connected"(%1, %2, %bias)
    <{fused_activation_function = "NONE", keep_num_dims = false, weights_format = "DEFAULT"}> : (!f, !m, !v) -> !f
  return %3 : !f
}

// CHECK-LABEL: @weights_only
// CHECK: "tfl.pseudo_qconst"{{.*}}dense<{{..}}2, 2], [4, 4]]>
// CHECK-NEXT: "tfl.dequantize"
func.func @weights_only(%x: !f, %bias: !v) -> !f {
  %ones = arith.constant dense<1.0> : !m
  %0 = "tfl.quantize"(%ones) <{qtype = !w}> : (!m) -> !w
  %1 = "tfl.dequantize"(%0) : (!w) -> !m
  %2 = "tfl.fully_connected"(%x, %1, %bias)
    <{fused_activation_function = "NONE", keep_num_dims = false, weights_format = "DEFAULT"}> : (!f, !m, !v) -> !f
  return %2 : !f
}

// CHECK-LABEL: @shared_with_float
// CHECK: "tfl.relu"(%arg0)
// LITERT-LABEL: @shared_with_float
// LITERT: "tfl.relu"{{.*}} -> tensor<1x2xf32>
func.func @shared_with_float(%x: !q) -> (!q, !f) {
  %0 = "tfl.dequantize"(%x) : (!q) -> !f
  %1 = "tfl.relu"(%0) : (!f) -> !f
  %2 = "tfl.quantize"(%1) <{qtype = !q}> : (!f) -> !q
  return %2, %0 : !q, !f
}

// A layer in the `qdq` dialect becomes an integer one.
// CHECK-LABEL: @qdq
// CHECK-NOT: qdq.
// CHECK: "tfl.fully_connected"{{.*}}!quant.uniform<i32:f32, 2.500000e-01>>) -> tensor<1x2x!quant.uniform<i8:f32, 5.0
// CHECK-NOT: qdq.
func.func @qdq(%x: !f) -> !f {
  %scale = arith.constant dense<0.5> : tensor<f32>
  %stored = arith.constant dense<[[1, 2], [3, 4]]> : tensor<2x2xi8>
  %bias = arith.constant dense<1.0> : !v
  %0 = qdq.quantize %x, %scale : (!f, tensor<f32>) -> tensor<1x2xi8>
  %1 = qdq.dequantize %0, %scale : (tensor<1x2xi8>, tensor<f32>) -> !f
  %2 = qdq.dequantize %stored, %scale : (tensor<2x2xi8>, tensor<f32>) -> !m
  %3 = "tfl.fully_connected"(%1, %2, %bias)
    <{fused_activation_function = "NONE", keep_num_dims = false, weights_format = "DEFAULT"}> : (!f, !m, !v) -> !f
  %4 = qdq.quantize %3, %scale : (!f, tensor<f32>) -> tensor<1x2xi8>
  %5 = qdq.dequantize %4, %scale : (tensor<1x2xi8>, tensor<f32>) -> !f
  return %5 : !f
}
