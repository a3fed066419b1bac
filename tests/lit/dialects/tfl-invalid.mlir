// RUN: qopt %s -split-input-file -verify-diagnostics

!v = tensor<2xf32>
func.func @main(%a: !v, %b: !v) {
  // expected-error @+1 {{takes 1 operand, not 2}}
  %0 = "tfl.abs"(%a, %b) : (!v, !v) -> !v
  return
}

// -----

!v = tensor<2xf32>
func.func @main(%a: !v) {
  // expected-error @+1 {{gives 1 result, not 0}}
  "tfl.abs"(%a) : (!v) -> ()
  return
}

// -----

!v = tensor<2xf32>
func.func @main(%a: !v, %b: none) {
  // expected-error @+1 {{needs a tensor for its operand 'rhs', not none}}
  %0 = "tfl.maximum"(%a, %b) : (!v, none) -> !v
  return
}

// -----

!v = tensor<2xf32>
func.func @main(%a: !v) {
  // expected-error @+1 {{must give tensors, not f32}}
  %0 = "tfl.abs"(%a) : (!v) -> f32
  return
}

// -----

!v = tensor<2xf32>
func.func @main(%a: !v) {
  // expected-error @+1 {{needs 0 regions, not 1}}
  %0 = "tfl.abs"(%a) ({}) : (!v) -> !v
  return
}

// -----

!v = tensor<2xf32>
func.func @main(%a: !v, %b: !v) {
  // expected-error @+1 {{requires attribute 'fused_activation_function'}}
  %0 = "tfl.add"(%a, %b) : (!v, !v) -> !v
  return
}

// -----

!v = tensor<2xf32>
func.func @main(%a: !v, %b: !v) {
  // expected-error @+1 {{must be one of NONE, RELU,}}
  %0 = "tfl.add"(%a, %b) {fused_activation_function = "GELU"} : (!v, !v) -> !v
  return
}

// -----

!v = tensor<2xf32>
func.func @main(%a: !v) {
  // expected-error @+1 {{'axis' must be an i32}}
  %0 = "tfl.concatenation"(%a) {axis = 0, fused_activation_function = "NONE"} : (!v) -> !v
  return
}

// -----

!v = tensor<2xf32>
!n = tensor<2xi32>
func.func @main(%a: !n) {
  // expected-error @+1 {{'seed' must be an i64}}
  %0 = "tfl.random_uniform"(%a) {seed = 1 : i32} : (!n) -> !v
  return
}

// -----

!v = tensor<2xf32>
func.func @main(%a: !v) {
  // expected-error @+1 {{'beta' must be an f32}}
  %0 = "tfl.softmax"(%a) {beta = 1.0} : (!v) -> !v
  return
}

// -----

!v = tensor<2xf32>
!n = tensor<2xi32>
func.func @main(%a: !v, %b: !n) {
  // expected-error @+1 {{'keep_dims' must be true or false}}
  %0 = "tfl.sum"(%a, %b) {keep_dims = 1 : i32} : (!v, !n) -> !v
  return
}

// -----

!v = tensor<2xf32>
func.func @main(%a: !v) {
  // expected-error @+1 {{'squeeze_dims' must be an array of numbers}}
  %0 = "tfl.squeeze"(%a) {squeeze_dims = ["a"]} : (!v) -> !v
  return
}

// -----

!h = tensor<!tf_type.resource>
func.func @main() {
  // expected-error @+1 {{'shared_name' must be a string}}
  %0 = "tfl.var_handle"() {shared_name = 1} : () -> !h
  return
}

// -----

func.func @main() {
  // expected-error @+1 {{'session_init_function' must be a string}}
  "tfl.call_once"() {session_init_function = @main} : () -> ()
  return
}

// -----

!v = tensor<2xf32>
!n = tensor<2xi32>
func.func @main(%a: !v, %b: !n) {
  // expected-error @+1 {{'mode' must be a #tfl.mirror_pad_attr}}
  %0 = "tfl.mirror_pad"(%a, %b) {mode = "REFLECT"} : (!v, !n) -> !v
  return
}

// -----

!v = tensor<2xf32>
!n = tensor<2xi32>
func.func @main(%a: !v, %b: !n) {
  // expected-error @+1 {{expected one of REFLECT, SYMMETRIC}}
  %0 = "tfl.mirror_pad"(%a, %b) {mode = #tfl<mirror_pad_attr WRAP>} : (!v, !n) -> !v
  return
}

// -----

func.func @main() {
  // expected-error @+1 {{'custom_option' must be a #tfl.const_bytes}}
  "tfl.custom"() {custom_code = "a", custom_option = "b"} : () -> ()
  return
}

// -----

func.func @main() {
  // expected-error @+1 {{expected pairs of hex digits}}
  "tfl.custom"() {custom_code = "a", custom_option = #tfl<const_bytes : "0xZ">} : () -> ()
  return
}

// -----

!h = tensor<!tf_type.resource>
func.func @main() {
  // expected-error @+1 {{'key_dtype' must be a type}}
  %0 = "tfl.hashtable"() {table_id = 0 : i32, key_dtype = 1, value_dtype = i64} : () -> !h
  return
}

// -----

!v = tensor<2xf32>
!q = tensor<2x!quant.uniform<i8:f32, 0.5>>
func.func @main(%a: !v) {
  // expected-error @+1 {{'qtype' must be a tensor type}}
  %0 = "tfl.quantize"(%a) {qtype = 1} : (!v) -> !q
  return
}

// -----

!v = tensor<2xf32>
func.func @main() {
  // expected-error @+1 {{'value' must be a constant tensor}}
  %0 = "tfl.pseudo_const"() {value = 1.0} : () -> !v
  return
}

// -----

!v = tensor<2xf32>
func.func @main() {
  // expected-error @+1 {{'s_param' must be a #tfl.sparsity_parameter}}
  %0 = "tfl.pseudo_sparse_const"() {value = dense<0.0> : !v, compressed_data = dense<0.0> : !v, s_param = 1}
    : () -> !v
  return
}

// -----

!v = tensor<2xf32>
func.func @main() {
  // expected-error @+1 {{must give one result, of type none}}
  %0 = "tfl.no_value"() {value} : () -> !v
  return
}

// -----

!w = tensor<3xf32>
!q = tensor<2x!quant.uniform<i8:f32, 0.5>>
func.func @main(%a: !w) {
  // expected-error @+1 {{must keep the shape of its operand}}
  %0 = "tfl.quantize"(%a) {qtype = !q} : (!w) -> !q
  return
}

// -----

!v = tensor<2xf32>
!q = tensor<2x!quant.uniform<i8:f32, 0.5>>
func.func @main(%a: !v) {
  // expected-error @+1 {{must keep the element type of its operand}}
  %0 = "tfl.tanh"(%a) : (!v) -> !q
  return
}

// -----

!v = tensor<2xf32>
!q = tensor<2x!quant.uniform<i8:f32, 0.5>>
func.func @main(%a: !v, %b: !q) {
  // expected-error @+1 {{needs operands of one element type}}
  %0 = "tfl.mul"(%a, %b) {fused_activation_function = "NONE"} : (!v, !q) -> !v
  return
}

// -----

!v = tensor<2xf32>
!w = tensor<3xf32>
func.func @main(%a: !v, %b: !w) {
  // expected-error @+1 {{don't have broadcast-compatible shapes: [2] and [3]}}
  %0 = "tfl.add"(%a, %b) {fused_activation_function = "NONE"} : (!v, !w) -> !v
  return
}

// -----

!v = tensor<2xf32>
!w = tensor<3xf32>
func.func @main(%a: !v, %b: !v) {
  // expected-error @+1 {{must give the shape that its operands broadcast to, [2], not [3]}}
  %0 = "tfl.add"(%a, %b) {fused_activation_function = "NONE"} : (!v, !v) -> !w
  return
}

// -----

!q = tensor<2x!quant.uniform<i8:f32, 0.5>>
!r = tensor<2x!quant.uniform<i8:f32, 0.25>>
func.func @main(%a: !q, %b: tensor<1xi32>) {
  // expected-error @+1 {{violate the same scale constraint}}
  %0 = "tfl.reshape"(%a, %b) : (!q, tensor<1xi32>) -> !r
  return
}

// -----

!v = tensor<2xf32>
!w = tensor<3xf32>
func.func @main(%a: !v, %b: tensor<1xi32>) {
  // expected-error @+1 {{must keep the number of elements, 2, but gives 3}}
  %0 = "tfl.reshape"(%a, %b) : (!v, tensor<1xi32>) -> !w
  return
}

// -----

!v = tensor<2xf32>
func.func @main() {
  // expected-error @+1 {{needs at least one operand}}
  %0 = "tfl.concatenation"() {axis = 0 : i32, fused_activation_function = "NONE"} : () -> !v
  return
}

// -----

!v = tensor<2xf32>
func.func @main(%a: !v) {
  // expected-error @+1 {{has axis 1, but its result has rank 1}}
  %0 = "tfl.concatenation"(%a) {axis = 1 : i32, fused_activation_function = "NONE"} : (!v) -> !v
  return
}

// -----

!v = tensor<2xf32>
func.func @main(%a: !v) {
  // expected-error @+1 {{cannot join [2] along axis 0 into [-1, 2]}}
  %0 = "tfl.concatenation"(%a) {axis = 0 : i32, fused_activation_function = "NONE"} : (!v) -> tensor<1x2xf32>
  return
}

// -----

!v = tensor<2xf32>
!w = tensor<3xf32>
func.func @main(%a: !v, %b: !v) {
  // expected-error @+1 {{joins 4 elements along axis 0, but its result has 3}}
  %0 = "tfl.concatenation"(%a, %b) {axis = 0 : i32, fused_activation_function = "NONE"} : (!v, !v) -> !w
  return
}

// -----

!v = tensor<2xf32>
func.func @main(%a: !v) {
  // expected-error @+1 {{has 1 operands, but its 'values_count' is 2}}
  %0 = "tfl.pack"(%a) {axis = 0 : i32, values_count = 2 : i32} : (!v) -> tensor<1x2xf32>
  return
}

// -----

!v = tensor<2xf32>
func.func @main(%a: !v) {
  // expected-error @+1 {{has 1 results, but its 'num' is 2}}
  %0 = "tfl.unpack"(%a) {axis = 0 : i32, num = 2 : i32} : (!v) -> tensor<f32>
  return
}

// -----

!v = tensor<2xf32>
func.func @main(%a: tensor<i32>, %b: !v) {
  // expected-error @+1 {{has 1 results, but its 'num_splits' is 2}}
  %0 = "tfl.split"(%a, %b) {num_splits = 2 : i32} : (tensor<i32>, !v) -> !v
  return
}

// -----

!v = tensor<2xf32>
func.func @main(%a: !v, %b: !v, %c: none) {
  // expected-error @+1 {{needs rank 2 for its operand 'filter'}}
  %0 = "tfl.fully_connected"(%a, %b, %c) {fused_activation_function = "NONE", keep_num_dims = false,
    weights_format = "DEFAULT"} : (!v, !v, none) -> !v
  return
}

// -----

!v = tensor<2xf32>
func.func @main(%a: !v, %b: tensor<2x3xf32>, %c: none) {
  // expected-error @+1 {{into rows of 3 to match its filter}}
  %0 = "tfl.fully_connected"(%a, %b, %c) {fused_activation_function = "NONE", keep_num_dims = false,
    weights_format = "DEFAULT"} : (!v, tensor<2x3xf32>, none) -> !v
  return
}

// -----

!v = tensor<2xf32>
func.func @main(%a: !v, %b: !v, %c: none) {
  // expected-error @+1 {{needs an input and a filter of rank 4, not 1 and 1}}
  %0 = "tfl.conv_2d"(%a, %b, %c) {fused_activation_function = "NONE", padding = "SAME", stride_h = 1 : i32, stride_w = 1 : i32,
    dilation_h_factor = 1 : i32, dilation_w_factor = 1 : i32} : (!v, !v, none) -> !v
  return
}

// -----

!v = tensor<2xf32>
func.func @main(%a: !v) {
  // expected-error @+1 {{takes 24 operands, not 1}}
  %0 = "tfl.unidirectional_sequence_lstm"(%a) {fused_activation_function = "NONE", time_major = false} : (!v) -> !v
  return
}

// -----

!b = tensor<i1>
func.func @main(%a: !b) {
  // expected-error @+1 {{must give a result for each of its 1 operands, not 0}}
  "tfl.while"(%a) ({
    "tfl.yield"() : () -> ()
  }, {
    "tfl.yield"() : () -> ()
  }) : (!b) -> ()
  return
}

// -----

func.func @main() {
  // expected-error @+1 {{needs one block in each region}}
  "tfl.while"() ({}, {
    "tfl.yield"() : () -> ()
  }) : () -> ()
  return
}

// -----

!b = tensor<i1>
func.func @main(%a: !b) {
  // expected-error @+1 {{needs as many arguments in its condition as in its body, not 0 and 1}}
  %0 = "tfl.while"(%a) ({
    "tfl.yield"(%a) : (!b) -> ()
  }, {
  ^bb0(%x: !b):
    "tfl.yield"(%x) : (!b) -> ()
  }) : (!b) -> !b
  return
}

// -----

!b = tensor<i1>
func.func @main(%a: !b) {
  // expected-error @+1 {{needs one block in its first region}}
  "tfl.if"(%a) ({}, {}) : (!b) -> ()
  return
}

// -----

!b = tensor<i1>
func.func @main(%a: !b) {
  // expected-error @+1 {{has regions that take no arguments}}
  "tfl.if"(%a) ({
  ^bb0(%x: !b):
    "tfl.yield"() : () -> ()
  }, {}) : (!b) -> ()
  return
}

// -----

!v = tensor<2xf32>
#layout = #tfl.sparsity_parameter<traversal_order = [7], block_map = [],
  dim_metadata = <format = DENSE, dense_size = 2, segments = [], indices = []>>
func.func @main() {
  // expected-error @+1 {{goes through each of its 1 axes once}}
  %0 = "tfl.pseudo_sparse_const"() {
    value = dense<0.0> : !v, compressed_data = dense<1.0> : tensor<1xf32>, s_param = #layout} : () -> !v
  return
}

// -----

!v = tensor<2xf32>
#layout = #tfl.sparsity_parameter<traversal_order = [0], block_map = [],
  dim_metadata = <format = SPARSE_CSR, dense_size = 0, segments = [0, 1], indices = [-1]>>
func.func @main() {
  // expected-error @+1 {{layout for axis 0 that does not fit its shape, [2]}}
  %0 = "tfl.pseudo_sparse_const"() {
    value = dense<0.0> : !v, compressed_data = dense<1.0> : tensor<1xf32>, s_param = #layout} : () -> !v
  return
}

// -----

!v = tensor<2xf32>
#layout = #tfl.sparsity_parameter<traversal_order = [0], block_map = [],
  dim_metadata = <format = DENSE, dense_size = 2, segments = [], indices = []>>
func.func @main() {
  // expected-error @+1 {{needs 2 stored values}}
  %0 = "tfl.pseudo_sparse_const"() {
    value = dense<0.0> : !v, compressed_data = dense<1.0> : tensor<1xf32>, s_param = #layout} : () -> !v
  return
}
