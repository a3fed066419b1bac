// RUN: qopt %s -drop-initializer | filecheck %s
// RUN: sed 's/dense<3>/dense<0>/' %s | qopt - -drop-initializer | filecheck %s --check-prefix=NEEDED

!state = tensor<4x!quant.uniform<i8:f32, 0.5:3>>
!handle = tensor<*x!tf_type.resource>

// Only the zero point is what TFLite Micro starts with.
// CHECK: @main
// CHECK-NEXT: "tfl.var_handle"{{.*}} -> tensor<1x?x!tf_type.resource>
// CHECK-NOT: start
// NEEDED: "tfl.call_once"
// NEEDED: @start
func.func @main(%x: !state) -> !state {
  "tfl.call_once"() <{session_init_function = "start"}> : () -> ()
  %v = "tfl.var_handle"() <{container = "", shared_name = "v"}> : () -> !handle
  %y = "tfl.read_variable"(%v) : (!handle) -> !state
  "tfl.assign_variable"(%v, %x) : (!handle, !state) -> ()
  return %y : !state
}

func.func private @start() {
  %v = "tfl.var_handle"() <{container = "", shared_name = "v"}> : () -> !handle
  %first = "tfl.pseudo_qconst"() <{qtype = !state, value = dense<3> : tensor<4xi8>}> : () -> !state
  "tfl.assign_variable"(%v, %first) : (!handle, !state) -> ()
  return
}
