// RUN: qopt %s | qopt | filecheck %s
// RUN: qopt %s -mlir-print-op-generic | qopt | filecheck %s

!real = tensor<?x3xf32>
!stored = tensor<?x3xui8>

// CHECK-LABEL: @short_and_generic_forms
func.func @short_and_generic_forms(%x: !real, %s: tensor<f32>, %v: tensor<3xf32>, %z: tensor<3xui8>) {
  // CHECK-NEXT: qdq.quantize %arg0, %arg1 : (tensor<?x3xf32>, tensor<f32>) -> tensor<?x3xui8>
  %0 = qdq.quantize %x, %s : (!real, tensor<f32>) -> !stored
  // CHECK-NEXT: qdq.quantize %arg0, %arg2, %arg3 {axis = -1 : i32, rounding = "up"} :
  %1 = "qdq.quantize"(%x, %v, %z) {axis = -1 : i32, rounding = "up"} : (!real, tensor<3xf32>, tensor<3xui8>) -> !stored
  // CHECK-NEXT: qdq.dequantize %1, %arg2 {axis = 1 : i64} :
  %2 = "qdq.dequantize"(%1, %v) <{axis = 1}> : (!stored, tensor<3xf32>) -> !real
  return
}
