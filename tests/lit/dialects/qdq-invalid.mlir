// RUN: qopt %s -split-input-file -verify-diagnostics

func.func @mixed_ranks(%x: tensor<2x3xf32>, %scale: tensor<3xf32>, %zero: tensor<i8>) {
  // expected-error @+1 {{scale and zero point must be both scalars or both vectors}}
  %0 = qdq.quantize %x, %scale, %zero {axis = 1} : (tensor<2x3xf32>, tensor<3xf32>, tensor<i8>) -> tensor<2x3xi8>
  return
}

// -----

func.func @matrix_scale(%x: tensor<2x3xf32>, %scale: tensor<2x3xf32>) {
  // expected-error @+1 {{scale must be a scalar or a vector, not tensor<2x3xf32>}}
  %0 = qdq.quantize %x, %scale : (tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<2x3xi8>
  return
}

// -----

func.func @matrix_zero_point(%x: tensor<2x3xf32>, %scale: tensor<f32>, %zero: tensor<2x3xi8>) {
  // expected-error @+1 {{zero point must be a scalar or a vector}}
  %0 = qdq.quantize %x, %scale, %zero : (tensor<2x3xf32>, tensor<f32>, tensor<2x3xi8>) -> tensor<2x3xi8>
  return
}

// -----

func.func @scalar_with_axis(%x: tensor<2x3xf32>, %scale: tensor<f32>) {
  // expected-error @+1 {{a scalar scale takes no axis}}
  %0 = qdq.quantize %x, %scale {axis = 0} : (tensor<2x3xf32>, tensor<f32>) -> tensor<2x3xi8>
  return
}

// -----

func.func @vector_without_axis(%x: tensor<2x3xf32>, %scale: tensor<3xf32>) {
  // expected-error @+1 {{a vector of scales needs an axis}}
  %0 = qdq.quantize %x, %scale : (tensor<2x3xf32>, tensor<3xf32>) -> tensor<2x3xi8>
  return
}

// -----

func.func @axis_too_high(%x: tensor<2x3xf32>, %scale: tensor<3xf32>) {
  // expected-error @+1 {{axis must be in [-2, 2), not 2}}
  %0 = qdq.quantize %x, %scale {axis = 2} : (tensor<2x3xf32>, tensor<3xf32>) -> tensor<2x3xi8>
  return
}

// -----

func.func @axis_too_low(%x: tensor<2x3xf32>, %scale: tensor<3xf32>) {
  // expected-error @+1 {{axis must be in [-2, 2), not -3}}
  %0 = qdq.quantize %x, %scale {axis = -3} : (tensor<2x3xf32>, tensor<3xf32>) -> tensor<2x3xi8>
  return
}

// -----

func.func @axis_of_unranked(%x: tensor<*xf32>, %scale: tensor<3xf32>) {
  // expected-error @+1 {{a vector of scales needs an input of known rank}}
  %0 = qdq.quantize %x, %scale {axis = 0} : (tensor<*xf32>, tensor<3xf32>) -> tensor<*xi8>
  return
}

// -----

func.func @scale_length(%x: tensor<2x3xf32>, %scale: tensor<3xf32>) {
  // expected-error @+1 {{scale has length 3, but dimension 0 has 2}}
  %0 = qdq.quantize %x, %scale {axis = 0} : (tensor<2x3xf32>, tensor<3xf32>) -> tensor<2x3xi8>
  return
}

// -----

func.func @zero_point_length(%x: tensor<2x3xf32>, %scale: tensor<3xf32>, %zero: tensor<2xi8>) {
  // expected-error @+1 {{zero point has length 2, but dimension -1 has 3}}
  %0 = qdq.quantize %x, %scale, %zero {axis = -1} : (tensor<2x3xf32>, tensor<3xf32>, tensor<2xi8>) -> tensor<2x3xi8>
  return
}

// -----

func.func @lengths_differ(%x: tensor<?xf32>, %scale: tensor<3xf32>, %zero: tensor<2xi8>) {
  // expected-error @+1 {{scale and zero point must have the same length}}
  %0 = qdq.quantize %x, %scale, %zero {axis = 0} : (tensor<?xf32>, tensor<3xf32>, tensor<2xi8>) -> tensor<?xi8>
  return
}

// -----

func.func @zero_point_type(%x: tensor<2x3xf32>, %scale: tensor<f32>, %zero: tensor<ui8>) {
  // expected-error @+1 {{zero point must have the storage type i8, not ui8}}
  %0 = qdq.quantize %x, %scale, %zero : (tensor<2x3xf32>, tensor<f32>, tensor<ui8>) -> tensor<2x3xi8>
  return
}

// -----

func.func @dequantize_zero_point_type(%x: tensor<2x3xi16>, %scale: tensor<f32>, %zero: tensor<i8>) {
  // expected-error @+1 {{zero point must have the storage type i16, not i8}}
  %0 = qdq.dequantize %x, %scale, %zero : (tensor<2x3xi16>, tensor<f32>, tensor<i8>) -> tensor<2x3xf32>
  return
}

// -----

func.func @dequantize_result(%x: tensor<2x3xi8>, %scale: tensor<f16>) {
  // expected-error @+1 {{result must have the scale's type f16, not f32}}
  %0 = qdq.dequantize %x, %scale : (tensor<2x3xi8>, tensor<f16>) -> tensor<2x3xf32>
  return
}

// -----

func.func @storage_type(%x: tensor<2x3xf32>, %scale: tensor<f32>) {
  // expected-error @+1 {{the storage type must be ui8, i8, i16 or i32, not i64}}
  %0 = qdq.quantize %x, %scale : (tensor<2x3xf32>, tensor<f32>) -> tensor<2x3xi64>
  return
}

// -----

func.func @real_type(%x: tensor<2x3xi32>, %scale: tensor<f32>) {
  // expected-error @+1 {{real values must be f16, f32 or f64, not i32}}
  %0 = qdq.quantize %x, %scale : (tensor<2x3xi32>, tensor<f32>) -> tensor<2x3xi8>
  return
}

// -----

func.func @scale_type(%x: tensor<2x3xf32>, %scale: tensor<i32>) {
  // expected-error @+1 {{scale must be f16, f32 or f64, not i32}}
  %0 = qdq.quantize %x, %scale : (tensor<2x3xf32>, tensor<i32>) -> tensor<2x3xi8>
  return
}

// -----

func.func @not_a_tensor(%x: tensor<2x3xf32>, %scale: f32) {
  // expected-error @+1 {{takes and gives tensors, not f32}}
  %0 = qdq.quantize %x, %scale : (tensor<2x3xf32>, f32) -> tensor<2x3xi8>
  return
}

// -----

func.func @result_shape(%x: tensor<2x3xf32>, %scale: tensor<f32>) {
  // expected-error @+1 {{result must have the input's shape}}
  %0 = qdq.quantize %x, %scale : (tensor<2x3xf32>, tensor<f32>) -> tensor<6xi8>
  return
}

// -----

func.func @rounding(%x: tensor<2x3xf32>, %scale: tensor<f32>) {
  // expected-error @+1 {{rounding is 'half'; use one of nearest_even, nearest_away,}}
  %0 = qdq.quantize %x, %scale {rounding = "half"} : (tensor<2x3xf32>, tensor<f32>) -> tensor<2x3xi8>
  return
}

// -----

func.func @zero_scale(%x: tensor<2x3xf32>) {
  %scale = arith.constant dense<0.0> : tensor<f32>
  // expected-error @+1 {{scale must be positive and finite}}
  %0 = qdq.quantize %x, %scale : (tensor<2x3xf32>, tensor<f32>) -> tensor<2x3xi8>
  return
}
