// RUN: qopt %s -split-input-file -expand-for-integer=widths=16 | filecheck %s
// RUN: qopt %s -split-input-file -expand-for-integer=streaming=false | filecheck %s --check-prefix=FUSED
// RUN: qopt %s -split-input-file -expand-for-integer | not grep unidirectional_sequence_lstm

!m = tensor<2x2xf32>
!v = tensor<2xf32>
!s = tensor<1x2xf32>

// Each of two time steps starts from the last one's output, and the state moves into a variable.
// CHECK-LABEL: @rnn
// CHECK: %[[OLD:.*]] = "tfl.read_variable"
// CHECK: "tfl.fully_connected"(%[[OLD]],
// CHECK: %[[FIRST:.*]] = "tfl.tanh"
// CHECK: "tfl.fully_connected"(%[[FIRST]],
// CHECK: %[[SECOND:.*]] = "tfl.tanh"
// CHECK: "tfl.pack"(%[[FIRST]], %[[SECOND]])
// CHECK: "tfl.assign_variable"(%{{.*}}, %[[SECOND]])
func.func @rnn(%x: tensor<1x2x2xf32>) -> tensor<1x2x2xf32> {
  %w = arith.constant dense<0.5> : !m
  %b = arith.constant dense<0.25> : !v
  %h = "tfl.pseudo_const"() <{value = dense<0.0> : !s}> {tfl.is_variable} : () -> !s
  %0 = "tfl.unidirectional_sequence_rnn"(%x, %w, %w, %b, %h) <{fused_activation_function = "TANH", time_major = false}>
    : (tensor<1x2x2xf32>, !m, !m, !v, !s) -> tensor<1x2x2xf32>
  return %0 : tensor<1x2x2xf32>
}

// -----

!m = tensor<2x2xf32>
!v = tensor<2xf32>
!s = tensor<1x2xf32>
!x = tensor<1x1x2xf32>

// CHECK-LABEL: @lstm
// CHECK: %[[HIDDEN:.*]] = "tfl.read_variable"
// CHECK: %[[CELL:.*]] = "tfl.read_variable"
// CHECK: %[[FORGET:.*]] = "tfl.logistic"
// CHECK: %[[ADMIT:.*]] = "tfl.logistic"
// CHECK: %[[CANDIDATE:.*]] = "tfl.tanh"
// CHECK-NEXT: %[[KEPT:.*]] = tfl.mul %[[FORGET]], %[[CELL]]
// CHECK-NEXT: %[[ADDED:.*]] = tfl.mul %[[ADMIT]], %[[CANDIDATE]]
// CHECK-NEXT: %[[NEW:.*]] = tfl.add %[[KEPT]], %[[ADDED]]
// CHECK: "tfl.tanh"(%[[NEW]])
// CHECK-COUNT-2: "tfl.assign_variable"
// FUSED: "tfl.unidirectional_sequence_lstm"
func.func @lstm(%x: !x) -> !x {
  %w = arith.constant dense<0.5> : !m
  %b = arith.constant dense<0.25> : !v
  %n = "tfl.no_value"() <{value}> : () -> none
  %h = "tfl.pseudo_const"() <{value = dense<0.0> : !s}> {tfl.is_variable} : () -> !s
  %c = "tfl.pseudo_const"() <{value = dense<0.0> : !s}> {tfl.is_variable} : () -> !s
  %0 = "tfl.unidirectional_sequence_lstm"(%x, %w, %w, %w, %w, %w, %w, %w, %w, %n, %n, %n, %b, %b, %b, %b, %n, %n,
    %h, %c, %n, %n, %n, %n) <{fused_activation_function = "TANH", time_major = false}>
    : (!x, !m, !m, !m, !m, !m, !m, !m, !m, none, none, none, !v, !v, !v, !v, none, none, !s, !s, none, none, none, none)
    -> !x
  return %0 : !x
}

// -----

!m = tensor<2x2xf32>
!s = tensor<1x2xf32>
!history = tensor<1x4xf32>

// The filters over time become a convolution. Where the op stays fused, it gets the bias that TFLite Micro needs.
// CHECK-LABEL: @svdf
// CHECK: "tfl.read_variable"
// CHECK: %[[WINDOW:.*]] = "tfl.concatenation"
// CHECK: "tfl.depthwise_conv_2d"(%[[WINDOW]],
// CHECK: "tfl.relu"
// CHECK: "tfl.assign_variable"
// FUSED: "tfl.svdf"{{.*}}tensor<2x2xf32>, tensor<2xf32>, tensor<1x4xf32>)
func.func @svdf(%x: !s) -> !s {
  %w = arith.constant dense<0.5> : !m
  %n = "tfl.no_value"() <{value}> : () -> none
  %h = "tfl.pseudo_const"() <{value = dense<0.0> : !history}> {tfl.is_variable} : () -> !history
  %0 = "tfl.svdf"(%x, %w, %w, %n, %h) <{fused_activation_function = "RELU", rank = 1 : i32}>
    : (!s, !m, !m, none, !history) -> !s
  return %0 : !s
}
