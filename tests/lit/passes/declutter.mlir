// RUN: qopt %s -declutter | filecheck %s

!a = tensor<2x3xf32>
!t = tensor<3x2xf32>

// CHECK-LABEL: @transposes_cancel
// CHECK-NOT: tfl.transpose
// CHECK: tfl.add{{.*}}%arg0, %arg1
// CHECK-NOT: tfl.transpose
// CHECK: return
func.func @transposes_cancel(%x: !a, %y: !a) -> !a {
  %swap = arith.constant dense<[1, 0]> : tensor<2xi32>
  %0 = "tfl.transpose"(%x, %swap) : (!a, tensor<2xi32>) -> !t
  %1 = "tfl.transpose"(%y, %swap) : (!a, tensor<2xi32>) -> !t
  %2 = tfl.add %0, %1 {fused_activation_function = "NONE"} : !t
  %3 = "tfl.transpose"(%2, %swap) : (!t, tensor<2xi32>) -> !a
  return %3 : !a
}

// CHECK-LABEL: @leaky_relu
// CHECK-NEXT: "tfl.leaky_relu"(%arg0) <{alpha = 2.500000e-01 : f32}>
// CHECK-NEXT: return
func.func @leaky_relu(%x: !a) -> !a {
  %half = arith.constant dense<0.125> : !a
  %0 = "tfl.abs"(%x) : (!a) -> !a
  %1 = tfl.sub %x, %0 {fused_activation_function = "NONE"} : !a
  %2 = tfl.mul %1, %half {fused_activation_function = "NONE"} : !a
  %3 = "tfl.relu"(%x) : (!a) -> !a
  %4 = tfl.add %3, %2 {fused_activation_function = "NONE"} : !a
  return %4 : !a
}

// CHECK-LABEL: @relu_after_a_reshape
// CHECK: tfl.add {{.*}}"RELU"
// CHECK-NOT: tfl.relu
// CHECK: return
func.func @relu_after_a_reshape(%x: !a, %y: !a) -> !t {
  %shape = arith.constant dense<[3, 2]> : tensor<2xi32>
  %0 = tfl.add %x, %y {fused_activation_function = "NONE"} : !a
  %1 = "tfl.reshape"(%0, %shape) : (!a, tensor<2xi32>) -> !t
  %2 = "tfl.relu"(%1) : (!t) -> !t
  return %2 : !t
}
