module {
  func.func @main(%arg0: tensor<4x3xf32>, %arg1: tensor<3xf32>, %arg2: tensor<3xui8>) -> tensor<4x3xf32> {
    %0 = qdq.quantize %arg0, %arg1, %arg2 {axis = -1 : i64, rounding = "nearest_up"} : (tensor<4x3xf32>, tensor<3xf32>, tensor<3xui8>) -> tensor<4x3xui8>
    %1 = qdq.dequantize %0, %arg1, %arg2 {axis = -1 : i64} : (tensor<4x3xui8>, tensor<3xf32>, tensor<3xui8>) -> tensor<4x3xf32>
    return %1 : tensor<4x3xf32>
  }
}
