// RUN: qopt %s -split-input-file -verify-diagnostics

func.func @f(%x: tensor<4x3xf32>) {
  // expected-error @+1 {{needs layerStats of two floats}}
  %0 = "quantfork.stats"(%x) {} : (tensor<4x3xf32>) -> tensor<4x3xf32>
  return
}

// -----

func.func @f(%x: tensor<4x3xf32>) {
  // expected-error @+1 {{needs layerStats of two floats}}
  %0 = "quantfork.stats"(%x) {layerStats = dense<0.0> : tensor<3xf32>} : (tensor<4x3xf32>) -> tensor<4x3xf32>
  return
}

// -----

func.func @f(%x: tensor<4x3xf32>) {
  // expected-error @+1 {{needs layerStats of two floats}}
  %0 = "quantfork.stats"(%x) {layerStats = dense<0> : tensor<2xi32>} : (tensor<4x3xf32>) -> tensor<4x3xf32>
  return
}

// -----

func.func @f(%x: tensor<4x3xf32>) {
  // expected-error @+1 {{must give the type that it takes}}
  %0 = "quantfork.stats"(%x) {layerStats = dense<[0.0, 1.0]> : tensor<2xf32>} : (tensor<4x3xf32>) -> tensor<12xf32>
  return
}

// -----

func.func @f(%x: f32) {
  // expected-error @+1 {{takes a tensor, not f32}}
  %0 = "quantfork.stats"(%x) {layerStats = dense<[0.0, 1.0]> : tensor<2xf32>} : (f32) -> f32
  return
}

// -----

func.func @f(%x: tensor<4x3xf32>) {
  // expected-error @+1 {{takes one operand, gives one result}}
  %0:2 = "quantfork.stats"(%x) {layerStats = dense<[0.0, 1.0]> : tensor<2xf32>} : (tensor<4x3xf32>) -> (f32, f32)
  return
}

// -----

func.func @f(%x: tensor<4x3xf32>) {
  // expected-error @+1 {{needs an integer axis to go with axisStats}}
  %0 = "quantfork.stats"(%x) {layerStats = dense<[0.0, 1.0]> : tensor<2xf32>,
      axisStats = dense<0.0> : tensor<3x2xf32>} : (tensor<4x3xf32>) -> tensor<4x3xf32>
  return
}

// -----

func.func @f(%x: tensor<4x3xf32>) {
  // expected-error @+1 {{needs axisStats of floats, shaped [slices, 2]}}
  %0 = "quantfork.stats"(%x) {layerStats = dense<[0.0, 1.0]> : tensor<2xf32>,
      axisStats = dense<0.0> : tensor<3x3xf32>, axis = 1} : (tensor<4x3xf32>) -> tensor<4x3xf32>
  return
}

// -----

func.func @f(%x: tensor<4x3xf32>) {
  // expected-error @+1 {{has axis 2, but its operand has rank 2}}
  %0 = "quantfork.stats"(%x) {layerStats = dense<[0.0, 1.0]> : tensor<2xf32>,
      axisStats = dense<0.0> : tensor<3x2xf32>, axis = 2} : (tensor<4x3xf32>) -> tensor<4x3xf32>
  return
}

// -----

func.func @f(%x: tensor<4x3xf32>) {
  // expected-error @+1 {{needs axisStats for 3 slices, but has 4}}
  %0 = "quantfork.stats"(%x) {layerStats = dense<[0.0, 1.0]> : tensor<2xf32>,
      axisStats = dense<0.0> : tensor<4x2xf32>, axis = 1} : (tensor<4x3xf32>) -> tensor<4x3xf32>
  return
}
