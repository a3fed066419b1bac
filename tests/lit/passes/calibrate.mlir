// RUN: python -c "import numpy as np; np.savez(r'%t.npz', arg0=np.resize(np.float32([-1, 2, 0]), (33, 1)))"
// RUN: qopt %s -calibrate=data=%t.npz | filecheck %s
// RUN: qopt %s -calibrate=data=%t.npz -integer-pipeline | filecheck %s --check-prefix=INTEGER
// RUN: qopt %s -calibrate="data=%t.npz widths=16" -integer-pipeline="bits=16 state-as-variables" | filecheck %s --check-prefix=WIDE
// RUN: not qopt %s -calibrate 2>&1 | filecheck %s --check-prefix=NO-DATA

!f = tensor<1xf32>

// The second input has no data, so it is paired with the output that fits it. The square becomes a product.
// CHECK: %arg1: tensor<1xf32> {qopt.state = "[[STATE:.*]]"}) -> (tensor<1x1xf32>, tensor<1xf32> {qopt.state = "[[STATE]]"})
// CHECK-DAG: "quantfork.stats"(%arg0) <{layerStats = dense<[-1.000000e+00, 2.000000e+00]>
// CHECK-DAG: "quantfork.stats"(%arg1) <{layerStats = dense<[0.000000e+00, 4.000000e+00]>
// CHECK: tfl.mul
// CHECK-NEXT: layerStats = dense<[0.000000e+00, 4.000000e+00]>
// CHECK: tfl.sub
// CHECK-NEXT: layerStats = dense<[-1.000000e+00, 4.000000e+00]>

// INTEGER: %arg1: [[STATE:tensor<1x!quant.uniform<i8:f32, [0-9.]+:-128>>]] {qopt.state
// INTEGER-NOT: xf32>
// INTEGER: return {{.*}}, [[STATE]]

// WIDE: "tfl.read_variable"{{.*}} -> tensor<1x!quant.uniform<i16
// NO-DATA: -calibrate needs data
func.func @main(%x: !f, %last: !f) -> (tensor<1x1xf32>, !f) {
  %next = "tfl.square"(%x) : (!f) -> !f
  %d = tfl.sub %last, %x {fused_activation_function = "NONE"} : !f
  %shape = arith.constant dense<1> : tensor<2xi32>
  %y = "tfl.reshape"(%d, %shape) : (!f, tensor<2xi32>) -> tensor<1x1xf32>
  return %y, %next : tensor<1x1xf32>, !f
}
