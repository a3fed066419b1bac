// RUN: qopt %S/../../../examples/streaming.mlir -prepare-quantize="quantize-signed=true post-training-quantize=true" \
// RUN:   -quantize -post-quantize -quantize-variables -quantize -post-quantize -verify-each \
// RUN:   | filecheck %s

// CHECK-NOT: dequantize
// CHECK: "tfl.read_variable"{{.*}} -> tensor<1x4x!quant.uniform<i8:f32, 3.125000e-02>>
// CHECK-NOT: dequantize
// CHECK: "tfl.assign_variable"{{.*}}, tensor<1x4x!quant.uniform<i8:f32, 3.125000e-02>>) -> ()
// CHECK: "tfl.fully_connected"{{.*}} -> tensor<1x1x!quant.uniform<i8:f32, 6.250000e-02>>
