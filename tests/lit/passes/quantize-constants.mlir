// RUN: qopt %s -quantize-constants="min-size=16 target=litert" 2> %t | filecheck %s --check-prefixes=CHECK,LINEAR
// RUN: filecheck %s --check-prefix=REPORT < %t
// RUN: qopt %s -quantize-constants="min-size=16 mode=symmetric bits=4" | filecheck %s --check-prefixes=CHECK,SYMMETRIC
// RUN: qopt %s -quantize-constants="min-size=16 mode=kmeans" | filecheck %s --check-prefixes=CHECK,KMEANS
// RUN: qopt %s -quantize-constants="min-size=193 report=false" 2>&1 | filecheck %s --check-prefix=SMALL
// RUN: not qopt %s -quantize-constants=bits=9 2>&1 | filecheck %s --check-prefix=BITS
// RUN: not qopt %s -quantize-constants=min-size=-1 2>&1 | filecheck %s --check-prefix=SIZE

// REPORT:      bytes saved PSNR dB shape stored as constant
// REPORT-NEXT: 1x6x8x4 linear, int8, axis 3 filter
// REPORT-NEXT: 1x6x8x4 linear, int8 addend
// REPORT-NEXT: inf 50000x50000 fill vast
// REPORT-NEXT: 0 inf 16 kept: it would not get smaller small
// REPORT-NEXT: 0 inf 1x192 kept: an op updates it in place state
// REPORT-NEXT: 0 inf 192 kept: it holds scales scales
// REPORT-NEXT: about {{[0-9,]+}} bytes saved
// SMALL-NOT:   {{qconst|saved}}
// BITS:        error: {{.*}}bits must be from 1 to 8, not 9
// SIZE:        error: {{.*}}min-size must be 0 or more, not -1

!t = tensor<1x6x8x4xf32>
#values = dense<[[
  [[1.,0.,2.,7.], [1.,7.,1.,7.], [0.,1.,1.,0.], [7.,7.,0.,7.], [7.,1.,1.,2.], [2.,1.,0.,7.], [2.,0.,7.,2.], [0.,2.,2.,0.]],
  [[7.,2.,1.,0.], [0.,7.,0.,2.], [7.,7.,1.,0.], [1.,7.,2.,0.], [2.,1.,0.,1.], [7.,7.,0.,2.], [7.,1.,1.,0.], [0.,7.,0.,0.]],
  [[0.,0.,7.,1.], [7.,2.,7.,2.], [7.,7.,0.,2.], [1.,1.,1.,1.], [1.,7.,7.,2.], [2.,7.,2.,1.], [0.,2.,0.,2.], [0.,7.,7.,0.]],
  [[7.,1.,0.,7.], [7.,0.,2.,7.], [7.,1.,7.,7.], [0.,0.,0.,1.], [0.,0.,1.,2.], [2.,1.,7.,2.], [2.,7.,7.,0.], [0.,7.,1.,0.]],
  [[1.,1.,1.,1.], [1.,1.,1.,7.], [2.,7.,0.,1.], [7.,1.,2.,7.], [2.,7.,0.,2.], [2.,1.,2.,7.], [2.,1.,0.,0.], [1.,7.,1.,7.]],
  [[1.,2.,2.,7.], [2.,7.,7.,2.], [2.,7.,7.,0.], [2.,0.,0.,2.], [0.,2.,7.,0.], [2.,1.,7.,7.], [2.,2.,2.,2.], [2.,0.,7.,2.]]
]]> : !t

// CHECK-LABEL:    @depthwise
// LINEAR-NEXT:    "tfl.pseudo_qconst"() <{qtype = tensor<1x6x8x4x!quant.uniform<i8:f32:3, {0.02{{[0-9]+}}:-128,
// SYMMETRIC-NEXT: "tfl.pseudo_qconst"() <{qtype = tensor<1x6x8x4x!quant.uniform<i4:f32:3, {1.000000e+00,
// KMEANS-NEXT:    "tfl.pseudo_qconst"() <{qtype = tensor<1x6x8x4x!quant.uniform<i2:f32, 1.000000e+00:-2>>
// CHECK-NEXT:     tfl.dequantize
// KMEANS:         dense<[0.000000e+00, 1.000000e+00, 2.000000e+00, 7.000000e+00]>
// KMEANS:         tfl.gather
// CHECK-NEXT:     tfl.depthwise_conv_2d
func.func @depthwise(%x: !t, %bias: tensor<4xf32>) -> tensor<1x1x1x4xf32> {
  %w = "tfl.pseudo_const"() {value = #values} : () -> !t loc("filter")
  %y = "tfl.depthwise_conv_2d"(%x, %w, %bias) {
    depth_multiplier = 1 : i32, dilation_h_factor = 1 : i32, dilation_w_factor = 1 : i32, padding = "VALID",
    stride_h = 1 : i32, stride_w = 1 : i32, fused_activation_function = "NONE"
  } : (!t, !t, tensor<4xf32>) -> tensor<1x1x1x4xf32>
  return %y : tensor<1x1x1x4xf32>
}

// CHECK-LABEL: @several_users
// CHECK:       tfl.pseudo_qconst
// CHECK-NOT:   tfl.pseudo_qconst
// CHECK:       %[[SUM:.*]] = tfl.add %arg0, %[[C:[0-9]+]]
// CHECK-NEXT:  tfl.mul %[[SUM]], %[[C]]
func.func @several_users(%x: !t) -> !t {
  %c = "tfl.pseudo_const"() {value = #values} : () -> !t loc("addend")
  %0 = tfl.add %x, %c {fused_activation_function = "NONE"} : !t
  %1 = tfl.mul %0, %c {fused_activation_function = "NONE"} : !t
  return %1 : !t
}

// CHECK-LABEL: @all_equal
// CHECK:       dense<2.500000e+00> : tensor<f32>
// CHECK-NEXT:  tfl.fill
func.func @all_equal() -> tensor<50000x50000xf32> {
  %c = arith.constant dense<2.5> : tensor<50000x50000xf32> loc("vast")
  return %c : tensor<50000x50000xf32>
}

// CHECK-LABEL: @left_alone
// CHECK-NOT:   {{tfl.fill|tfl.dequantize}}
// CHECK:       return
func.func @left_alone(%x: tensor<1x16xf32>, %w: tensor<192x16xf32>, %r: tensor<192x192xf32>, %b: tensor<192xf32>)
    -> (tensor<16xf32>, tensor<1x192xi8>) {
  %small = arith.constant dense<1.0> : tensor<16xf32> loc("small")
  %state = arith.constant dense<0.0> : tensor<1x192xf32> loc("state")
  %scales = arith.constant dense<0.5> : tensor<192xf32> loc("scales")
  %y = "tfl.rnn"(%x, %w, %r, %b, %state) {fused_activation_function = "TANH"}
    : (tensor<1x16xf32>, tensor<192x16xf32>, tensor<192x192xf32>, tensor<192xf32>, tensor<1x192xf32>)
    -> tensor<1x192xf32>
  %q = qdq.quantize %y, %scales {axis = 1} : (tensor<1x192xf32>, tensor<192xf32>) -> tensor<1x192xi8>
  return %small, %q : tensor<16xf32>, tensor<1x192xi8>
}
