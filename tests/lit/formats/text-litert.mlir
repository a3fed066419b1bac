// Forms that LiteRT's own files use. What is printed reads back the same.
// RUN: qopt %s | filecheck %s
// RUN: qopt %s | qopt | filecheck %s
// RUN: qopt %s -mlir-print-op-generic | qopt | filecheck %s
// RUN: qopt %s -canonicalize -prepare-quantize -quantize -cse -o %t

// CHECK: @spaces(tensor<?x3xf32>, tensor<0x!tf_type.string>, tensor<*xi8>, vector<2x2xf16>)
func.func private @spaces(tensor<? x 3 x f32>, tensor<0 x !tf_type.string>, tensor<* x i8>, vector<2 x 2 x f16>)

// CHECK: @loose_scales(tensor<3x!quant.uniform<i8:f32, 5.000000e-01>>, tensor<!quant.uniform<i8:f32, 1.000000e+00:200>>)
func.func private @loose_scales(tensor<3x!quant.uniform<i8:f32:0, {0.5}>>, tensor<!quant.uniform<i8:f32, 1.0:200>>)

// CHECK-LABEL: @constants
func.func @constants() -> (tensor<2xi16>, tensor<2xf32>, tensor<2xf32>, tensor<2x!tf_type.string>) {
  // CHECK-NEXT: arith.constant dense<[1, 258]> : tensor<2xi16>
  %0 = arith.constant dense_resource<counts> : tensor<2xi16>
  // CHECK-NEXT: value = dense<[1.000000e+00, -2.000000e+00]> : tensor<2xf32>
  %1 = "tfl.pseudo_const"() {value = dense_resource<"the.weights"> : tensor<2xf32>} : () -> tensor<2xf32>
  // CHECK-NEXT: arith.constant dense_resource<__elided__> : tensor<2xf32>
  %2 = arith.constant dense_resource<__elided__> : tensor<2xf32>
  // CHECK-NEXT: arith.constant dense<["yes", "{-# no"]> : tensor<2x!tf_type.string>
  %3 = arith.constant dense<["yes","{-# no"]> : tensor<2x!tf_type.string>
  // CHECK-NEXT: const_bytes : "0x6869"
  "tfl.custom"() {custom_code = "a", custom_option = #tfl<const_bytes : "hi">} : () -> ()
  // CHECK-NEXT: const_bytes : "0xFF68"
  "tfl.custom"() {custom_code = "a", custom_option = #tfl<const_bytes : "\FFh">} : () -> ()
  %4 = tfl.mul %1, %2 {fused_activation_function = "NONE"} : tensor<2xf32>
  return %0, %4, %2, %3 : tensor<2xi16>, tensor<2xf32>, tensor<2xf32>, tensor<2x!tf_type.string>
}

!f = tensor<2xf32>
!q = tensor<2x!quant.uniform<i8:f32, 0.5>>

// CHECK-LABEL: @other_dialects
func.func @other_dialects(%x: !f) -> !f {
  // CHECK-NEXT: "quantfork.qcast"(%arg0)
  %0 = "quantfork.qcast"(%x) : (!f) -> !q
  // CHECK-NEXT: "quant.scast"(%0) : ({{.*}}) -> tensor<2xi8>
  %1 = quant.scast %0 : !q to tensor<2xi8>
  // CHECK-NEXT: "stablehlo.constant"() <{value = dense<1> : tensor<2xi8>}>
  %2 = stablehlo.constant dense<1> : tensor<2xi8>
  // CHECK-NEXT: "stablehlo.add"(%1, %2) : (tensor<2xi8>, tensor<2xi8>) -> tensor<2xi8>
  %3 = stablehlo.add %1, %2 : tensor<2xi8>
  // CHECK-NEXT: "stablehlo.convert"(%3) : (tensor<2xi8>) -> tensor<2xf32>
  %4 = stablehlo.convert %3 : (tensor<2xi8>) -> !f
  return %4 : !f
}

// CHECK-LABEL: @control
func.func @control(%x: !f, %go: tensor<i1>) -> !f {
  // CHECK-NEXT: %outputs, %control = tfl.control_node controls "tfl.neg"(%arg0) : (tensor<2xf32>) -> tensor<2xf32>
  %a, %first = tfl.control_node() controls "tfl.neg"(%x) : (!f) -> !f
  // CHECK-NEXT: %control_0 = tfl.control_node(%control) controls "tfl.if"(%arg1) ({
  // CHECK-NEXT:   "tfl.yield"
  // CHECK-NEXT: }, {
  // CHECK-NEXT: }) : (tensor<i1>) -> ()
  %second = tfl.control_node(%first) controls "tfl.if"(%go) ({ "tfl.yield"() : () -> () }, {}) : (tensor<i1>) -> ()
  // CHECK-NEXT: %outputs_1:2, %control_2 = "tfl.control_node"(%control, %control_0) ({
  %b:2, %third = tfl.control_node(%first, %second) {
    %0 = "tfl.abs"(%a) : (!f) -> !f
    "tfl.yield"(%0, %a) : (!f, !f) -> ()
  }
  // CHECK: return %outputs_1#1
  return %b#1 : !f
}

// {-# dialect_resources: { builtin: { counts: "0x0200000009000900" } } #-}
{-#
  dialect_resources: {
    builtin: {
      counts: "0x0200000001000201",
      "the.weights": "0x040000000000803F000000C0"
    }
  }
#-}
