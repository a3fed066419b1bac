// RUN: qopt %s -default-quant="default-min=0 default-max=510 is-signed" -quantize | filecheck %s
// RUN: not qopt %s -default-quant="default-min=2" 2>&1 | filecheck %s --check-prefix=EMPTY

// EMPTY: -default-quant got the range 2.0 to 1.0; give a finite default-min below default-max

!f = tensor<2x2xf32>
!q = tensor<2x2x!quant.uniform<i8:f32, 0.25>>

// The weights keep their scale, and the bias gets that times the default one.
// CHECK: "tfl.fully_connected"
// CHECK-SAME: : ([[DEFAULT:tensor<2x2x!quant.uniform<i8:f32, 2.000000e\+00:-128>>]],
// CHECK-SAME: <i8:f32, 2.500000e-01>>,
// CHECK-SAME: <i32:f32, 5.000000e-01>>) -> [[DEFAULT]]
func.func @layer(%x: !f, %w: !q, %bias: tensor<2xf32>) -> !f {
  %0 = "tfl.dequantize"(%w) : (!q) -> !f
  %1 = "tfl.fully_connected"(%x, %0, %bias)
    <{fused_activation_function = "NONE", keep_num_dims = false, weights_format = "DEFAULT"}>
    : (!f, !f, tensor<2xf32>) -> !f
  return %1 : !f
}
