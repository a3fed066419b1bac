// RUN: qopt %s -state-as-variables=pairs=h=next | filecheck %s
// RUN: not qopt %s -state-as-variables=pairs=h=y 2>&1 | filecheck %s --check-prefix=TYPES
// RUN: not qopt %s -state-as-variables=pairs=g=next 2>&1 | filecheck %s --check-prefix=NAME
// RUN: not qopt %s -state-as-variables=pairs=h 2>&1 | filecheck %s --check-prefix=FORM

// TYPES: state 'h=y' comes in as {{.*}}; give both ends one type
// NAME: there is no input 'g'
// FORM: needs the form IN=OUT

!q = tensor<2x!quant.uniform<i8:f32, 0.5:-3>>
!f = tensor<2xf32>

// CHECK: @main(%arg0: {{.*}}) -> tensor<2xf32> {{.*}}inputs = "x", outputs = "y"
// CHECK-NEXT: "tfl.call_once"
// CHECK-NEXT: shared_name = "h"
// CHECK-NEXT: %[[OLD:.*]] = "tfl.read_variable"
// CHECK-NEXT: %[[NEW:.*]] = "tfl.maximum"(%arg0, %[[OLD]])
// CHECK: "tfl.assign_variable"(%{{.*}}, %[[NEW]])
// CHECK: @initialize
// CHECK-NEXT: dense<-3>
func.func @main(%h: !q, %x: !q) -> (!q, !f) attributes {tf.entry_function = {inputs = "h,x", outputs = "next,y"}} {
  %next = "tfl.maximum"(%x, %h) : (!q, !q) -> !q
  %y = "tfl.dequantize"(%next) : (!q) -> !f
  return %next, %y : !q, !f
}
