// RUN: qopt %s -canonicalize | filecheck %s

// CHECK-LABEL: @per_axis
// CHECK-NEXT: dense<{{\[}}[13, 255], [0, 20]]> : tensor<2x2xui8>
// CHECK-NEXT: return
func.func @per_axis() -> tensor<2x2xui8> {
  %x = arith.constant dense<[[5.0, 999.0], [-999.0, 1.0]]> : tensor<2x2xf32>
  %s = arith.constant dense<[2.0, 4.0]> : tensor<2xf32>
  %z = arith.constant dense<[10, 20]> : tensor<2xui8>
  %q = qdq.quantize %x, %s, %z {axis = 0, rounding = "nearest_away"}
    : (tensor<2x2xf32>, tensor<2xf32>, tensor<2xui8>) -> tensor<2x2xui8>
  return %q : tensor<2x2xui8>
}

// CHECK-LABEL: @chain
// CHECK-NEXT: dense<[1.000000e+00, -2.000000e+00]> : tensor<2xf16>
// CHECK-NEXT: return
func.func @chain() -> tensor<2xf16> {
  %x = arith.constant dense<[1.25, -1.75]> : tensor<2xf16>
  %s = arith.constant dense<0.5> : tensor<f16>
  %q = qdq.quantize %x, %s : (tensor<2xf16>, tensor<f16>) -> tensor<2xi8>
  %y = qdq.dequantize %q, %s : (tensor<2xi8>, tensor<f16>) -> tensor<2xf16>
  return %y : tensor<2xf16>
}

// CHECK-LABEL: @run_time_scale
// CHECK: qdq.quantize
func.func @run_time_scale(%s: tensor<f32>) -> tensor<2xi8> {
  %x = arith.constant dense<1.0> : tensor<2xf32>
  %q = qdq.quantize %x, %s : (tensor<2xf32>, tensor<f32>) -> tensor<2xi8>
  return %q : tensor<2xi8>
}

// CHECK-LABEL: @vast_splat
// CHECK: qdq.quantize
func.func @vast_splat() -> tensor<50000x50000xi8> {
  %x = arith.constant dense<1.0> : tensor<50000x50000xf32>
  %s = arith.constant dense<0.5> : tensor<f32>
  %q = qdq.quantize %x, %s : (tensor<50000x50000xf32>, tensor<f32>) -> tensor<50000x50000xi8>
  return %q : tensor<50000x50000xi8>
}
