// RUN: qopt %s -o %t.tflite && qopt %t.tflite -mlir-print-debuginfo | filecheck %s
// RUN: qopt %s -o %t.circle && qopt %t.circle -mlir-print-debuginfo | filecheck %s

!state = tensor<1x4x!quant.uniform<i8:f32, 0.5:-3>>
!handle = tensor<!tf_type.resource>

// CHECK: tfl.metadata = {author = "me"}
module attributes {tfl.metadata = {author = "me"}} {
  // CHECK: func.func @main(%arg0: [[STATE:tensor<1x4x!quant.uniform<i8:f32, 5.000000e-01:-3>>]]
  // CHECK-SAME: index_path = ["now"]
  // CHECK-SAME: index_path = ["before"]
  // CHECK-SAME: {inputs = "x", outputs = "y"}, tf_saved_model.exported_names = ["delay"]
  func.func @main(%x: !state {tf_saved_model.index_path = ["now"]}) -> (!state {tf_saved_model.index_path = ["before"]})
      attributes {tf.entry_function = {inputs = "x", outputs = "y"}, tf_saved_model.exported_names = ["delay"]} {
    // CHECK: [[HANDLE:%.*]] = "tfl.var_handle"() <{container = "", shared_name = "last"}>
    %handle = "tfl.var_handle"() {shared_name = "last"} : () -> !handle
    // CHECK-NEXT: [[OLD:%.*]] = "tfl.read_variable"([[HANDLE]]) : ({{.*}}) -> [[STATE]]
    %old = "tfl.read_variable"(%handle) : (!handle) -> !state
    // CHECK-NEXT: "tfl.assign_variable"([[HANDLE]], %arg0)
    "tfl.assign_variable"(%handle, %x) : (!handle, !state) -> ()
    // CHECK-NEXT: return [[OLD]]
    return %old : !state
  }
}
