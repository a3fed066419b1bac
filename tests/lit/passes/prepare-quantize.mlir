// DEFINE: %{options} = quantize-signed post-training-quantize
// RUN: qopt %s -prepare-quantize="%{options}" | filecheck %s
// RUN: qopt %s -prepare-quantize="%{options} activation-number-of-bits=16" | filecheck %s --check-prefix=WIDE
// RUN: qopt %s -prepare-quantize | filecheck %s --check-prefix=UNSIGNED

!f = tensor<1x2xf32>
!both = tensor<2x2xf32>
!range = tensor<2xf32>
!h = tensor<*x!tf_type.resource>

// The range is widened to hold zero, and the kernel's fixed output overrules the result's.
// CHECK-LABEL: @fixed_output
// CHECK-NEXT: "tfl.quantize"(%arg0) {{.*}}<i8:f32, 1.000000e+00:-128>>}> {volatile}
// CHECK: %[[Y:.*]] = "tfl.tanh"
// CHECK-NEXT: "tfl.quantize"(%[[Y]]) {{.*}}<i8:f32, 7.812500e-03>>
// UNSIGNED-LABEL: @fixed_output
// UNSIGNED-NEXT: "tfl.quantize"(%arg0) {{.*}}<u8:f32, 1.000000e+00>>
func.func @fixed_output(%x: !f) -> !f {
  %0 = "quantfork.stats"(%x) <{layerStats = dense<[5.0, 255.0]> : !range}> : (!f) -> !f
  %1 = "tfl.tanh"(%0) : (!f) -> !f
  %2 = "quantfork.stats"(%1) <{layerStats = dense<[0.0, 0.5]> : !range}> : (!f) -> !f
  return %2 : !f
}

// Weights have a scale for each row, and the bias that times the input's, unless the bias would then overflow.
// CHECK-LABEL: @layer
// CHECK-DAG: "tfl.quantize"{{.*}}<i8<-127:127>:f32:0, {1.000000e+00,4.0000000037252903}>
// CHECK-DAG: "tfl.quantize"{{.*}}<i32:f32:0, {2.000000e+00,8.0000000074505806}>
func.func @layer(%x: !f) -> !f {
  %0 = "quantfork.stats"(%x) <{layerStats = dense<[0.0, 510.0]> : !range}> : (!f) -> !f
  %w = arith.constant dense<[[127.0, 1.0], [2.0, -254.0]]> : !both
  %b = arith.constant dense<[1.0, 8589934592.0]> : !range
  %1 = "tfl.fully_connected"(%0, %w, %b)
    <{fused_activation_function = "NONE", keep_num_dims = false, weights_format = "DEFAULT"}>
    : (!f, !both, !range) -> !f
  return %1 : !f
}

// One range decides for all around a concatenation. Unsigned, its kernel rescales, so operands keep theirs.
// CHECK-LABEL: @same_scale
// CHECK-COUNT-3: "tfl.quantize"{{.*}}<i8:f32, 2.000000e+00:-128>>}> {volatile}
// UNSIGNED-LABEL: @same_scale
// UNSIGNED: "tfl.quantize"(%arg0) {{.*}}<u8:f32, 1.000000e+00>>
func.func @same_scale(%x: !f, %y: !f) -> !both {
  %0 = "quantfork.stats"(%x) <{layerStats = dense<[0.0, 255.0]> : !range}> : (!f) -> !f
  %1 = "tfl.concatenation"(%0, %y) <{axis = 0 : i32, fused_activation_function = "NONE"}> : (!f, !f) -> !both
  %2 = "quantfork.stats"(%1) <{layerStats = dense<[0.0, 510.0]> : !range}> : (!both) -> !both
  return %2 : !both
}

// UNSIGNED-LABEL: @requantized_read
// UNSIGNED: %[[OLD:.*]] = "tfl.read_variable"
// UNSIGNED-NEXT: %[[OWN:.*]] = "tfl.quantize"(%[[OLD]]) {{.*}}<u8:f32, 1.000000e+00>>
// UNSIGNED-NEXT: "tfl.quantize"(%[[OWN]]) {{.*}}<u8:f32, 2.000000e+00>>
func.func @requantized_read(%x: !f) -> !f {
  %h = "tfl.var_handle"() : () -> !h
  %0 = "tfl.read_variable"(%h) : (!h) -> !f
  %1 = "quantfork.stats"(%0) <{layerStats = dense<[0.0, 255.0]> : !range}> : (!f) -> !f
  %2 = "tfl.maximum"(%1, %x) : (!f, !f) -> !f
  %3 = "quantfork.stats"(%2) <{layerStats = dense<[0.0, 510.0]> : !range}> : (!f) -> !f
  return %3 : !f
}

// An addend is as wide as the activations. A constant that is not finite has no scale.
// WIDE-LABEL: @constants
// WIDE: %[[ADDEND:.*]] = arith.constant dense<3.276700e+04>
// WIDE-NEXT: "tfl.quantize"(%[[ADDEND]]) {{.*}}<i16:f32, 1.000000e+00>>
// WIDE-NOT: "tfl.quantize"
// WIDE: return
func.func @constants(%x: !f) -> !f {
  %addend = arith.constant dense<32767.0> : !f
  %mask = arith.constant dense<[[0.0, 0xFF800000]]> : !f
  %0 = tfl.add %x, %addend {fused_activation_function = "NONE"} : !f
  %1 = tfl.add %0, %mask {fused_activation_function = "NONE"} : !f
  return %1 : !f
}

// CHECK-LABEL: @channels_follow_their_axis
// CHECK: %[[MOVED:.*]] = "tfl.transpose"
// CHECK-NEXT: "tfl.quantize"(%[[MOVED]]) {{.*}}<i8:f32:0, {1.000000e+00,2.000000e+00}>
!columns = tensor<2x2x!quant.uniform<i8:f32:1, {1.0, 2.0}>>
func.func @channels_follow_their_axis(%x: !columns) -> !both {
  %order = arith.constant dense<[1, 0]> : tensor<2xi32>
  %0 = "tfl.dequantize"(%x) : (!columns) -> !both
  %1 = "tfl.transpose"(%0, %order) : (!both, tensor<2xi32>) -> !both
  return %1 : !both
}

// CHECK-LABEL: @svdf
// CHECK-DAG: "tfl.quantize"{{.*}}<i16<-512:512>:f32, 5.000000e-01>
// CHECK-DAG: "tfl.quantize"{{.*}}<i16<-32767:32767>:f32, 2.000000e+00>
// CHECK-DAG: "tfl.quantize"{{.*}}<i32:f32, 1.000000e+00>
!state = tensor<1x4xf32>
func.func @svdf(%x: !f) -> !f {
  %features = arith.constant dense<127.0> : !both
  %times = arith.constant dense<256.0> : !both
  %bias = arith.constant dense<3.0> : !range
  %zeros = arith.constant dense<0.0> : !state
  %state = "quantfork.stats"(%zeros) <{layerStats = dense<[-65534.0, 9.0]> : !range}> : (!state) -> !state
  %0 = "tfl.svdf"(%x, %features, %times, %bias, %state) <{fused_activation_function = "RELU", rank = 1 : i32}>
    : (!f, !both, !both, !range, !state) -> !f
  return %0 : !f
}
