// RUN: qopt %s -prepare-quantize="quantize-signed post-training-quantize" -quantize -post-quantize \
// RUN:   -quantize-variables -quantize -post-quantize -verify-each -mlir-print-debuginfo -o %t
// RUN: filecheck %s --input-file %t
// RUN: not grep -E "tfl.(de)?quantize|xf32" %t

!frame = tensor<1x2xf32>
!window = tensor<2x2xf32>
!range = tensor<2xf32>
!index = tensor<2xi32>
!h = tensor<*x!tf_type.resource>

// A ring buffer goes round in one type, which its initial value gets too. Each op keeps its location.
// CHECK: @main(%arg0: tensor<1x2x[[Q:!quant.uniform<i8:f32, 2.000000e\+00:-128>]]>
// CHECK: %[[OLD:.*]] = "tfl.read_variable"{{.*}} -> tensor<1x2x[[Q]]> loc("old")
// CHECK-NEXT: %[[ALL:.*]] = "tfl.concatenation"(%[[OLD]], %arg0) {{.*}} loc("all")
// CHECK-NEXT: %[[NEW:.*]] = "tfl.slice"(%[[ALL]],
// CHECK-NEXT: "tfl.assign_variable"(%{{.*}}, %[[NEW]])
func.func @main(%x: !frame) -> !window {
  "tfl.call_once"() <{session_init_function = "start"}> : () -> ()
  %begin = arith.constant dense<[1, 0]> : !index
  %size = arith.constant dense<[1, 2]> : !index
  %h = "tfl.var_handle"() <{shared_name = "history"}> : () -> !h
  %old = "tfl.read_variable"(%h) : (!h) -> !frame loc("old")
  %0 = "tfl.concatenation"(%old, %x) <{axis = 0 : i32, fused_activation_function = "NONE"}>
    : (!frame, !frame) -> !window loc("all")
  %all = "quantfork.stats"(%0) <{layerStats = dense<[0.0, 510.0]> : !range}> : (!window) -> !window
  %new = "tfl.slice"(%all, %begin, %size) : (!window, !index, !index) -> !frame
  "tfl.assign_variable"(%h, %new) : (!h, !frame) -> ()
  %1 = "tfl.logistic"(%all) : (!window) -> !window
  return %1 : !window
}

// CHECK-LABEL: @start
// CHECK: "tfl.pseudo_qconst"{{.*}}dense<-123> {{.*}} loc("ten")
func.func private @start() {
  %h = "tfl.var_handle"() <{shared_name = "history"}> : () -> !h
  %ten = arith.constant dense<10.0> : !frame loc("ten")
  "tfl.assign_variable"(%h, %ten) : (!h, !frame) -> ()
  return
}
