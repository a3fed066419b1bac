// RUN: qopt %s | qopt | filecheck %s

!v = tensor<2xf32>
!u = tensor<2x!quant.uniform<u8:f32, 0.5>>

// Options become properties, wherever the text puts them. Other attributes stay as they are.
// CHECK-LABEL: @properties
func.func @properties(%x: !v, %pads: tensor<1x2xi32>) {
  // CHECK: "tfl.var_handle"() <{container = "", shared_name = "v"}> {note} :
  %0 = "tfl.var_handle"() {shared_name = "v", note} : () -> tensor<!tf_type.resource>
  // CHECK: <{mode = #tfl<mirror_pad_attr REFLECT>}>
  %1 = "tfl.mirror_pad"(%x, %pads) {mode = #tfl<mirror_pad_attr REFLECT>} : (!v, tensor<1x2xi32>) -> !v
  // CHECK: <{custom_code = "op", custom_option = #tfl<const_bytes : "0x00FF">}>
  "tfl.custom"() {custom_code = "op", custom_option = #tfl<const_bytes : "0x00ff">} : () -> ()
  // An operator that LiteRT's dialect lacks is known from the schema.
  // CHECK: "tfl.lsh_projection"(%arg0, %arg0) <{type = 1 : i32}>
  %2 = "tfl.lsh_projection"(%x, %x) {type = 1 : i32} : (!v, !v) -> !v
  // CHECK: "stablehlo.composite"(%arg0) <{decomposition = @properties, name = "a.b"}> {note} :
  %3 = stablehlo.composite "a.b" %x {decomposition = @properties, note} : (!v) -> !v
  return
}

// CHECK-LABEL: @sparse
func.func @sparse() {
  // CHECK: #tfl.sparsity_parameter<traversal_order = [0], block_map = [], dim_metadata =
  // CHECK-SAME: <format = SPARSE_CSR, dense_size = 0, segments = [0, 1], indices = [1]>>
  %0 = "tfl.pseudo_sparse_const"() {
    value = dense<0.0> : !v, compressed_data = dense<1.0> : tensor<1xf32>,
    s_param = #tfl.sparsity_parameter<traversal_order = [0], block_map = [],
      dim_metadata = <format = SPARSE_CSR, dense_size = 0, segments = [0, 1], indices = [1]>>
  } : () -> !v
  return
}

// Dynamic and unranked shapes agree with any, and a concatenation rescales uint8.
// CHECK-LABEL: @lenient
func.func @lenient(%x: !v, %open: tensor<?x1xf32>, %any: tensor<*xf32>, %u: !u) {
  %0 = "tfl.maximum"(%x, %open) : (!v, tensor<?x1xf32>) -> tensor<5x2xf32>
  %1 = "tfl.maximum"(%x, %any) : (!v, tensor<*xf32>) -> tensor<7x2xf32>
  %2 = "tfl.concatenation"(%u) {axis = -1 : i32, fused_activation_function = "NONE"}
    : (!u) -> tensor<2x!quant.uniform<u8:f32, 0.25>>
  // CHECK: "tfl.tanh"(%arg0) {tfl.unverified}
  %3 = "tfl.tanh"(%x) {tfl.unverified} : (!v) -> tensor<9xf32>
  return
}
