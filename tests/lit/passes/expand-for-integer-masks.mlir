// RUN: qopt %s -expand-for-integer | filecheck %s

!f = tensor<2xf32>

// CHECK-LABEL: @subtracted
// CHECK: dense<[0.000000e+00, 5.120000e+02]>
func.func @subtracted(%x: !f) -> !f {
  %mask = arith.constant dense<[0.0, 1.0e9]> : !f
  %0 = tfl.sub %x, %mask {fused_activation_function = "NONE"} : !f
  %1 = "tfl.softmax"(%0) <{beta = 1.0 : f32}> : (!f) -> !f
  return %1 : !f
}

// A bias that is stored with the mask is added on its own.
// CHECK-LABEL: @with_bias
// CHECK: dense<[2.500000e-01, 0.000000e+00]>
// CHECK-NEXT: %[[BIASED:.*]] = tfl.add %arg0
// CHECK-NEXT: dense<[0.000000e+00, -5.120000e+02]>
// CHECK-NEXT: tfl.add %[[BIASED]]
func.func @with_bias(%x: !f) -> !f {
  %mask = arith.constant dense<[0.25, -1.0e9]> : !f
  %0 = tfl.add %x, %mask {fused_activation_function = "NONE"} : !f
  %1 = "tfl.softmax"(%0) <{beta = 1.0 : f32}> : (!f) -> !f
  return %1 : !f
}

// CHECK-LABEL: @times_flags
// CHECK: dense<-5.120000e+02>
func.func @times_flags(%x: !f, %flags: !f) -> !f {
  %huge = arith.constant dense<-1.0e9> : !f
  %mask = tfl.mul %flags, %huge {fused_activation_function = "NONE"} : !f
  %0 = tfl.add %x, %mask {fused_activation_function = "NONE"} : !f
  %1 = "tfl.softmax"(%0) <{beta = 1.0 : f32}> : (!f) -> !f
  return %1 : !f
}

// A factor on computed values is a gain.
// CHECK-LABEL: @times_logits
// CHECK: dense<-1.000000e+09>
func.func @times_logits(%x: !f) -> !f {
  %huge = arith.constant dense<-1.0e9> : !f
  %logits = "tfl.tanh"(%x) : (!f) -> !f
  %0 = tfl.mul %logits, %huge {fused_activation_function = "NONE"} : !f
  %1 = "tfl.softmax"(%0) <{beta = 1.0 : f32}> : (!f) -> !f
  return %1 : !f
}

// CHECK-LABEL: @selected
// CHECK: dense<-2.000000e+30>
func.func @selected(%x: !f, %keep: tensor<2xi1>) -> !f {
  %huge = arith.constant dense<-1.0e9> : !f
  %0 = "tfl.select_v2"(%keep, %x, %huge) : (tensor<2xi1>, !f, !f) -> !f
  %1 = "tfl.softmax"(%0) <{beta = 1.0 : f32}> : (!f) -> !f
  return %1 : !f
}

// At this temperature a smaller mask would let some through.
// CHECK-LABEL: @soft
// CHECK: dense<[0.000000e+00, -1.000000e+09]>
func.func @soft(%x: !f) -> !f {
  %mask = arith.constant dense<[0.0, -1.0e9]> : !f
  %0 = tfl.add %x, %mask {fused_activation_function = "NONE"} : !f
  %1 = "tfl.softmax"(%0) <{beta = 0.01 : f32}> : (!f) -> !f
  return %1 : !f
}
