// RUN: qopt %s -canonicalize | filecheck %s
// RUN: qopt %s -canonicalize -canonicalize | filecheck %s

!t = tensor<2xf32>
!q = tensor<2x!quant.uniform<i8:f32, 0.5>>
!h = tensor<*x!tf_type.resource>

// CHECK-LABEL: @folds_a_chain
// CHECK-NEXT: %[[K:.*]] = arith.constant dense<[2.000000e+00, 8.000000e+00]>
// CHECK-NEXT: %[[SUM:.*]] = tfl.add %arg0, %[[K]]
// CHECK-NEXT: return %[[SUM]]
func.func @folds_a_chain(%x: !t) -> !t {
  %row = "tfl.pseudo_const"() {value = dense<[[1.0, 2.0]]> : tensor<1x2xf32>} : () -> tensor<1x2xf32>
  %shape = arith.constant dense<2> : tensor<1xi32>
  %flat = "tfl.reshape"(%row, %shape) : (tensor<1x2xf32>, tensor<1xi32>) -> !t
  %twice = tfl.add %flat, %flat {fused_activation_function = "NONE"} : !t
  %k = tfl.mul %twice, %flat {fused_activation_function = "NONE"} : !t
  %same = "tfl.reshape"(%x, %shape) : (!t, tensor<1xi32>) -> !t
  %cast = "tfl.cast"(%same) : (!t) -> !t
  %sum = tfl.add %k, %cast {fused_activation_function = "NONE"} : !t
  return %sum : !t
}

// CHECK-LABEL: @keeps_an_activation
// CHECK: tfl.add {{.*}}"RELU"
func.func @keeps_an_activation() -> !t {
  %k = arith.constant dense<-1.0> : !t
  %sum = tfl.add %k, %k {fused_activation_function = "RELU"} : !t
  return %sum : !t
}

// CHECK-LABEL: @keeps_state_and_rounding
// CHECK-NEXT: "tfl.var_handle"
// CHECK-NEXT: "tfl.read_variable"
// CHECK-NEXT: "tfl.quantize"
// CHECK-NEXT: "tfl.dequantize"
// CHECK-NEXT: "tfl.assign_variable"
// CHECK-NEXT: return
func.func @keeps_state_and_rounding() {
  %h = "tfl.var_handle"() {shared_name = "state"} : () -> !h
  %read = "tfl.read_variable"(%h) : (!h) -> !t
  %dead = "tfl.abs"(%read) : (!t) -> !t
  %q = "tfl.quantize"(%read) {qtype = !q} : (!t) -> !q
  %rounded = "tfl.dequantize"(%q) : (!q) -> !t
  "tfl.assign_variable"(%h, %rounded) : (!h, !t) -> ()
  return
}

// CHECK-LABEL: @state_is_not_constant
// CHECK: tfl.add
func.func @state_is_not_constant() -> !t {
  %cell = "tfl.pseudo_const"() {value = dense<0.0> : !t, tfl.is_variable} : () -> !t
  %sum = tfl.add %cell, %cell {fused_activation_function = "NONE"} : !t
  return %sum : !t
}

// CHECK-LABEL: @unsigned_is_not_for_arith
// CHECK-NEXT: "tfl.pseudo_const"
func.func @unsigned_is_not_for_arith() -> tensor<2xui8> {
  %k = "tfl.pseudo_const"() {value = dense<[1, 2]> : tensor<2xui8>} : () -> tensor<2xui8>
  return %k : tensor<2xui8>
}
