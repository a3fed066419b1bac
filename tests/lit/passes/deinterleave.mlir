// RUN: qopt %s -deinterleave=target=cmsis-nn-m55 | filecheck %s

!x = !quant.uniform<i8:f32, 0.0625>

// CHECK-LABEL: @pairs
// CHECK: "tfl.transpose"(%arg0, {{.*}} -> tensor<2x256x
// CHECK-NOT: "tfl.transpose"
// CHECK: "tfl.strided_slice"{{.*}} -> tensor<1x256x
// CHECK: "tfl.strided_slice"{{.*}} -> tensor<1x256x
// CHECK-NOT: "tfl.unpack"
func.func @pairs(%x: tensor<256x2x!x>) -> (tensor<256x!x>, tensor<256x!x>) {
  %0:2 = "tfl.unpack"(%x) <{axis = 1 : i32, num = 2 : i32}> : (tensor<256x2x!x>) -> (tensor<256x!x>, tensor<256x!x>)
  return %0#0, %0#1 : tensor<256x!x>, tensor<256x!x>
}

// Two transposes write 32 rows, where one would write 256.
// CHECK-LABEL: @stack
// CHECK: "tfl.concatenation"{{.*}} -> tensor<32x16x
// CHECK: "tfl.transpose"{{.*}} -> tensor<16x32x
// CHECK: "tfl.transpose"{{.*}} -> tensor<16x32x
// CHECK-NOT: "tfl.pack"
func.func @stack(%x: tensor<256x!x>, %y: tensor<256x!x>) -> tensor<256x2x!x> {
  %0 = "tfl.pack"(%x, %y) <{axis = 1 : i32, values_count = 2 : i32}> : (tensor<256x!x>, tensor<256x!x>) -> tensor<256x2x!x>
  return %0 : tensor<256x2x!x>
}

// CHECK-LABEL: @too_few_to_pay
// CHECK-NEXT: "tfl.pack"
func.func @too_few_to_pay(%x: tensor<4x!x>, %y: tensor<4x!x>) -> tensor<4x2x!x> {
  %0 = "tfl.pack"(%x, %y) <{axis = 1 : i32, values_count = 2 : i32}> : (tensor<4x!x>, tensor<4x!x>) -> tensor<4x2x!x>
  return %0 : tensor<4x2x!x>
}
