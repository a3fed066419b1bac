// RUN: qopt %s -cse | filecheck %s

!t = tensor<2xf32>
!h = tensor<*x!tf_type.resource>

// CHECK-LABEL: @merges
// CHECK-NEXT: %[[K:.*]] = arith.constant
// CHECK-NEXT: %[[SUM:.*]] = tfl.add %arg0, %[[K]]
// CHECK-NEXT: %[[RELU:.*]] = tfl.add %arg0, %[[K]] {fused_activation_function = "RELU"}
// CHECK-NEXT: return %[[SUM]], %[[SUM]], %[[RELU]]
func.func @merges(%x: !t) -> (!t, !t, !t) {
  %splat = arith.constant dense<1.0> : !t
  %listed = arith.constant dense<[1.0, 1.0]> : !t
  %unused = "tfl.abs"(%x) : (!t) -> !t
  %a = tfl.add %x, %splat {fused_activation_function = "NONE"} : !t
  %b = tfl.add %listed, %x {fused_activation_function = "NONE"} : !t
  %c = tfl.add %x, %splat {fused_activation_function = "RELU"} : !t
  return %a, %b, %c : !t, !t, !t
}

// CHECK-LABEL: @reads_around_a_write
// CHECK: %[[BEFORE:.*]] = "tfl.read_variable"
// CHECK-NEXT: "tfl.assign_variable"
// CHECK-NEXT: %[[AFTER:.*]] = "tfl.read_variable"
// CHECK-NEXT: "tfl.assign_variable"
// CHECK-NEXT: return %[[BEFORE]], %[[AFTER]]
func.func @reads_around_a_write(%x: !t) -> (!t, !t) {
  %h = "tfl.var_handle"() {shared_name = "state"} : () -> !h
  %before = "tfl.read_variable"(%h) : (!h) -> !t
  "tfl.assign_variable"(%h, %x) : (!h, !t) -> ()
  %after = "tfl.read_variable"(%h) : (!h) -> !t
  "tfl.assign_variable"(%h, %x) : (!h, !t) -> ()
  return %before, %after : !t, !t
}

// CHECK-LABEL: @keeps_apart
// CHECK: return %0, %1, %2, %3, %cst, %cst_0
func.func @keeps_apart() -> (!t, !t, !t, !t, !t, !t) {
  %hidden = "tfl.pseudo_const"() {value = dense<0.0> : !t, tfl.is_variable} : () -> !t
  %cell = "tfl.pseudo_const"() {value = dense<0.0> : !t, tfl.is_variable} : () -> !t
  %a = "tf.Random"() : () -> !t
  %b = "tf.Random"() : () -> !t
  %plus = arith.constant dense<0.0> : !t
  %minus = arith.constant dense<-0.0> : !t
  return %hidden, %cell, %a, %b, %plus, %minus : !t, !t, !t, !t, !t, !t
}

// A branch may use what comes before it, but not what is in the other branch.
// CHECK-LABEL: @regions
// CHECK-NEXT: %[[ABS:.*]] = "tfl.abs"
// CHECK-NEXT: "tfl.if"
// CHECK-NEXT: "tfl.neg"(%[[ABS]])
// CHECK: "tfl.neg"(%[[ABS]])
func.func @regions(%c: tensor<i1>, %x: !t) -> (!t, !t) {
  %abs = "tfl.abs"(%x) : (!t) -> !t
  %y = "tfl.if"(%c) ({
    %again = "tfl.abs"(%x) : (!t) -> !t
    %neg = "tfl.neg"(%again) : (!t) -> !t
    "tfl.yield"(%neg) : (!t) -> ()
  }, {
    %neg = "tfl.neg"(%abs) : (!t) -> !t
    "tfl.yield"(%neg) : (!t) -> ()
  }) : (tensor<i1>) -> !t
  return %abs, %y : !t, !t
}
