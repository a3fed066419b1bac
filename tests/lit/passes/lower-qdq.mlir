// RUN: qopt %s -lower-qdq -split-input-file -verify-diagnostics | filecheck %s --check-prefixes=CHECK,EXACT
// RUN: qopt %s -lower-qdq=exact=false -split-input-file -verify-diagnostics | filecheck %s --check-prefixes=CHECK,BARE

!real = tensor<4xf32>
!stored = tensor<4xi8>

// CHECK-LABEL: @constant_parameters
// EXACT:       %[[STEPS:.*]] = "tfl.round"
// EXACT-NEXT:  %[[X:.*]] = tfl.mul(%[[STEPS]],
// EXACT-NEXT:  %[[Q:.*]] = "tfl.quantize"(%[[X]]) <{qtype = tensor<4x!quant.uniform<i8:f32, 5.000000e-01:3>>}>
// BARE-NEXT:   %[[Q:.*]] = "tfl.quantize"(%arg0) <{qtype = tensor<4x!quant.uniform<i8:f32, 5.000000e-01:3>>}>
// CHECK-NEXT:  %[[Y:.*]] = "tfl.dequantize"(%[[Q]])
// CHECK-NEXT:  return %[[Q]], %[[Y]] : tensor<4x!quant.uniform
func.func @constant_parameters(%x: !real) -> (!stored, !real) {
  %s = arith.constant dense<0.5> : tensor<f32>
  %z = arith.constant dense<3> : tensor<i8>
  %q = qdq.quantize %x, %s, %z : (!real, tensor<f32>, tensor<i8>) -> !stored
  %y = qdq.dequantize %q, %s, %z : (!stored, tensor<f32>, tensor<i8>) -> !real
  return %q, %y : !stored, !real
}

// CHECK-LABEL: @directed_rounding
// CHECK:       tfl.ceil
// CHECK:       tfl.quantize
func.func @directed_rounding(%x: !real) -> !stored {
  %s = arith.constant dense<0.5> : tensor<f32>
  %q = qdq.quantize %x, %s {rounding = "up"} : (!real, tensor<f32>) -> !stored
  return %q : !stored
}

// CHECK-LABEL: @argument
// CHECK-SAME:  tensor<2x2x!quant.uniform<u8:f32:1, {5.000000e-01,2.500000e-01}>>
// CHECK-NEXT:  "tfl.dequantize"(%arg0)
// CHECK-NEXT:  return
func.func @argument(%q: tensor<2x2xui8>) -> tensor<2x2xf32> {
  %s = arith.constant dense<[0.5, 0.25]> : tensor<2xf32>
  %y = qdq.dequantize %q, %s {axis = -1} : (tensor<2x2xui8>, tensor<2xf32>) -> tensor<2x2xf32>
  return %y : tensor<2x2xf32>
}

// CHECK-LABEL: @weights_stay_small
// CHECK-NEXT:  "tfl.pseudo_qconst"{{.*}} dense<[2, 4, 6, 8]> : tensor<4xi8>
// CHECK-NEXT:  tfl.dequantize
// CHECK-NEXT:  tfl.add
func.func @weights_stay_small(%x: !real) -> !real {
  %w = arith.constant dense<[1.0, 2.0, 3.0, 4.0]> : !real
  %s = arith.constant dense<0.5> : tensor<f32>
  %q = qdq.quantize %w, %s : (!real, tensor<f32>) -> !stored
  %y = qdq.dequantize %q, %s : (!stored, tensor<f32>) -> !real
  %sum = tfl.add %x, %y {fused_activation_function = "NONE"} : !real
  return %sum : !real
}

// CHECK-LABEL: @run_time_scale
// CHECK-NOT:   quant.uniform
// CHECK:       "tfl.floor_mod"({{.*}}, %arg1)
// CHECK:       "tfl.cast"{{.*}} -> tensor<4xi8>
func.func @run_time_scale(%x: !real, %s: tensor<f32>) -> !stored {
  %q = qdq.quantize %x, %s : (!real, tensor<f32>) -> !stored
  return %q : !stored
}

// CHECK-LABEL: @read_with_another_scale
// CHECK-NOT:   quant.uniform
// CHECK:       return
func.func @read_with_another_scale(%x: !real) -> !real {
  %s = arith.constant dense<0.5> : tensor<f32>
  %t = arith.constant dense<0.25> : tensor<f32>
  %q = qdq.quantize %x, %s : (!real, tensor<f32>) -> !stored
  %y = qdq.dequantize %q, %t : (!stored, tensor<f32>) -> !real
  return %y : !real
}

// CHECK-LABEL: @callee(%arg0: tensor<4xi8>) -> tensor<4xi8>
// CHECK-NOT:   quant.uniform
// CHECK:       return
func.func private @callee(%q: !stored) -> !stored {
  %s = arith.constant dense<0.5> : tensor<f32>
  %y = qdq.dequantize %q, %s : (!stored, tensor<f32>) -> !real
  %r = qdq.quantize %y, %s : (!real, tensor<f32>) -> !stored
  return %r : !stored
}

func.func @caller(%q: !stored) -> !stored {
  %r = func.call @callee(%q) : (!stored) -> !stored
  return %r : !stored
}

// CHECK-LABEL: @constant_float64
// CHECK-NEXT:  dense<2147483647> : tensor<i32>
// CHECK-NEXT:  return
func.func @constant_float64() -> tensor<i32> {
  %x = arith.constant dense<1.0e300> : tensor<f64>
  %s = arith.constant dense<0.5> : tensor<f64>
  %q = qdq.quantize %x, %s : (tensor<f64>, tensor<f64>) -> tensor<i32>
  return %q : tensor<i32>
}

// -----

func.func @run_time_float64(%x: tensor<f64>) -> tensor<i32> {
  // expected-error @+1 {{LiteRT has no float64 arithmetic to run qdq.quantize}}
  %q = qdq.quantize %x, %x : (tensor<f64>, tensor<f64>) -> tensor<i32>
  return %q : tensor<i32>
}
