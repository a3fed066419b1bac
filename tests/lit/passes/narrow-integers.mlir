// RUN: qopt %s -split-input-file -verify-diagnostics -narrow-integers | filecheck %s

// CHECK: @main(%arg0: tensor<2xi32>, %arg1: tensor<1xi64>) -> tensor<2xi32>
// CHECK-NOT: tfl.cast
// CHECK: dense<7> : tensor<2xi32>
func.func @main(%x: tensor<2xi64>, %unread: tensor<1xi64>) -> tensor<2xi32> {
  %0 = arith.constant dense<7> : tensor<2xi64>
  %1 = tfl.add %x, %0 {fused_activation_function = "NONE"} : tensor<2xi64>
  %2 = "tfl.cast"(%1) : (tensor<2xi64>) -> tensor<2xi32>
  return %2 : tensor<2xi32>
}

// -----

func.func @main(%x: tensor<2xi64>) -> tensor<2xi64> {
  // expected-error @+1 {{this constant needs int64}}
  %0 = arith.constant dense<4294967296> : tensor<2xi64>
  %1 = tfl.add %x, %0 {fused_activation_function = "NONE"} : tensor<2xi64>
  return %1 : tensor<2xi64>
}
