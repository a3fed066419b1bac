// RUN: qopt %s -quantize-state=bits=3 -quantize-variables | filecheck %s
// RUN: qopt %s -quantize-state="bits=3 rounding=stochastic" | filecheck %s --check-prefix=NOISE
// RUN: qopt %s -quantize-state="bits=3 rounding=error-feedback" | filecheck %s --check-prefix=FEEDBACK
// RUN: not qopt %s -quantize-state=bits=17 2>&1 | filecheck %s --check-prefix=WIDE
// RUN: not qopt %s -quantize-state=axis=0 2>&1 | filecheck %s --check-prefix=AXIS

!f = tensor<2xf32>
!h = tensor<*x!tf_type.resource>

// CHECK: "tfl.read_variable"{{.*}} -> [[STATE:tensor<2x!quant.uniform<i3:f32, 5.000000e-01>>]]
// CHECK: "tfl.assign_variable"{{.*}}, [[STATE]]) -> ()
// NOISE: "tfl.random_uniform"
// NOISE: %[[NOISY:.*]] = tfl.add %arg0,
// NOISE-NEXT: "tfl.quantize"(%[[NOISY]])
// FEEDBACK: %[[RESIDUAL:.*]] = "tfl.var_handle"{{.*}}"last/residual"
// FEEDBACK: "tfl.assign_variable"(%[[RESIDUAL]],
// WIDE: bits must be from 2 to 16, not 17
// AXIS: axis and state need data
func.func @main(%x: !f) -> !f {
  %h = "tfl.var_handle"() <{shared_name = "last"}> : () -> !h
  %read = "tfl.read_variable"(%h) : (!h) -> !f
  %last = "quantfork.stats"(%read) <{layerStats = dense<[-2.0, 1.5]> : !f}> : (!f) -> !f
  "tfl.assign_variable"(%h, %x) : (!h, !f) -> ()
  return %last : !f
}
