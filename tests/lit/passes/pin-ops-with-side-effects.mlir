// RUN: qopt %s -pin-ops-with-side-effects | filecheck %s
// RUN: not qopt %s -pin-ops-with-side-effects -pin-ops-with-side-effects 2>&1 | filecheck %s --check-prefix=TWICE

!f = tensor<2xf32>
!h = tensor<*x!tf_type.resource>

// CHECK: %[[H:.*]], %[[FIRST:.*]] = tfl.control_node controls "tfl.var_handle"
// CHECK-NEXT: %[[OLD:.*]], %[[SECOND:.*]] = tfl.control_node(%[[FIRST]]) controls "tfl.read_variable"(%[[H]])
// CHECK-NEXT: %[[NEW:.*]] = tfl.add %[[OLD]], %arg0
// CHECK-NEXT: tfl.control_node(%[[SECOND]]) controls "tfl.assign_variable"(%[[H]], %[[NEW]])
// CHECK-NEXT: return %[[OLD]]
// TWICE: error: -pin-ops-with-side-effects found a tfl.control_node; run it only once
func.func @main(%x: !f) -> !f {
  %h = "tfl.var_handle"() <{shared_name = "total"}> : () -> !h
  %old = "tfl.read_variable"(%h) : (!h) -> !f
  %new = tfl.add %old, %x {fused_activation_function = "NONE"} : !f
  "tfl.assign_variable"(%h, %new) : (!h, !f) -> ()
  return %old : !f
}
