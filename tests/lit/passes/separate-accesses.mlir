// RUN: qopt %s -separate-accesses | filecheck %s
// RUN: qopt %s -separate-accesses -o %t && qopt %t -separate-accesses | diff %t -

!f = tensor<4xf32>
!h = tensor<*x!tf_type.resource>

// CHECK-LABEL: @used_after_the_assign
// CHECK: %[[OLD:.*]] = "tfl.read_variable"
// CHECK: %[[COPY:.*]] = "tfl.dynamic_update_slice"(%[[OLD]], %[[OLD]],
// CHECK-NEXT: "tfl.assign_variable"(%{{.*}}, %arg0)
// CHECK-NEXT: "tfl.tanh"(%[[COPY]])
func.func @used_after_the_assign(%x: !f) -> !f {
  %h = "tfl.var_handle"() <{shared_name = "a"}> : () -> !h
  %old = "tfl.read_variable"(%h) : (!h) -> !f
  "tfl.assign_variable"(%h, %x) : (!h, !f) -> ()
  %y = "tfl.tanh"(%old) : (!f) -> !f
  return %y : !f
}

// CHECK-LABEL: @made_before_the_read
// CHECK: %[[NEW:.*]] = "tfl.abs"
// CHECK: %[[COPY:.*]] = "tfl.dynamic_update_slice"(%[[NEW]], %[[NEW]],
// CHECK-NEXT: "tfl.assign_variable"(%{{.*}}, %[[COPY]])
func.func @made_before_the_read(%x: !f) -> !f {
  %h = "tfl.var_handle"() <{shared_name = "b"}> : () -> !h
  %new = "tfl.abs"(%x) : (!f) -> !f
  %old = "tfl.read_variable"(%h) : (!h) -> !f
  %y = "tfl.tanh"(%old) : (!f) -> !f
  "tfl.assign_variable"(%h, %new) : (!h, !f) -> ()
  return %y : !f
}

// CHECK-LABEL: @in_order
// CHECK-NOT: dynamic_update_slice
func.func @in_order(%x: !f) {
  %h = "tfl.var_handle"() <{shared_name = "c"}> : () -> !h
  %old = "tfl.read_variable"(%h) : (!h) -> !f
  %new = "tfl.maximum"(%old, %x) : (!f, !f) -> !f
  "tfl.assign_variable"(%h, %new) : (!h, !f) -> ()
  return
}
