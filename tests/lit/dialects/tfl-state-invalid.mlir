// RUN: qopt %s -split-input-file -verify-diagnostics

!f = tensor<4xf32>
func.func @main() {
  // expected-error @+1 {{needs a tensor of !tf_type.resource for a handle, not tensor<4xf32>}}
  %0 = "tfl.var_handle"() : () -> !f
  return
}

// -----

!f = tensor<4xf32>
func.func @main(%a: !f) {
  // expected-error @+1 {{needs a tensor of !tf_type.resource for a handle}}
  %0 = "tfl.read_variable"(%a) : (!f) -> !f
  return
}

// -----

!f = tensor<4xf32>
func.func @main(%a: !f) {
  // expected-error @+1 {{needs a tensor of !tf_type.resource for a handle}}
  "tfl.assign_variable"(%a, %a) : (!f, !f) -> ()
  return
}

// -----

!f = tensor<4xf32>
!q = tensor<4x!quant.uniform<i8:f32, 0.5>>
!h = tensor<*x!tf_type.resource<!q>>
func.func @main(%h: !h) {
  // expected-error @+1 {{reads tensor<4xf32>, but its variable holds tensor<4x!quant.uniform<i8}}
  %0 = "tfl.read_variable"(%h) : (!h) -> !f
  return
}

// -----

!q = tensor<4x!quant.uniform<i8:f32, 0.5>>
!h = tensor<*x!tf_type.resource<!q>>
func.func @main(%h: !h) {
  // expected-error @+1 {{reads tensor<5x}}
  %0 = "tfl.read_variable"(%h) : (!h) -> tensor<5x!quant.uniform<i8:f32, 0.5>>
  return
}

// -----

!q = tensor<4x!quant.uniform<i8:f32, 0.5>>
!h = tensor<*x!tf_type.resource<!q>>
func.func @main(%h: !h, %a: tensor<4x!quant.uniform<i8:f32, 0.25>>) {
  // expected-error @+1 {{2.500000e-01>>, but its variable holds}}
  "tfl.assign_variable"(%h, %a) : (!h, tensor<4x!quant.uniform<i8:f32, 0.25>>) -> ()
  return
}

// -----

!q = tensor<4x!quant.uniform<i8:f32, 0.5>>
!h = tensor<*x!tf_type.resource<!q>>
func.func @main(%h: !h, %a: f32) {
  // expected-error @+1 {{operand 'value'}}
  "tfl.assign_variable"(%h, %a) : (!h, f32) -> ()
  return
}

// -----

!q = tensor<4x!quant.uniform<i8:f32, 0.5>>
func.func @main(%a: tensor<4xi32>) {
  // expected-error @+1 {{takes floats or quantized values, not tensor<4xi32>}}
  %0 = "tfl.quantize"(%a) <{qtype = !q}> : (tensor<4xi32>) -> !q
  return
}

// -----

!f = tensor<4xf32>
!q = tensor<4x!quant.uniform<i8:f32, 0.5>>
func.func @main(%a: !f) {
  // expected-error @+1 {{must give quantized values, not tensor<4xf32>}}
  %0 = "tfl.quantize"(%a) <{qtype = !q}> : (!f) -> !f
  return
}

// -----

!q = tensor<4x!quant.uniform<i8:f32, 0.5>>
func.func @main(%a: tensor<3xf32>) {
  // expected-error @+1 {{must keep the shape of its operand}}
  %0 = "tfl.quantize"(%a) <{qtype = !q}> : (tensor<3xf32>) -> !q
  return
}

// -----

!f = tensor<4xf32>
func.func @main(%a: !f) {
  // expected-error @+1 {{takes quantized values or floats of under 32 bits, not tensor<4xf32>}}
  %0 = "tfl.dequantize"(%a) : (!f) -> !f
  return
}

// -----

!q = tensor<4x!quant.uniform<i8:f32, 0.5>>
func.func @main(%a: !q) {
  // expected-error @+1 {{must give floats, not tensor<4xi1>}}
  %0 = "tfl.dequantize"(%a) : (!q) -> tensor<4xi1>
  return
}
