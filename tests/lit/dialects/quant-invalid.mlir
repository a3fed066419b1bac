// RUN: qopt %s -split-input-file -verify-diagnostics

// expected-error @+1 {{scale 0.0 must be positive and finite}}
func.func private @f(!quant.uniform<i8:f32, 0.0>)

// -----

// expected-error @+1 {{scale -0.5 must be positive and finite}}
func.func private @f(!quant.uniform<i8:f32, -0.5>)

// -----

// expected-error @+1 {{scale inf must be positive and finite}}
func.func private @f(!quant.uniform<i8:f32, 1.0e999>)

// -----

// expected-error @+1 {{scale nan must be positive and finite}}
func.func private @f(!quant.uniform<i8:f32:0, {1.0, 0x7FF8000000000000}>)

// -----

// expected-error @+1 {{zero point 256 is outside -128:127, the range of i8}}
func.func private @f(!quant.uniform<i8:f32, 1.0:256>)

// -----

// expected-error @+1 {{zero point -1 is outside 0:255}}
func.func private @f(!quant.uniform<u8:f32, 1.0:-1>)

// -----

// expected-error @+1 {{zero point 8 is outside -8:7}}
func.func private @f(!quant.uniform<i4:f32, 1.0:8>)

// -----

// expected-error @+1 {{storage must have 2 to 32 bits, or 64, not 1}}
func.func private @f(!quant.uniform<i1:f32, 1.0>)

// -----

// expected-error @+1 {{not 33}}
func.func private @f(!quant.uniform<i33:f32, 1.0>)

// -----

// expected-error @+1 {{storage range -200:127 must rise and lie within -128:127}}
func.func private @f(!quant.uniform<i8<-200:127>:f32, 1.0>)

// -----

// expected-error @+1 {{storage range 5:5 must rise}}
func.func private @f(!quant.uniform<i8<5:5>:f32, 1.0>)

// -----

// expected-error @+1 {{expected parameters of the form <i8:f32, scale:zero_point>}}
func.func private @f(!quant.uniform<i8:i32, 1.0>)

// -----

// expected-error @+1 {{expected a scale and an optional integer zero point}}
func.func private @f(!quant.uniform<i8:f32, 1.0:0.5>)

// -----

// expected-error @+1 {{an axis and a list of scales in braces go together}}
func.func private @f(!quant.uniform<i8:f32, {1.0, 2.0}>)

// -----

// expected-error @+1 {{quantized axis -1 must not be negative}}
func.func private @f(!quant.uniform<i8:f32:-1, {1.0}>)

// -----

// expected-error @+1 {{quantized axis 1 must be less than the tensor's rank, 1}}
func.func private @f(tensor<2x!quant.uniform<i8:f32:1, {1.0, 2.0}>>)

// -----

// expected-error @+1 {{expected 3 scales, one for each index along axis 0, but got 2}}
func.func private @f(tensor<3x!quant.uniform<i8:f32:0, {1.0, 2.0}>>)

// -----

// expected-error @+1 {{calibrated minimum 1.0 must be less than the maximum 1.0}}
func.func private @f(!quant.calibrated<f32<1.0:1.0>>)

// -----

// expected-error @+1 {{only f32 can be calibrated}}
func.func private @f(!quant.calibrated<f16<0.0:1.0>>)

// -----

// expected-error @+1 {{unknown quantized type '!quant.unifrom'}}
func.func private @f(!quant.unifrom<i8:f32, 1.0>)

// -----

// expected-error @+1 {{a resource holds tensors, not f32}}
func.func private @f(tensor<!tf_type.resource<f32>>)

// -----
// expected-error @+1 {{blocks of {0:1, 1:32} must divide the shape [1, 48]}}
func.func private @uneven_blocks(tensor<1x48x!quant.uniform<i4:f32:{0:1, 1:32}, {{0.5, 0.25}}>>)

// -----
// expected-error @+1 {{the lists of scales at each depth must be of one length}}
func.func private @ragged_scales(tensor<2x64x!quant.uniform<i4:f32:{0:1, 1:32}, {{0.5}, {0.5, 0.25, 1.0}}>>)

// -----
// expected-error @+1 {{expected distinct axes, each with a positive block length}}
func.func private @empty_blocks(tensor<1x32x!quant.uniform<i4:f32:{1:0}, {{0.5}}>>)
