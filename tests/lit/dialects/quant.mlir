// RUN: qopt %s | qopt | filecheck %s

// CHECK-LABEL: @storage
// CHECK-SAME: !quant.uniform<i8:f32, 5.000000e-01:-3>
// CHECK-SAME: !quant.uniform<u8:f32, 5.000000e-01:255>
// CHECK-SAME: !quant.uniform<i2:f16, 1.000000e+00>
// CHECK-SAME: !quant.uniform<u32:f32, 1.000000e+00:4294967295>
// CHECK-SAME: !quant.uniform<i64:f32, 1.000000e+00>
func.func private @storage(!quant.uniform<i8:f32, 0.5:-3>, !quant.uniform<u8 : f32, 0.5 : 255>,
    !quant.uniform<i2:f16, 1.0:0>, !quant.uniform<u32:f32, 1.0:4294967295>, !quant.uniform<i64:f32, 1.0>)

// A range is printed only if it is narrower than the type.
// CHECK-LABEL: @ranges
// CHECK-SAME: !quant.uniform<i8<-127:127>:f32, 1.000000e+00>
// CHECK-SAME: !quant.uniform<i8:f32, 1.000000e+00>
func.func private @ranges(!quant.uniform<i8<-127:127>:f32, 1.0>, !quant.uniform<i8<-128:127>:f32, 1.0>)

// CHECK-LABEL: @axes
// CHECK-SAME: tensor<3x2x!quant.uniform<i8:f32:1, {5.000000e-01:1,2.500000e-01}>>
// CHECK-SAME: tensor<?x!quant.uniform<i8:f32:0, {5.000000e-01}>>
func.func private @axes(tensor<3x2x!quant.uniform<i8:f32:1, {0.5:1, 0.25}>>, tensor<?x!quant.uniform<i8:f32:0, {0.5}>>)

// CHECK-LABEL: @bias_of_an_old_model
// CHECK-SAME: tensor<2x!quant.uniform<i32:f32:0, {
func.func private @bias_of_an_old_model(tensor<2x!quant.uniform<i32:f32:3, {0.5, 0.25}>>)

// CHECK-LABEL: @exact_scales
// CHECK-SAME: f32, 0.0039215686274509803>
// CHECK-SAME: f32, 3.0517578125E-5>
// CHECK-SAME: f32, 0x419D6F3454000000>
func.func private @exact_scales(!quant.uniform<i8:f32, 0.00392156862745098>, !quant.uniform<i16:f32, 0.000030517578125>,
    !quant.uniform<i8:f32, 123456789.0>)

// CHECK-LABEL: @calibrated
// CHECK-SAME: tensor<4x!quant.calibrated<f32<-1.000000e+00:2.500000e+00>>>
func.func private @calibrated(tensor<4x!quant.calibrated<f32<-1.0:2.5>>>)

// CHECK-LABEL: @resources
// CHECK-SAME: tensor<*x!tf_type.resource>
// CHECK-SAME: tensor<!tf_type.resource<tensor<4xf32>, tensor<*xi8>>>
// CHECK-SAME: tensor<2x!tf_type.string>
func.func private @resources(tensor<*x!tf_type.resource>, tensor<!tf_type.resource<tensor<4xf32>, tensor<*xi8>>>,
    tensor<2x!tf_type.string>)

// CHECK-LABEL: @blocks
// CHECK-SAME: <i4:f32:{0:1, 1:32}, {{[{][{]}}5.000000e-01, 2.500000e-01}, {1.000000e+00:1, 2.000000e+00}}>
// CHECK-SAME: <i8:f32:{1:2}, {5.000000e-01, 2.500000e-01}>
func.func private @blocks(
  tensor<2x64x!quant.uniform<i4:f32:{0:1,1:32}, {{0.5,0.25}, {1.0:1,2.0}}>>,
  tensor<3x4x!quant.uniform<i8:f32:{1:2}, {0.5, 0.25}>>)
