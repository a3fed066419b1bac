// RUN: qopt %s -plan-ports | filecheck %s
// RUN: qopt %s -integer-pipeline | filecheck %s --check-prefix=WHOLE

// CHECK: {qopt.port = "int8:0.5:-128"}) -> (tensor<4xf32> {qopt.port = "uint8:0.00390625:0"})
// CHECK-NEXT: layerStats = dense<[0.000000e+00, 1.275000e+02]>

// WHOLE: @main(%arg0: tensor<4x!quant.uniform<i8:f32, 5.000000e-01:-128>>) -> tensor<4x!quant.uniform<u8:f32, 3.906250e-03>>
// WHOLE-NEXT: "tfl.logistic"(%arg0)
func.func @main(%x: tensor<4xf32> {qopt.port = "int8:0.5:-128"}) -> (tensor<4xf32> {qopt.port = "uint8"}) {
  %0 = "quantfork.stats"(%x) {layerStats = dense<[0.0, 9.0]> : tensor<2xf32>} : (tensor<4xf32>) -> tensor<4xf32>
  %1 = "tfl.logistic"(%0) : (tensor<4xf32>) -> tensor<4xf32>
  %2 = "quantfork.stats"(%1) {layerStats = dense<[0.0, 0.9]> : tensor<2xf32>} : (tensor<4xf32>) -> tensor<4xf32>
  return %2 : tensor<4xf32>
}
