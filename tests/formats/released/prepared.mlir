module {
  func.func @main(%arg0: tensor<1x2xf32>) -> tensor<1x1xf32> {
    %cst = arith.constant dense<2.500000e-01> : tensor<1xf32>
    %0 = "tfl.quantize"(%cst) <{qtype = tensor<1x!quant.uniform<i32:f32, 1.2303149606299212E-4>>}> {volatile} : (tensor<1xf32>) -> tensor<1x!quant.uniform<i32:f32, 1.2303149606299212E-4>>
    %1 = "tfl.dequantize"(%0) : (tensor<1x!quant.uniform<i32:f32, 1.2303149606299212E-4>>) -> tensor<1xf32>
    %cst_0 = arith.constant dense<[[1.250000e-01, -1.250000e-01, 2.500000e-01, -2.500000e-01, 5.000000e-01, -5.000000e-01]]> : tensor<1x6xf32>
    %2 = "tfl.quantize"(%cst_0) <{qtype = tensor<1x6x!quant.uniform<i8<-127:127>:f32:0, {0.003937007874015748}>>}> {volatile} : (tensor<1x6xf32>) -> tensor<1x6x!quant.uniform<i8<-127:127>:f32:0, {0.003937007874015748}>>
    %3 = "tfl.dequantize"(%2) : (tensor<1x6x!quant.uniform<i8<-127:127>:f32:0, {0.003937007874015748}>>) -> tensor<1x6xf32>
    %cst_1 = arith.constant dense<[1, 4]> : tensor<2xi32>
    %cst_2 = arith.constant dense<[0, 2]> : tensor<2xi32>
    %4 = "tfl.quantize"(%arg0) <{qtype = tensor<1x2x!quant.uniform<i8:f32, 3.125000e-02>>}> {volatile} : (tensor<1x2xf32>) -> tensor<1x2x!quant.uniform<i8:f32, 3.125000e-02>>
    %5 = "tfl.dequantize"(%4) : (tensor<1x2x!quant.uniform<i8:f32, 3.125000e-02>>) -> tensor<1x2xf32>
    %6 = "tfl.var_handle"() <{container = "", shared_name = "history"}> : () -> tensor<*x!tf_type.resource>
    %7 = "tfl.read_variable"(%6) : (tensor<*x!tf_type.resource>) -> tensor<1x4xf32>
    %8 = "tfl.quantize"(%7) <{qtype = tensor<1x4x!quant.uniform<i8:f32, 3.125000e-02>>}> {volatile} : (tensor<1x4xf32>) -> tensor<1x4x!quant.uniform<i8:f32, 3.125000e-02>>
    %9 = "tfl.dequantize"(%8) : (tensor<1x4x!quant.uniform<i8:f32, 3.125000e-02>>) -> tensor<1x4xf32>
    %10 = "tfl.concatenation"(%9, %5) <{axis = 1 : i32, fused_activation_function = "NONE"}> : (tensor<1x4xf32>, tensor<1x2xf32>) -> tensor<1x6xf32>
    %11 = "tfl.quantize"(%10) <{qtype = tensor<1x6x!quant.uniform<i8:f32, 3.125000e-02>>}> {volatile} : (tensor<1x6xf32>) -> tensor<1x6x!quant.uniform<i8:f32, 3.125000e-02>>
    %12 = "tfl.dequantize"(%11) : (tensor<1x6x!quant.uniform<i8:f32, 3.125000e-02>>) -> tensor<1x6xf32>
    %13 = "tfl.slice"(%12, %cst_2, %cst_1) : (tensor<1x6xf32>, tensor<2xi32>, tensor<2xi32>) -> tensor<1x4xf32>
    %14 = "tfl.quantize"(%13) <{qtype = tensor<1x4x!quant.uniform<i8:f32, 3.125000e-02>>}> {volatile} : (tensor<1x4xf32>) -> tensor<1x4x!quant.uniform<i8:f32, 3.125000e-02>>
    %15 = "tfl.dequantize"(%14) : (tensor<1x4x!quant.uniform<i8:f32, 3.125000e-02>>) -> tensor<1x4xf32>
    "tfl.assign_variable"(%6, %15) : (tensor<*x!tf_type.resource>, tensor<1x4xf32>) -> ()
    %16 = "tfl.fully_connected"(%12, %3, %1) <{fused_activation_function = "NONE", keep_num_dims = false, weights_format = "DEFAULT"}> : (tensor<1x6xf32>, tensor<1x6xf32>, tensor<1xf32>) -> tensor<1x1xf32>
    %17 = "tfl.quantize"(%16) <{qtype = tensor<1x1x!quant.uniform<i8:f32, 6.250000e-02>>}> {volatile} : (tensor<1x1xf32>) -> tensor<1x1x!quant.uniform<i8:f32, 6.250000e-02>>
    %18 = "tfl.dequantize"(%17) : (tensor<1x1x!quant.uniform<i8:f32, 6.250000e-02>>) -> tensor<1x1xf32>
    return %18 : tensor<1x1xf32>
  }
}
