// RUN: qopt %s -split-input-file -lower-quant-annotations -verify-diagnostics | filecheck %s

!f = tensor<2xf32>
!i = tensor<2xi8>

// CHECK-LABEL: @fake(
// CHECK-NEXT: %[[Q:.*]] = "tfl.quantize"(%arg0) {{.*}}<i4<-7:7>:f32:0, {5.000000e-01:1,2.500000e-01:1}>>
// CHECK-NEXT: %[[Y:.*]] = "tfl.dequantize"(%[[Q]])
// CHECK-NEXT: return %[[Y]]
func.func @fake(%x: !f) -> !f {
  %0 = "tf.Identity"(%x) : (!f) -> !f
  %1 = stablehlo.composite "quant.fake_quant" %0 {decomposition = @round, composite_attributes = {
    dtype = "i4", narrow_range = true, quantization_dimension = 0 : i32,
    scale = dense<[0.5, 0.25]> : !f, zero_point = dense<1> : tensor<1xi32>}} : (!f) -> !f
  return %1 : !f
}

// CHECK: @ports(%arg0: [[T:tensor<2x!quant.uniform<i8:f32, 5.000000e-01>>]]) -> [[T]]
// CHECK-NEXT: "tfl.dequantize"(%arg0)
// CHECK-NEXT: "tfl.quantize"
func.func @ports(%x: !i) -> !i {
  %0 = stablehlo.composite "quant.dequantize" %x {decomposition = @to_float, composite_attributes = {
    dtype = "i8", narrow_range = false, scale = dense<0.5> : tensor<1xf32>}} : (!i) -> !f
  %1 = stablehlo.composite "quant.quantize" %0 {decomposition = @to_integer, composite_attributes = {
    dtype = "i8", narrow_range = false, scale = dense<0.5> : tensor<1xf32>}} : (!f) -> !i
  return %1 : !i
}

// CHECK-LABEL: @constant(
// CHECK-NEXT: "tfl.pseudo_qconst"{{.*}}dense<[3, -4]>
// CHECK-NEXT: "tfl.dequantize"
func.func @constant() -> !f {
  %stored = arith.constant dense<[3, -4]> : !i
  %0 = stablehlo.composite "quant.dequantize" %stored {decomposition = @to_float, composite_attributes = {
    dtype = "i8", narrow_range = false, scale = dense<0.5> : tensor<1xf32>}} : (!i) -> !f
  return %0 : !f
}

// The sum is of plain integers, and must stay so.
// CHECK-LABEL: @computed(
// CHECK-NEXT: tfl.add %arg0, %arg0 {{.*}} : tensor<2xi8>
// CHECK-NEXT: quant.dequantize
func.func @computed(%x: !i) -> !f {
  %0 = tfl.add %x, %x {fused_activation_function = "NONE"} : !i
  %1 = stablehlo.composite "quant.dequantize" %0 {decomposition = @to_float, composite_attributes = {
    dtype = "i8", narrow_range = false, scale = dense<0.5> : tensor<1xf32>}} : (!i) -> !f
  return %1 : !f
}

// CHECK-LABEL: @qdq(
// CHECK-NEXT: "tfl.quantize"(%arg0) {{.*}}<i8:f32, 5.000000e-01>>
// CHECK-NEXT: "tfl.dequantize"
// CHECK-NEXT: return
func.func @qdq(%x: !f) -> !f {
  %scale = arith.constant dense<0.5> : tensor<f32>
  %0 = qdq.quantize %x, %scale : (!f, tensor<f32>) -> !i
  %1 = qdq.dequantize %0, %scale : (!i, tensor<f32>) -> !f
  return %1 : !f
}

// CHECK-NOT: @round
// CHECK: func.func private @to_float
// CHECK-NOT: @to_integer
func.func private @round(!f) -> !f
func.func private @to_float(!i) -> !f
func.func private @to_integer(!f) -> !i

// -----

func.func private @to_integer(tensor<f32>) -> tensor<i8>
func.func @no_scale(%x: tensor<f32>) -> tensor<i8> {
  // expected-error @+1 {{quant.quantize needs dtype, narrow_range, scale}}
  %0 = stablehlo.composite "quant.quantize" %x {decomposition = @to_integer} : (tensor<f32>) -> tensor<i8>
  return %0 : tensor<i8>
}

// -----

func.func private @round(tensor<f32>) -> tensor<f32>
func.func @negative_scale(%x: tensor<f32>) -> tensor<f32> {
  // expected-error @+1 {{are no quantization: scale -1.0 must be positive}}
  %0 = stablehlo.composite "quant.fake_quant" %x {decomposition = @round, composite_attributes = {
    dtype = "i8", narrow_range = false, scale = dense<-1.0> : tensor<1xf32>}} : (tensor<f32>) -> tensor<f32>
  return %0 : tensor<f32>
}
