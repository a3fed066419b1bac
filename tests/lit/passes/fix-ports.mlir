// RUN: qopt %s -fix-ports | filecheck %s

!wide = tensor<4x!quant.uniform<i16:f32, 0.001>>

// The sum stays at 16 bits. uint8 goes by way of int8, and a part that is left out keeps the range.
// CHECK: @main(%arg0: tensor<4x!quant.uniform<i8:f32, 0.1015625:-128>>, %arg1: tensor<4xf32>) -> tensor<4x!quant.uniform<u8:f32, {{0.25[0-9]*}}:128>>
// CHECK-NOT: qopt.port
// CHECK: tfl.add {{.*}}i16
// CHECK-NEXT: "tfl.quantize"{{.*}} -> tensor<4x!quant.uniform<i8:
// CHECK-NEXT: "tfl.quantize"{{.*}} -> tensor<4x!quant.uniform<u8:
func.func @main(%x: !wide {qopt.port = "int8:26/256:-128"}, %y: !wide {qopt.port = "float32"}) -> (!wide {qopt.port = "uint8"}) {
  %sum = tfl.add %x, %y {fused_activation_function = "NONE"} : !wide
  return %sum : !wide
}
