// RUN: qopt %s -expand-for-integer=widths=16 | filecheck %s
// RUN: qopt %s -expand-for-integer=widths=8,16 | filecheck %s --check-prefix=EITHER

// CHECK-LABEL: @squared_difference(
// CHECK: %[[D:.*]] = tfl.sub %arg0, %arg1
// CHECK: tfl.mul %[[D]], %[[D]]
func.func @squared_difference(%x: tensor<2xf32>, %y: tensor<2xf32>) -> tensor<2xf32> {
  %0 = "tfl.squared_difference"(%x, %y) : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
  return %0 : tensor<2xf32>
}

// CHECK-LABEL: @neg(
// CHECK: dense<-1.000000e+00>
// CHECK: tfl.mul(%arg0,
func.func @neg(%x: tensor<2xf32>) -> tensor<2xf32> {
  %0 = "tfl.neg"(%x) : (tensor<2xf32>) -> tensor<2xf32>
  return %0 : tensor<2xf32>
}

// CHECK-LABEL: @zeros_like(
// CHECK: dense<0.000000e+00>
// CHECK: tfl.mul(%arg0,
func.func @zeros_like(%x: tensor<2xf32>) -> tensor<2xf32> {
  %0 = "tfl.zeros_like"(%x) : (tensor<2xf32>) -> tensor<2xf32>
  return %0 : tensor<2xf32>
}

// CHECK-LABEL: @add_n(
// CHECK: %[[SUM:.*]] = tfl.add %arg0, %arg1
// CHECK: tfl.add %[[SUM]], %arg2
func.func @add_n(%x: tensor<2xf32>, %y: tensor<2xf32>, %z: tensor<2xf32>) -> tensor<2xf32> {
  %0 = "tfl.add_n"(%x, %y, %z) : (tensor<2xf32>, tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
  return %0 : tensor<2xf32>
}

// CHECK-LABEL: @relu_n1_to_1(
// CHECK: dense<-1.000000e+00>
// CHECK: "tfl.maximum"(%arg0
// CHECK: dense<1.000000e+00>
// CHECK: "tfl.minimum"
func.func @relu_n1_to_1(%x: tensor<2xf32>) -> tensor<2xf32> {
  %0 = "tfl.relu_n1_to_1"(%x) : (tensor<2xf32>) -> tensor<2xf32>
  return %0 : tensor<2xf32>
}

// CHECK-LABEL: @relu_0_to_1(
// CHECK: dense<0.000000e+00>
// CHECK: "tfl.maximum"(%arg0
// CHECK: dense<1.000000e+00>
// CHECK: "tfl.minimum"
func.func @relu_0_to_1(%x: tensor<2xf32>) -> tensor<2xf32> {
  %0 = "tfl.relu_0_to_1"(%x) : (tensor<2xf32>) -> tensor<2xf32>
  return %0 : tensor<2xf32>
}

// CHECK-LABEL: @div_by_constant(
// CHECK: dense<[5.000000e-01, 2.500000e-01]>
// CHECK: tfl.mul %arg0
func.func @div_by_constant(%x: tensor<2xf32>) -> tensor<2xf32> {
  %c1 = arith.constant dense<[2.0, 4.0]> : tensor<2xf32>
  %0 = "tfl.div"(%x, %c1) <{fused_activation_function = "NONE"}> : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
  return %0 : tensor<2xf32>
}

// There is no reciprocal to multiply by.
// CHECK-LABEL: @div_by_zero(
// CHECK: tfl.div %arg0
func.func @div_by_zero(%x: tensor<2xf32>) -> tensor<2xf32> {
  %c1 = arith.constant dense<[2.0, 0.0]> : tensor<2xf32>
  %0 = "tfl.div"(%x, %c1) <{fused_activation_function = "NONE"}> : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
  return %0 : tensor<2xf32>
}

// CHECK-LABEL: @pow_2(
// CHECK: tfl.mul %arg0, %arg0
func.func @pow_2(%x: tensor<2xf32>) -> tensor<2xf32> {
  %c1 = arith.constant dense<2.0> : tensor<f32>
  %0 = "tfl.pow"(%x, %c1) : (tensor<2xf32>, tensor<f32>) -> tensor<2xf32>
  return %0 : tensor<2xf32>
}

// Other powers are left for a table.
// CHECK-LABEL: @pow_3(
// CHECK: tfl.pow
func.func @pow_3(%x: tensor<2xf32>) -> tensor<2xf32> {
  %c1 = arith.constant dense<3.0> : tensor<f32>
  %0 = "tfl.pow"(%x, %c1) : (tensor<2xf32>, tensor<f32>) -> tensor<2xf32>
  return %0 : tensor<2xf32>
}

// CHECK-LABEL: @prelu(
// CHECK: %[[UP:.*]] = "tfl.maximum"(%arg0
// CHECK: %[[DOWN:.*]] = "tfl.minimum"(%arg0
// CHECK: %[[LEAK:.*]] = tfl.mul %[[DOWN]], %arg1
// CHECK: tfl.add %[[UP]], %[[LEAK]]
func.func @prelu(%x: tensor<2xf32>, %y: tensor<2xf32>) -> tensor<2xf32> {
  %0 = "tfl.prelu"(%x, %y) : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
  return %0 : tensor<2xf32>
}

// CHECK-LABEL: @select_rows(
// CHECK: %[[ROWS:.*]] = "tfl.reshape"(%arg0{{.*}}x1xi1>
// CHECK: "tfl.select_v2"(%[[ROWS]], %arg1, %arg2)
func.func @select_rows(%x: tensor<2xi1>, %y: tensor<2x3xf32>, %z: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %0 = "tfl.select"(%x, %y, %z) : (tensor<2xi1>, tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<2x3xf32>
  return %0 : tensor<2x3xf32>
}

// CHECK-LABEL: @cast_from_flags(
// CHECK: dense<1.000000e+00>
// CHECK: dense<0.000000e+00>
// CHECK: "tfl.select_v2"(%arg0
func.func @cast_from_flags(%x: tensor<2xi1>) -> tensor<2xf32> {
  %0 = "tfl.cast"(%x) : (tensor<2xi1>) -> tensor<2xf32>
  return %0 : tensor<2xf32>
}

// CHECK-LABEL: @cast_to_flags(
// CHECK: dense<0.000000e+00>
// CHECK: tfl.not_equal(%arg0
func.func @cast_to_flags(%x: tensor<2xf32>) -> tensor<2xi1> {
  %0 = "tfl.cast"(%x) : (tensor<2xf32>) -> tensor<2xi1>
  return %0 : tensor<2xi1>
}

// CHECK-LABEL: @one_hot(
// CHECK: dense<[0, 1, 2]>
// CHECK: %[[HOT:.*]] = "tfl.equal"
// CHECK: "tfl.select_v2"(%[[HOT]], %arg1, %arg2)
func.func @one_hot(%x: tensor<2xi32>, %y: tensor<f32>, %z: tensor<f32>) -> tensor<2x3xf32> {
  %c1 = arith.constant dense<3> : tensor<i32>
  %0 = "tfl.one_hot"(%x, %c1, %y, %z) <{axis = -1 : i32}>
    : (tensor<2xi32>, tensor<i32>, tensor<f32>, tensor<f32>) -> tensor<2x3xf32>
  return %0 : tensor<2x3xf32>
}

// CHECK-LABEL: @l2_pool(
// CHECK: tfl.mul %arg0, %arg0
// CHECK: "tfl.average_pool_2d"
// CHECK: "tfl.sqrt"
func.func @l2_pool(%x: tensor<1x2x2x1xf32>) -> tensor<1x1x1x1xf32> {
  %0 = "tfl.l2_pool_2d"(%x) <{filter_height = 2 : i32, filter_width = 2 : i32, fused_activation_function = "NONE",
    padding = "VALID", stride_h = 1 : i32, stride_w = 1 : i32}>
    : (tensor<1x2x2x1xf32>) -> tensor<1x1x1x1xf32>
  return %0 : tensor<1x1x1x1xf32>
}

// CHECK-LABEL: @reduce_max(
// CHECK: "tfl.max_pool_2d"{{.*}}filter_width = 3{{.*}} -> tensor<1x2x1x1xf32>
func.func @reduce_max(%x: tensor<2x3xf32>) -> tensor<2xf32> {
  %c1 = arith.constant dense<1> : tensor<1xi32>
  %0 = "tfl.reduce_max"(%x, %c1) <{keep_dims = false}> : (tensor<2x3xf32>, tensor<1xi32>) -> tensor<2xf32>
  return %0 : tensor<2xf32>
}

// CHECK-LABEL: @cumsum(
// CHECK: dense<{{..}}0.000000e+00, 0.000000e+00], [1.000000e+00, 0.000000e+00]]>
// CHECK: "tfl.fully_connected"(%arg0
func.func @cumsum(%x: tensor<1x2xf32>) -> tensor<1x2xf32> {
  %c1 = arith.constant dense<1> : tensor<i32>
  %0 = "tfl.cumsum"(%x, %c1) <{exclusive = true, reverse = false}> : (tensor<1x2xf32>, tensor<i32>) -> tensor<1x2xf32>
  return %0 : tensor<1x2xf32>
}

// CHECK-LABEL: @gather_constant(
// CHECK: "tfl.slice"{{.*}} -> tensor<2xf32>
// CHECK: "tfl.slice"{{.*}} -> tensor<1xf32>
// CHECK: "tfl.concatenation"
func.func @gather_constant(%x: tensor<4xf32>) -> tensor<3xf32> {
  %c1 = arith.constant dense<[2, 3, 0]> : tensor<3xi32>
  %0 = "tfl.gather"(%x, %c1) <{axis = 0 : i32, batch_dims = 0 : i32}> : (tensor<4xf32>, tensor<3xi32>) -> tensor<3xf32>
  return %0 : tensor<3xf32>
}

// CHECK-LABEL: @gather_one(
// CHECK: dense<[1, 0]>
// CHECK: %[[BEGIN:.*]] = tfl.mul
// CHECK: "tfl.slice"(%arg0, %[[BEGIN]]
func.func @gather_one(%x: tensor<4x2xf32>, %y: tensor<1xi32>) -> tensor<1x2xf32> {
  %0 = "tfl.gather"(%x, %y) <{axis = 0 : i32, batch_dims = 0 : i32}>
    : (tensor<4x2xf32>, tensor<1xi32>) -> tensor<1x2xf32>
  return %0 : tensor<1x2xf32>
}

// CHECK-LABEL: @fill(
// CHECK: "tfl.broadcast_to"(%arg0
func.func @fill(%x: tensor<f32>) -> tensor<3xf32> {
  %c0 = arith.constant dense<3> : tensor<1xi32>
  %0 = "tfl.fill"(%c0, %x) : (tensor<1xi32>, tensor<f32>) -> tensor<3xf32>
  return %0 : tensor<3xf32>
}

// CHECK-LABEL: @space_to_depth(
// CHECK: "tfl.transpose"{{.*}} -> tensor<1x2x2x2xf32>
// CHECK: "tfl.reshape"
func.func @space_to_depth(%x: tensor<1x2x4x1xf32>) -> tensor<1x1x2x4xf32> {
  %0 = "tfl.space_to_depth"(%x) <{block_size = 2 : i32}> : (tensor<1x2x4x1xf32>) -> tensor<1x1x2x4xf32>
  return %0 : tensor<1x1x2x4xf32>
}

// CHECK-LABEL: @depth_to_space(
// CHECK: "tfl.transpose"{{.*}} -> tensor<1x2x3x2xf32>
// CHECK: "tfl.reshape"
func.func @depth_to_space(%x: tensor<1x1x3x4xf32>) -> tensor<1x2x6x1xf32> {
  %0 = "tfl.depth_to_space"(%x) <{block_size = 2 : i32}> : (tensor<1x1x3x4xf32>) -> tensor<1x2x6x1xf32>
  return %0 : tensor<1x2x6x1xf32>
}

// From here on the rules are costly, and so not used while one of the widths has a kernel.
// CHECK-LABEL: @l2_normalization(
// EITHER: "tfl.l2_normalization"
// CHECK: tfl.mul %arg0, %arg0
// CHECK: "tfl.sum"
// CHECK: "tfl.maximum"
// CHECK: %[[GAIN:.*]] = "tfl.rsqrt"
// CHECK: tfl.mul(%arg0, %[[GAIN]])
func.func @l2_normalization(%x: tensor<1x2xf32>) -> tensor<1x2xf32> {
  %0 = "tfl.l2_normalization"(%x) <{fused_activation_function = "NONE"}> : (tensor<1x2xf32>) -> tensor<1x2xf32>
  return %0 : tensor<1x2xf32>
}

// CHECK-LABEL: @log_softmax(
// CHECK: "tfl.max_pool_2d"
// CHECK: %[[BELOW:.*]] = tfl.sub(%arg0
// CHECK: "tfl.exp"(%[[BELOW]])
// CHECK: "tfl.sum"
// CHECK: %[[LOG:.*]] = "tfl.log"
// CHECK: tfl.sub(%[[BELOW]], %[[LOG]])
func.func @log_softmax(%x: tensor<1x2xf32>) -> tensor<1x2xf32> {
  %0 = "tfl.log_softmax"(%x) : (tensor<1x2xf32>) -> tensor<1x2xf32>
  return %0 : tensor<1x2xf32>
}

// CHECK-LABEL: @reduce_min(
// CHECK: dense<-1.000000e+00>
// CHECK: tfl.mul(%arg0
// CHECK: "tfl.max_pool_2d"
// CHECK: tfl.mul
func.func @reduce_min(%x: tensor<2x3xf32>) -> tensor<2xf32> {
  %c1 = arith.constant dense<1> : tensor<1xi32>
  %0 = "tfl.reduce_min"(%x, %c1) <{keep_dims = false}> : (tensor<2x3xf32>, tensor<1xi32>) -> tensor<2xf32>
  return %0 : tensor<2xf32>
}

// CHECK-LABEL: @reduce_prod(
// CHECK: %[[A:.*]] = "tfl.slice"
// CHECK: %[[B:.*]] = "tfl.slice"
// CHECK: tfl.mul %[[A]], %[[B]]
func.func @reduce_prod(%x: tensor<2xf32>) -> tensor<1xf32> {
  %c1 = arith.constant dense<0> : tensor<1xi32>
  %0 = "tfl.reduce_prod"(%x, %c1) <{keep_dims = true}> : (tensor<2xf32>, tensor<1xi32>) -> tensor<1xf32>
  return %0 : tensor<1xf32>
}

// CHECK-LABEL: @embedding_lookup(
// CHECK: "tfl.gather"(%arg1, %arg0)
func.func @embedding_lookup(%x: tensor<3xi32>, %y: tensor<4x2xf32>) -> tensor<3x2xf32> {
  %0 = "tfl.embedding_lookup"(%x, %y) : (tensor<3xi32>, tensor<4x2xf32>) -> tensor<3x2xf32>
  return %0 : tensor<3x2xf32>
}

// CHECK-LABEL: @mirror_pad(
// CHECK: "tfl.slice"{{.*}} -> tensor<1xf32>
// CHECK: "tfl.slice"{{.*}} -> tensor<3xf32>
// CHECK: "tfl.concatenation"
func.func @mirror_pad(%x: tensor<3xf32>) -> tensor<4xf32> {
  %c1 = arith.constant dense<[[1, 0]]> : tensor<1x2xi32>
  %0 = "tfl.mirror_pad"(%x, %c1) <{mode = #tfl<mirror_pad_attr REFLECT>}>
    : (tensor<3xf32>, tensor<1x2xi32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}
