// RUN: qopt %s -condition-arithmetic | filecheck %s

!f = tensor<1x4xf32>

// CHECK-LABEL: @two_products
// CHECK: %[[NEW:.*]] = "tfl.tanh"
// CHECK: %[[RATE:.*]] = tfl.sub(%cst, %arg1)
// CHECK: %[[GAP:.*]] = tfl.sub %[[NEW]], %arg0
// CHECK: %[[STEP:.*]] = tfl.mul %[[RATE]], %[[GAP]]
// CHECK: tfl.add %arg0, %[[STEP]]
func.func @two_products(%h: !f, %z: !f, %x: !f) -> !f {
  %one = arith.constant dense<1.0> : tensor<f32>
  %n = "tfl.tanh"(%x) : (!f) -> !f
  %rate = tfl.sub(%one, %z) <{fused_activation_function = "NONE"}> : (tensor<f32>, !f) -> !f
  %kept = tfl.mul %z, %h {fused_activation_function = "NONE"} : !f
  %added = tfl.mul %n, %rate {fused_activation_function = "NONE"} : !f
  %next = tfl.add %added, %kept {fused_activation_function = "NONE"} : !f
  return %next : !f
}

// CHECK-LABEL: @from_the_candidate
// CHECK: %[[NEW:.*]] = "tfl.tanh"
// CHECK: %[[RATE:.*]] = tfl.sub(%{{.*}}, %arg1)
// CHECK: %[[GAP:.*]] = tfl.sub %[[NEW]], %arg0
// CHECK: %[[STEP:.*]] = tfl.mul %[[RATE]], %[[GAP]]
// CHECK: tfl.add %arg0, %[[STEP]]
func.func @from_the_candidate(%h: !f, %z: !f, %x: !f) -> !f {
  %n = "tfl.tanh"(%x) : (!f) -> !f
  %gap = tfl.sub %h, %n {fused_activation_function = "NONE"} : !f
  %kept = tfl.mul %z, %gap {fused_activation_function = "NONE"} : !f
  %next = tfl.add %n, %kept {fused_activation_function = "NONE"} : !f
  return %next : !f
}

// CHECK-LABEL: @other_difference
// CHECK: tfl.mul %arg1
func.func @other_difference(%h: !f, %z: !f, %x: !f) -> !f {
  %n = "tfl.tanh"(%x) : (!f) -> !f
  %gap = tfl.sub %n, %h {fused_activation_function = "NONE"} : !f
  %kept = tfl.mul %z, %gap {fused_activation_function = "NONE"} : !f
  %next = tfl.add %n, %kept {fused_activation_function = "NONE"} : !f
  return %next : !f
}

// CHECK-LABEL: @pools
// CHECK: "tfl.mean"(%arg0, {{.*}}keep_dims = true
// CHECK: "tfl.average_pool_2d"(%arg0) {{.*}}filter_height = 2
func.func @pools(%x: tensor<1x4x4x3xf32>) -> (tensor<1x1x1x3xf32>, tensor<1x2x2x3xf32>) {
  %whole = "tfl.average_pool_2d"(%x) <{filter_height = 4 : i32, filter_width = 4 : i32, padding = "VALID",
      stride_h = 1 : i32, stride_w = 1 : i32, fused_activation_function = "NONE"}>
      : (tensor<1x4x4x3xf32>) -> tensor<1x1x1x3xf32>
  %local = "tfl.average_pool_2d"(%x) <{filter_height = 2 : i32, filter_width = 2 : i32, padding = "VALID",
      stride_h = 2 : i32, stride_w = 2 : i32, fused_activation_function = "NONE"}>
      : (tensor<1x4x4x3xf32>) -> tensor<1x2x2x3xf32>
  return %whole, %local : tensor<1x1x1x3xf32>, tensor<1x2x2x3xf32>
}

// CHECK-LABEL: @taps
// CHECK: "tfl.depthwise_conv_2d"{{.*}} -> tensor<1x1x1x2xf32>
// CHECK: "tfl.transpose"(%arg0
// CHECK: "tfl.depthwise_conv_2d"{{.*}} -> tensor<1x1x1x3xf32>
// CHECK-NOT: tfl.sum
!window = tensor<1x3x2xf32>
func.func @taps(%x: !window) -> (tensor<1x2xf32>, tensor<1x3xf32>) {
  %taps = arith.constant dense<[[1.0, 2.0], [3.0, 4.0], [5.0, 6.0]]> : tensor<3x2xf32>
  %middle = arith.constant dense<1> : tensor<i32>
  %last = arith.constant dense<-1> : tensor<i32>
  %a = tfl.mul(%x, %taps) <{fused_activation_function = "NONE"}> : (!window, tensor<3x2xf32>) -> !window
  %down = "tfl.sum"(%a, %middle) <{keep_dims = false}> : (!window, tensor<i32>) -> tensor<1x2xf32>
  %b = tfl.mul(%taps, %x) <{fused_activation_function = "NONE"}> : (tensor<3x2xf32>, !window) -> !window
  %across = "tfl.sum"(%b, %last) <{keep_dims = false}> : (!window, tensor<i32>) -> tensor<1x3xf32>
  return %down, %across : tensor<1x2xf32>, tensor<1x3xf32>
}

// CHECK-LABEL: @over_a_root
// CHECK: %[[GAIN:.*]] = "tfl.rsqrt"(%arg1)
// CHECK: tfl.mul %arg0, %[[GAIN]]
func.func @over_a_root(%x: !f, %y: !f) -> !f {
  %root = "tfl.sqrt"(%y) : (!f) -> !f
  %quotient = tfl.div %x, %root {fused_activation_function = "NONE"} : !f
  return %quotient : !f
}

// A whole power may be of a negative number, which has no root.
// CHECK-LABEL: @over_a_cube
// CHECK: tfl.div
func.func @over_a_cube(%x: !f, %y: !f) -> !f {
  %three = arith.constant dense<3.0> : tensor<f32>
  %cube = tfl.pow(%y, %three) : (!f, tensor<f32>) -> !f
  %quotient = tfl.div %x, %cube {fused_activation_function = "NONE"} : !f
  return %quotient : !f
}
