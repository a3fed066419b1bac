// RUN: qopt %s -split-input-file -carry-remainders | filecheck %s

!f = tensor<1x4xf32>
!handle = tensor<*x!tf_type.resource>

// A running mean becomes an increment, and what the sum did not take of it waits in a second variable.
// CHECK-LABEL: @main
// CHECK: %[[OLD:.*]] = "tfl.read_variable"
// CHECK: shared_name = "mean/remainder"
// CHECK: dense<2.500000e-01>
// CHECK: %[[LOST:.*]] = tfl.mul{{.*}}%[[OLD]]
// CHECK: %[[CHANGE:.*]] = tfl.sub %arg0, %[[LOST]]
// CHECK: %[[LEFT:.*]] = "tfl.read_variable"
// CHECK: %[[WANTED:.*]] = tfl.add %[[CHANGE]], %[[LEFT]]
// CHECK: %[[NEW:.*]] = tfl.add %[[OLD]], %[[WANTED]]
// CHECK: %[[TAKEN:.*]] = tfl.sub %[[NEW]], %[[OLD]]
// CHECK: %[[REST:.*]] = tfl.sub %[[WANTED]], %[[TAKEN]]
// CHECK: "tfl.assign_variable"(%{{.*}}, %[[REST]])
// CHECK: "tfl.assign_variable"(%{{.*}}, %[[NEW]])
func.func @main(%x: !f) -> !f {
  %handle = "tfl.var_handle"() <{container = "", shared_name = "mean"}> : () -> !handle
  %old = "tfl.read_variable"(%handle) : (!handle) -> !f
  %share = arith.constant dense<0.75> : tensor<f32>
  %kept = "tfl.mul"(%old, %share) <{fused_activation_function = "NONE"}> : (!f, tensor<f32>) -> !f
  %new = "tfl.add"(%kept, %x) <{fused_activation_function = "NONE"}> : (!f, !f) -> !f
  "tfl.assign_variable"(%handle, %new) : (!handle, !f) -> ()
  return %new : !f
}

// -----

!f = tensor<1x4xf32>
!handle = tensor<*x!tf_type.resource>

// A sum that is not written back does not accumulate, and a caller could not reset the remainder of a pair.
// CHECK-LABEL: @main
// CHECK-NOT: remainder
func.func @main(%x: !f, %h: !f {qopt.state = "h"}) -> (!f, !f {qopt.state = "h"}) {
  %handle = "tfl.var_handle"() <{container = "", shared_name = "last"}> : () -> !handle
  %last = "tfl.read_variable"(%handle) : (!handle) -> !f
  "tfl.assign_variable"(%handle, %x) : (!handle, !f) -> ()
  %y = "tfl.add"(%last, %x) <{fused_activation_function = "NONE"}> : (!f, !f) -> !f
  %total = "tfl.add"(%h, %x) <{fused_activation_function = "NONE"}> : (!f, !f) -> !f
  return %y, %total : !f, !f
}
