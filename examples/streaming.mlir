// A streaming filter with one variable. Each call appends a frame of two features to the last two frames,
// saves the newest two for the next call, and gives a weighted sum of all three.
// Calibration has recorded each tensor's range in a quantfork.stats.

!frame = tensor<1x2xf32>
!history = tensor<1x4xf32>
!window = tensor<1x6xf32>
!score = tensor<1x1xf32>
!handle = tensor<*x!tf_type.resource>
#signal = dense<[-4.0, 3.96875]> : tensor<2xf32>

func.func @main(%input: !frame) -> !score {
  %frame = "quantfork.stats"(%input) <{layerStats = #signal}> : (!frame) -> !frame

  %state = "tfl.var_handle"() <{shared_name = "history"}> : () -> !handle
  %read = "tfl.read_variable"(%state) : (!handle) -> !history
  %history = "quantfork.stats"(%read) <{layerStats = #signal}> : (!history) -> !history
  %joined = "tfl.concatenation"(%history, %frame) <{axis = 1 : i32, fused_activation_function = "NONE"}>
      : (!history, !frame) -> !window
  %window = "quantfork.stats"(%joined) <{layerStats = #signal}> : (!window) -> !window

  %begin = arith.constant dense<[0, 2]> : tensor<2xi32>
  %size = arith.constant dense<[1, 4]> : tensor<2xi32>
  %newest = "tfl.slice"(%window, %begin, %size) : (!window, tensor<2xi32>, tensor<2xi32>) -> !history
  "tfl.assign_variable"(%state, %newest) : (!handle, !history) -> ()

  %weights = arith.constant dense<[[0.125, -0.125, 0.25, -0.25, 0.5, -0.5]]> : tensor<1x6xf32>
  %bias = arith.constant dense<0.25> : tensor<1xf32>
  %sum = "tfl.fully_connected"(%window, %weights, %bias)
      <{fused_activation_function = "NONE", keep_num_dims = false, weights_format = "DEFAULT"}>
      : (!window, tensor<1x6xf32>, tensor<1xf32>) -> !score
  %score = "quantfork.stats"(%sum) <{layerStats = dense<[-8.0, 7.9375]> : tensor<2xf32>}> : (!score) -> !score
  return %score : !score
}
