// RUN: qopt %s -split-input-file -verify-diagnostics -prepare-quantize=target=all | filecheck %s

!f = tensor<1x4xf32>
!h = tensor<*x!tf_type.resource>

// A variable's reads and writes pool their statistics, and so do the two ends of a state pair.
// CHECK-LABEL: @state
// CHECK: "tfl.quantize"(%arg1) <{qtype = [[PAIR:tensor<1x4x!quant.uniform<i8:f32, 2.000000e\+00:-128>>]]}>
// CHECK: "tfl.read_variable"
// CHECK-NEXT: qtype = [[VARIABLE:tensor<1x4x!quant.uniform<i8:f32, 1.000000e\+00:-127>>]]
// CHECK: tfl.add
// CHECK-NEXT: qtype = [[VARIABLE]]
// CHECK: tfl.mul
// CHECK-NEXT: qtype = [[PAIR]]
// CHECK-NOT: tfl.quantize
func.func @state(%x: !f, %old: !f {qopt.state = "s"}) -> (!f {qopt.state = "s"}) {
  %x1 = "quantfork.stats"(%x) <{layerStats = dense<[0.0, 1.0]> : tensor<2xf32>}> : (!f) -> !f
  %old1 = "quantfork.stats"(%old) <{layerStats = dense<[0.0, 3.0]> : tensor<2xf32>}> : (!f) -> !f
  %h = "tfl.var_handle"() <{shared_name = "v"}> : () -> !h
  %r = "tfl.read_variable"(%h) : (!h) -> !f
  %r1 = "quantfork.stats"(%r) <{layerStats = dense<[-1.0, 10.0]> : tensor<2xf32>}> : (!f) -> !f
  %s = tfl.add %r1, %x1 {fused_activation_function = "NONE"} : !f
  %s1 = "quantfork.stats"(%s) <{layerStats = dense<[0.0, 254.0]> : tensor<2xf32>}> : (!f) -> !f
  "tfl.assign_variable"(%h, %s1) : (!h, !f) -> ()
  %p = tfl.mul %s1, %old1 {fused_activation_function = "NONE"} : !f
  %p1 = "quantfork.stats"(%p) <{layerStats = dense<[0.0, 510.0]> : tensor<2xf32>}> : (!f) -> !f
  return %p1 : !f
}

// -----

!f = tensor<1x4xf32>
!j = tensor<1x8xf32>

// A small tensor that is joined to a large one keeps its own range for the op that computes with it.
// CHECK-LABEL: @own_range
// CHECK-DAG: [[SMALL:%[0-9]+]] = "tfl.dequantize"({{.*}}) : (tensor<1x4x!quant.uniform<i8:f32, 1.000000e+00:-128>>)
// CHECK-DAG: "tfl.quantize"([[SMALL]]) <{qtype = tensor<1x4x!quant.uniform<i8:f32, 4.000000e+00:-128>>}>
// CHECK: "tfl.tanh"([[SMALL]])
// CHECK-NEXT: uniform<i8:f32, 7.812500e-03>
func.func @own_range(%a: !f, %b: !f) -> (!j, !f) {
  %a1 = "quantfork.stats"(%a) <{layerStats = dense<[0.0, 255.0]> : tensor<2xf32>}> : (!f) -> !f
  %b1 = "quantfork.stats"(%b) <{layerStats = dense<[0.0, 1020.0]> : tensor<2xf32>}> : (!f) -> !f
  %c = "tfl.concatenation"(%a1, %b1) <{axis = 1 : i32, fused_activation_function = "NONE"}> : (!f, !f) -> !j
  %c1 = "quantfork.stats"(%c) <{layerStats = dense<[0.0, 1020.0]> : tensor<2xf32>}> : (!j) -> !j
  %t = "tfl.tanh"(%a1) : (!f) -> !f
  return %c1, %t : !j, !f
}

// -----

!f = tensor<1x4xf32>

// One wide tensor makes its op wide, constant included. The narrow input is converted once.
// CHECK-LABEL: @widths
// CHECK: "tfl.quantize"(%arg0) <{qtype = tensor<1x4x!quant.uniform<i8:
// CHECK: qtype = tensor<1x4x!quant.uniform<i16:f32, 2.000000e+00>>
// CHECK: tfl.add
// CHECK-NEXT: qtype = tensor<1x4x!quant.uniform<i16:f32, 1.000000e+00>>
// RUN: qopt %s -split-input-file -verify-diagnostics -prepare-quantize=target=all -quantize | filecheck %s --check-prefix=FUSED
// FUSED-LABEL: @widths
// FUSED: "tfl.pseudo_qconst"() <{qtype = tensor<1x4x!quant.uniform<i16:
func.func @widths(%x: !f) -> !f {
  %x1 = "quantfork.stats"(%x) <{layerStats = dense<[0.0, 32767.0]> : tensor<2xf32>}> : (!f) -> !f
  %c = arith.constant dense<[[1.0, 2.0, 3.0, 4.0]]> : !f
  %y = tfl.add %x1, %c {fused_activation_function = "NONE"} : !f
  %y1 = "quantfork.stats"(%y) <{layerStats = dense<[0.0, 9.0]> : tensor<2xf32>}>
    {qopt.bits = 16 : i32, qopt.wide_range = dense<[0.0, 32767.0]> : tensor<2xf32>} : (!f) -> !f
  return %y1 : !f
}

// -----

!f = tensor<1x4xf32>

// A probability that leaves the model can reach 0.99, though calibration never did.
// CHECK-LABEL: @detector
// CHECK: "tfl.quantize"(%arg0) <{qtype = tensor<1x4x!quant.uniform<i8:f32, {{0.0399|0.0400}}{{[0-9]*}}:12>>}>
func.func @detector(%x: !f) -> !f {
  %x1 = "quantfork.stats"(%x) <{layerStats = dense<[-5.6, -1.0]> : tensor<2xf32>}> : (!f) -> !f
  %p = "tfl.logistic"(%x1) : (!f) -> !f
  return %p : !f
}

// -----

!f = tensor<1x4xf32>

func.func @uncalibrated(%x: !f) -> !f {
  %x1 = "quantfork.stats"(%x) <{layerStats = dense<[0.0, 1.0]> : tensor<2xf32>}> : (!f) -> !f
  // expected-error @+1 {{has no statistics, and so no range; run -calibrate first}}
  %y = tfl.add %x1, %x1 {fused_activation_function = "NONE"} : !f
  return %y : !f
}
