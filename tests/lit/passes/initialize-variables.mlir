// RUN: qopt %s -initialize-variables | filecheck %s
// RUN: qopt %s -initialize-variables -o %t && qopt %t -initialize-variables | diff %t -

!f = tensor<2xf32>
!h = tensor<*x!tf_type.resource>

// CHECK: @main
// CHECK-NEXT: "tfl.call_once"() <{session_init_function = "initialize"}>
// CHECK: @initialize
// CHECK-NEXT: %[[ZEROS:[a-z_0-9]+]] = {{.*}}dense<0.000000e+00> : tensor<2xf32>
// CHECK-NEXT: %[[H:[a-z_0-9]+]] = {{.*}}shared_name = "read"
// CHECK-NEXT: "tfl.assign_variable"(%[[H]], %[[ZEROS]])
// CHECK-NEXT: return
func.func @main() {
  %read = "tfl.var_handle"() <{shared_name = "read"}> : () -> !h
  %written = "tfl.var_handle"() <{shared_name = "written"}> : () -> !h
  %x = "tfl.read_variable"(%read) : (!h) -> !f
  "tfl.assign_variable"(%written, %x) : (!h, !f) -> ()
  return
}
