// RUN: qopt %s -quantize-variables=explain -verify-diagnostics | filecheck %s
// RUN: qopt %s -pass-pipeline=tfl-quantize-variables | filecheck %s --check-prefix=LITERT
// RUN: qopt %s -quantize-variables -o %t && qopt %t -quantize-variables | diff %t -

!f = tensor<4xf32>
!q = tensor<4x!quant.uniform<i8:f32, 0.5:-3>>
!r = tensor<4x!quant.uniform<i8:f32, 0.25>>
!long = tensor<4x!quant.uniform<i16:f32, 0.01>>
!unsigned = tensor<4x!quant.uniform<u8:f32, 0.5:9>>
!wide = tensor<8xf32>
!channels = tensor<2x!quant.uniform<i8:f32:0, {0.5, 0.25}>>
!h = tensor<*x!tf_type.resource>

// A read decides before an assign, which is then requantized.
// CHECK-LABEL: @read_decides
// CHECK-NEXT: %[[H:.*]] = "tfl.var_handle"{{.*}}resource<[[Q:tensor<4x!quant.uniform<i8:f32, 5.000000e-01:-3>>]]>>
// CHECK-NEXT: "tfl.read_variable"(%[[H]]) {{.*}} -> [[Q]]
// CHECK: %[[NEW:.*]] = "tfl.quantize"(%arg0) <{qtype = [[Q]]}>
// CHECK-NEXT: "tfl.assign_variable"(%[[H]], %[[NEW]])
func.func @read_decides(%x: !r) -> !q {
  // expected-remark @+1 {{'a' is !quant.uniform<i8:f32, 5.000000e-01:-3>: its accesses differ in type, and a read is quantized to that}}
  %h = "tfl.var_handle"() <{shared_name = "a"}> : () -> !h
  %old = "tfl.read_variable"(%h) : (!h) -> !f
  %y = "tfl.quantize"(%old) <{qtype = !q}> : (!f) -> !q
  %new = "tfl.dequantize"(%x) : (!r) -> !f
  "tfl.assign_variable"(%h, %new) : (!h, !f) -> ()
  return %y : !q
}

// CHECK-LABEL: @initialiser
// CHECK: %[[START:.*]] = "tfl.quantize"(%cst) <{qtype = [[Q]]}>
// CHECK-NEXT: "tfl.assign_variable"(%{{.*}}, %[[START]])
func.func private @initialiser() {
  %h = "tfl.var_handle"() <{shared_name = "a"}> : () -> !h
  %ones = arith.constant dense<1.0> : !f
  "tfl.assign_variable"(%h, %ones) : (!h, !f) -> ()
  return
}

// The container is part of the name, and a dequantize with another user stays.
// CHECK-LABEL: @other_container
// CHECK-NEXT: "tfl.var_handle"{{.*}}resource<[[R:tensor<4x!quant.uniform<i8:f32, 2.500000e-01>>]]>>
// CHECK-NEXT: %[[REAL:.*]] = "tfl.dequantize"(%arg0)
// CHECK-NEXT: "tfl.assign_variable"(%{{.*}}, %arg0)
// CHECK-NEXT: return %[[REAL]]
func.func @other_container(%x: !r) -> !f {
  // expected-remark @+1 {{'box/a' is !quant.uniform<i8:f32, 2.500000e-01>: an assigned value is dequantized}}
  %h = "tfl.var_handle"() <{container = "box", shared_name = "a"}> : () -> !h
  %real = "tfl.dequantize"(%x) : (!r) -> !f
  "tfl.assign_variable"(%h, %real) : (!h, !f) -> ()
  return %real : !f
}

// Variables that meet in one argument share a type, and each access keeps its shape.
// CHECK-LABEL: @two_callers
// CHECK-COUNT-2: "tfl.var_handle"{{.*}}resource<tensor<*x!quant.uniform<i8:f32, 2.500000e-01>>>>
func.func @two_callers(%x: !r, %wide: !wide) {
  // expected-remark @+1 {{'b, c' is !quant.uniform<i8:f32, 2.500000e-01>: it is already read or assigned as that}}
  %b = "tfl.var_handle"() <{shared_name = "b"}> : () -> !h
  %c = "tfl.var_handle"() <{shared_name = "c"}> : () -> !h
  "tfl.assign_variable"(%b, %x) : (!h, !r) -> ()
  %same = call @store(%b, %wide) : (!h, !wide) -> !h
  %again = call @store(%c, %wide) : (!h, !wide) -> !h
  return
}
// CHECK: func.func private @store(%arg0: [[HANDLE:.*quant.*]], %arg1: tensor<8xf32>) -> [[HANDLE]]
// CHECK-NEXT: "tfl.quantize"(%arg1) {{.*}} -> tensor<8x!quant.uniform<i8:f32, 2.500000e-01>>
func.func private @store(%h: !h, %x: !wide) -> !h {
  "tfl.assign_variable"(%h, %x) : (!h, !wide) -> ()
  return %h : !h
}

// CHECK-LABEL: @through_loop_and_branch
// CHECK: "tfl.read_variable"{{.*}} -> [[R]]
func.func @through_loop_and_branch(%x: !r, %go: tensor<i1>) -> !f {
  // expected-remark @+1 {{'d' is !quant.uniform<i8:f32, 2.500000e-01>}}
  %h = "tfl.var_handle"() <{shared_name = "d"}> : () -> !h
  %looped = "tfl.while"(%h) ({
  ^bb0(%inner: !h):
    "tfl.yield"(%go) : (tensor<i1>) -> ()
  }, {
  ^bb0(%inner: !h):
    %real = "tfl.dequantize"(%x) : (!r) -> !f
    "tfl.assign_variable"(%inner, %real) : (!h, !f) -> ()
    "tfl.yield"(%inner) : (!h) -> ()
  }) : (!h) -> !h
  %chosen = "tfl.if"(%go) ({
    "tfl.yield"(%looped) : (!h) -> ()
  }, {
    "tfl.yield"(%h) : (!h) -> ()
  }) : (tensor<i1>) -> !h
  %value = "tfl.read_variable"(%chosen) : (!h) -> !f
  return %value : !f
}

// CHECK-LABEL: @delay_line
// CHECK: %[[OLD:.*]] = "tfl.read_variable"{{.*}} -> [[R]]
// CHECK-NEXT: "tfl.assign_variable"(%{{.*}}, %[[OLD]])
func.func @delay_line(%x: !r) {
  // expected-remark @+1 {{'older' is !quant.uniform<i8:f32, 2.500000e-01>: it is copied to or from 'newer'}}
  %older = "tfl.var_handle"() <{shared_name = "older"}> : () -> !h
  // expected-remark @+1 {{'newer' is !quant.uniform}}
  %newer = "tfl.var_handle"() <{shared_name = "newer"}> : () -> !h
  %old = "tfl.read_variable"(%newer) : (!h) -> !f
  "tfl.assign_variable"(%older, %old) : (!h, !f) -> ()
  "tfl.assign_variable"(%newer, %x) : (!h, !r) -> ()
  return
}

// The narrow read does not decide, as it does in LiteRT.
// CHECK-LABEL: @widest_read
// CHECK-NEXT: resource<[[Q]]>
// LITERT-LABEL: @widest_read
// LITERT-NEXT: resource<tensor<4x!quant.uniform<i8:f32, 2.500000e-01>>>
func.func @widest_read(%x: !f) -> (!q, !r) {
  // expected-remark @+1 {{its accesses differ in type, and that covers them all}}
  %h = "tfl.var_handle"() <{shared_name = "two_reads"}> : () -> !h
  %0 = "tfl.read_variable"(%h) : (!h) -> !f
  %wide = "tfl.quantize"(%0) <{qtype = !q}> : (!f) -> !q
  %1 = "tfl.read_variable"(%h) : (!h) -> !f
  %narrow = "tfl.quantize"(%1) <{qtype = !r}> : (!f) -> !r
  "tfl.assign_variable"(%h, %x) : (!h, !f) -> ()
  return %wide, %narrow : !q, !r
}

// A float read of a float value could need any range, unless that value is at hand.
// CHECK-LABEL: @float_reads
// CHECK-NEXT: "tfl.var_handle"{{.*}}resource>
// CHECK: "tfl.var_handle"{{.*}}resource<[[Q]]>
// CHECK: return %{{.*}}, %arg0 :
func.func @float_reads(%x: !f) -> (!q, !f, !q, !f) {
  // expected-remark @+1 {{'before' is left alone: its accesses differ in type, and no integer type covers them all}}
  %before = "tfl.var_handle"() <{shared_name = "before"}> : () -> !h
  %0 = "tfl.read_variable"(%before) : (!h) -> !f
  %1 = "tfl.quantize"(%0) <{qtype = !q}> : (!f) -> !q
  "tfl.assign_variable"(%before, %x) : (!h, !f) -> ()
  // expected-remark @+1 {{'after' is !quant.uniform}}
  %after = "tfl.var_handle"() <{shared_name = "after"}> : () -> !h
  %2 = "tfl.read_variable"(%after) : (!h) -> !f
  %3 = "tfl.quantize"(%2) <{qtype = !q}> : (!f) -> !q
  "tfl.assign_variable"(%after, %x) : (!h, !f) -> ()
  %4 = "tfl.read_variable"(%after) : (!h) -> !f
  return %1, %0, %3, %4 : !q, !f, !q, !f
}

// No kernel requantizes int16 to uint8.
// CHECK-LABEL: @through_float
// CHECK: %[[REAL:.*]] = "tfl.dequantize"(%arg0)
// CHECK-NEXT: "tfl.quantize"(%[[REAL]])
// LITERT-LABEL: @through_float
// LITERT: "tfl.quantize"(%arg0)
func.func @through_float(%x: !long) -> !unsigned {
  // expected-remark @+1 {{a read is quantized to that}}
  %h = "tfl.var_handle"() <{shared_name = "bytes"}> : () -> !h
  %old = "tfl.read_variable"(%h) : (!h) -> !f
  %y = "tfl.quantize"(%old) <{qtype = !unsigned}> : (!f) -> !unsigned
  %new = "tfl.dequantize"(%x) : (!long) -> !f
  "tfl.assign_variable"(%h, %new) : (!h, !f) -> ()
  return %y : !unsigned
}

// A nested module has variables of its own.
// CHECK-LABEL: module @nested
// CHECK: resource<[[R]]>
module @nested {
  func.func @main(%x: !r) {
    // expected-remark @+1 {{'a' is !quant.uniform<i8:f32, 2.500000e-01>}}
    %h = "tfl.var_handle"() <{shared_name = "a"}> : () -> !h
    "tfl.assign_variable"(%h, %x) : (!h, !r) -> ()
    return
  }
}

// CHECK-LABEL: @left_alone
// CHECK-NOT: resource<
func.func @left_alone(%x: !r, %real: !f, %count: tensor<i32>, %two: !channels) {
  // expected-remark @+1 {{'idle' is left alone: it is never read or assigned}}
  %idle = "tfl.var_handle"() <{shared_name = "idle"}> : () -> !h
  // expected-remark @+1 {{no read is quantized and no assigned value is dequantized}}
  %float = "tfl.var_handle"() <{shared_name = "float"}> : () -> !h
  "tfl.assign_variable"(%float, %real) : (!h, !f) -> ()
  // expected-remark @+1 {{it holds i32}}
  %counter = "tfl.var_handle"() <{shared_name = "counter"}> : () -> !h
  "tfl.assign_variable"(%counter, %count) : (!h, tensor<i32>) -> ()
  // expected-remark @+1 {{tf.Peek takes or gives its handle}}
  %lent = "tfl.var_handle"() <{shared_name = "lent"}> : () -> !h
  "tfl.assign_variable"(%lent, %x) : (!h, !r) -> ()
  "tf.Peek"(%lent) : (!h) -> ()
  // expected-remark @+1 {{scales along axis 0 do not fit all of its shapes}}
  %grows = "tfl.var_handle"() <{shared_name = "grows"}> : () -> !h
  "tfl.assign_variable"(%grows, %two) : (!h, !channels) -> ()
  "tfl.assign_variable"(%grows, %real) : (!h, !f) -> ()
  return
}
