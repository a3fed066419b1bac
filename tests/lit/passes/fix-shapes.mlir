// RUN: qopt %s -fix-shapes | filecheck %s

// CHECK: @main(%arg0: tensor<1x4xf32>) -> tensor<1x4xf32>
// CHECK-NOT: ?
func.func @main(%x: tensor<?x4xf32>) -> tensor<?x4xf32> {
  %y = "tfl.tanh"(%x) : (tensor<?x4xf32>) -> tensor<?x4xf32>
  return %y : tensor<?x4xf32>
}
