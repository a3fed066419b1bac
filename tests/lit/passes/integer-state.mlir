// RUN: qopt %s -split-input-file -verify-diagnostics -integer-state | filecheck %s

!cache = tensor<4x2xf32>
!row = tensor<1x2xf32>

// Only the new row is rounded, the update works on integers, and the product reads the cache as floats.
// CHECK-LABEL: @cache
// CHECK: %[[OLD:.*]] = "tfl.read_variable"({{.*}} -> [[Q:tensor<4x2x!quant.uniform<i8:f32, 1.000000e\+00>>]]
// CHECK: %[[NEW:.*]] = "tfl.dynamic_update_slice"(%[[OLD]], {{.*}} : ([[Q]], tensor<1x2x!quant.uniform<i8:f32, 1.000000e+00>>, tensor<2xi32>) -> [[Q]]
// CHECK: %[[REAL:.*]] = "tfl.dequantize"(%[[NEW]])
// CHECK: "tfl.assign_variable"(%{{.*}}, %[[NEW]])
// CHECK: tfl.mul(%[[REAL]], %arg0)
func.func @cache(%x: !row, %at: tensor<2xi32>) -> !cache {
  %handle = "tfl.var_handle"() <{container = "", shared_name = "cache"}> : () -> tensor<*x!tf_type.resource>
  %old = "tfl.read_variable"(%handle) : (tensor<*x!tf_type.resource>) -> !cache
  %row = "quantfork.stats"(%x) <{layerStats = dense<[-128.0, 127.0]> : tensor<2xf32>}> : (!row) -> !row
  %new = "tfl.dynamic_update_slice"(%old, %row, %at) : (!cache, !row, tensor<2xi32>) -> !cache
  "tfl.assign_variable"(%handle, %new) : (tensor<*x!tf_type.resource>, !cache) -> ()
  %y = "tfl.mul"(%new, %x) <{fused_activation_function = "NONE"}> : (!cache, !row) -> !cache
  return %y : !cache
}

// -----

!row = tensor<1x2xf32>

// Both ends of a pair get the type. The same value, as a result, stays float.
// CHECK-LABEL: @pair
// CHECK-SAME: %arg1: tensor<1x2x!quant.uniform<i8:f32, 5.000000e-01>>
// CHECK: %[[SUM:.*]] = tfl.add
// CHECK: %[[STORED:.*]] = "tfl.quantize"(%[[SUM]])
// CHECK: return %[[SUM]], %[[STORED]]
func.func @pair(%x: !row, %h: !row {qopt.state = "h"}) -> (!row, !row {qopt.state = "h"}) {
  %sum = "tfl.add"(%x, %h) <{fused_activation_function = "NONE"}> : (!row, !row) -> !row
  %next = "quantfork.stats"(%sum) <{layerStats = dense<[-64.0, 63.5]> : tensor<2xf32>}> : (!row) -> !row
  return %next, %next : !row, !row
}

// -----

!row = tensor<1x2xf32>

func.func @unseen(%x: !row, %h: !row {qopt.state = "h"}) -> (!row {qopt.state = "h"}) {
  // expected-error @+1 {{state 'h' has no range}}
  return %x : !row
}
