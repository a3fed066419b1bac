// RUN: qopt %s -simulate-quantization | filecheck %s
// RUN: qopt %s -simulate-quantization=rounding=false | filecheck %s --check-prefix=EXACT

!q = tensor<2x!quant.uniform<i3:f32, 0.5:1>>
!h = tensor<*x!tf_type.resource<!q>>

// CHECK-LABEL: @main(%arg0: tensor<2xf32>) -> tensor<2xf32>
// CHECK: "tfl.var_handle"{{.*}} -> tensor<*x!tf_type.resource<tensor<2xf32>>>
// CHECK: dense<[-1.000000e+00, 1.000000e+00]>
// CHECK: %[[SUM:.*]] = tfl.add
// CHECK: tfl.div(%[[SUM]],
// CHECK: dense<-2.500000e+00>
// CHECK-NEXT: "tfl.maximum"
// CHECK-NEXT: dense<1.000000e+00>
// CHECK-NEXT: %[[ROUNDED:.*]] = "tfl.minimum"
// CHECK-NEXT: "tfl.assign_variable"(%{{.*}}, %[[ROUNDED]])
// EXACT: %[[SUM:.*]] = tfl.add %arg0,
// EXACT-NEXT: "tfl.assign_variable"(%{{.*}}, %[[SUM]])
func.func @main(%x: !q) -> !q {
  %h = "tfl.var_handle"() <{shared_name = "last"}> : () -> !h
  %last = "tfl.read_variable"(%h) : (!h) -> !q
  %c = "tfl.pseudo_qconst"() <{qtype = !q, value = dense<[-1, 3]> : tensor<2xi3>}> : () -> !q
  %sum = tfl.add %x, %c {fused_activation_function = "NONE"} : !q
  "tfl.assign_variable"(%h, %sum) : (!h, !q) -> ()
  return %last : !q
}
