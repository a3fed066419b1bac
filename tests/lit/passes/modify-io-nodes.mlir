// RUN: qopt %s -modify-io-nodes="input-type=int8 output-type=uint8" | filecheck %s
// RUN: qopt %s -modify-io-nodes=test-io-types=uint8,float32 | filecheck %s --check-prefix=UNSIGNED
// RUN: not qopt %s -modify-io-nodes=input-type=int16 2>&1 | filecheck %s --check-prefix=WIDTH
// RUN: not qopt %s -modify-io-nodes=test-io-types=int8 2>&1 | filecheck %s --check-prefix=COUNT

!f = tensor<2xf32>
!q = tensor<2x!quant.uniform<i8:f32, 0.5:-3>>

// CHECK: @main(%arg0: tensor<2x!quant.uniform<i8:f32, 5.000000e-01:-3>>, %arg1: tensor<2xf32>)
// CHECK-SAME: -> (tensor<2x!quant.uniform<u8:f32, 5.000000e-01:125>>, tensor<2xf32>)
// CHECK-NEXT: %[[Y:.*]] = "tfl.relu"(%arg0)
// CHECK-NEXT: "tfl.quantize"(%[[Y]])
// CHECK-NEXT: return
// UNSIGNED: @main(%arg0: tensor<2x!quant.uniform<u8:f32, 5.000000e-01:125>>, {{.*}} -> (tensor<2xf32>, tensor<2xf32>)
// UNSIGNED-NEXT: "tfl.quantize"(%arg0)
// WIDTH: error: a port of {{.*}} cannot be int16
// COUNT: takes two types
func.func @main(%x: !f, %other: !f) -> (!f, !f) {
  %0 = "tfl.quantize"(%x) <{qtype = !q}> : (!f) -> !q
  %1 = "tfl.relu"(%0) : (!q) -> !q
  %2 = "tfl.dequantize"(%1) : (!q) -> !f
  return %2, %other : !f, !f
}

// CHECK: @no_entry(%arg0: tensor<2xf32>)
func.func @no_entry(%x: !f) -> !q {
  %0 = "tfl.quantize"(%x) <{qtype = !q}> : (!f) -> !q
  return %0 : !q
}
