// RUN: qopt %s | qopt | filecheck %s
// RUN: qopt %s -mlir-print-op-generic | qopt | filecheck %s
// RUN: qopt %s -mlir-print-op-generic | filecheck %s --check-prefix=GENERIC
// RUN: qopt %s -mlir-print-debuginfo | qopt -mlir-print-debuginfo | filecheck %s --check-prefix=LOC

!t = tensor<2xf32>
!b = tensor<i1>
#none = "NONE"

// CHECK: func.func private @declared(f32 {my.unit}) -> (f32 {my.n = 1 : i64})
// GENERIC: "func.func"() <{arg_attrs = [{my.unit}], function_type = (f32) -> f32,
func.func private @declared(f32 {my.unit}) -> (f32 {my.n = 1})

// CHECK-LABEL: @forms
func.func @forms(%x: !t, %y: tensor<1xf32>) -> !t {
  // CHECK-NEXT: %0 = tfl.add %arg0, %arg0 {fused_activation_function = "NONE"} : tensor<2xf32>
  // GENERIC: %0 = "tfl.add"(%arg0, %arg0) <{fused_activation_function = "NONE"}>
  %sum = "tfl.add"(%x, %x) {fused_activation_function = #none} : (!t, !t) -> !t
  // CHECK-NEXT: %1 = tfl.mul(%0, %arg1) <{fused_activation_function = "NONE"}> {extra} : (
  %product = "tfl.mul"(%sum, %y) {fused_activation_function = #none, extra} : (!t, tensor<1xf32>) -> !t
  // CHECK-NEXT: "tfl.var_handle"() <{container = "", shared_name = "\C3\A9\0A\22"}>
  %handle = "tfl.var_handle"() {shared_name = "é\n\""} : () -> tensor<*x!tf_type.resource>
  // CHECK-NEXT: "tf.Op"() {a = #tf_type.shape<?x2>, b = [1, 2.000000e+00, 3 : i32], c = {y, z = @f}}
  "tf.Op"() {c = {z = @f, y}, b = [1, 2.0, 3 : i32], a = #tf_type.shape<?x2>} : () -> ()
  // CHECK-NEXT: return %1
  func.return %product : !t
}

// CHECK-LABEL: @constants
func.func @constants() {
  // CHECK-NEXT: %cst = arith.constant dense<1.500000e+00> : tensor<2xf32>
  %0 = arith.constant dense<[1.5, 1.5]> : !t
  // CHECK-NEXT: %cst_0 = arith.constant dense<[1.000000e+00, -2.000000e+00]>
  %1 = arith.constant dense<"0x0000803F000000C0"> : !t
  // CHECK-NEXT: dense<[0.123456791, 0x7F800000, 0x7FA00001, -0.000000e+00, 0x4B800000, 3.40282347E+38]>
  %2 = arith.constant dense<[0.123456789, 0x7F800000, 0x7FA00001, -0.0, 16777216.0, 3.4028235e38]> : tensor<6xf32>
  // CHECK-NEXT: dense<[-1, 7]> : tensor<2xi4>
  %3 = arith.constant dense<"0x0F07"> : tensor<2xi4>
  // CHECK-NEXT: dense<[-1, 127]> : tensor<2xi8>
  %4 = arith.constant dense<[255, 0x7F]> : tensor<2xi8>
  // CHECK-NEXT: dense<[true, false]>
  %5 = arith.constant dense<[1, false]> : tensor<2xi1>
  // CHECK-NEXT: dense<> : tensor<0xf32>
  %6 = arith.constant dense<[]> : tensor<0xf32>
  // CHECK-NEXT: dense<0.000000e+00> : tensor<50000x50000xf32>
  %7 = arith.constant dense<0.0> : tensor<50000x50000xf32>
  // CHECK-NEXT: %c-3_i32 = arith.constant -3 : i32
  %8 = arith.constant -3 : i32
  // CHECK-NEXT: %true = arith.constant true
  %9 = arith.constant true
  return
}

// Values in a region are numbered after all those around it, and sibling regions reuse the numbers.
// CHECK-LABEL: @numbering
// CHECK-NEXT:    %0:2 = "tfl.while"(%arg0, %arg1) ({
// CHECK-NEXT:    ^bb0(%arg2: tensor<i1>, %arg3: tensor<2xf32>):
// CHECK:         ^bb0(%arg2: tensor<i1>, %arg3: tensor<2xf32>):
// CHECK-NEXT:      %2 = "tfl.abs"(%arg3)
// CHECK:         %1 = "tfl.abs"(%0#1)
func.func @numbering(!b, !t) -> !t {
^entry(%go: !b, %x: !t):
  %flag, %last = "tfl.while"(%go, %x) ({
  ^bb0(%c: !b, %v: !t):
    "tfl.yield"(%c) : (!b) -> ()
  }, {
  ^bb0(%c: !b, %v: !t):
    %next = "tfl.abs"(%v) : (!t) -> !t
    "tfl.yield"(%c, %next) : (!b, !t) -> ()
  }) : (!b, !t) -> (!b, !t)
  %y = "tfl.abs"(%last) : (!t) -> !t
  return %y : !t
}

// LOC-LABEL: @locations(%arg0: tensor<2xf32> loc("input"))
func.func @locations(%x: !t loc("input")) {
  // LOC-NEXT: loc("{{.*}}text.mlir":{{[0-9]+}}:8)
  %0 = "tfl.abs"(%x) : (!t) -> !t
  // LOC-NEXT: loc("dense"("model.py":3:4))
  %1 = "tfl.abs"(%x) : (!t) -> !t loc(#named)
  // LOC-NEXT: loc(fused<"why">["a", callsite("b" at "c")])
  %2 = "tfl.abs"(%x) : (!t) -> !t
      loc(fused<"why">["a", callsite("b" at "c")])
  return
}
#named = loc("dense"(#line))
#line = loc("model.py":3:4 to :9)
