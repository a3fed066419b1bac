module {
  func.func @main(%arg0: tensor<1x2x!quant.uniform<i8:f32, 3.125000e-02>>) -> tensor<1x1x!quant.uniform<i8:f32, 6.250000e-02>> {
    %cst = arith.constant dense<[0, 2]> : tensor<2xi32>
    %cst_0 = arith.constant dense<[1, 4]> : tensor<2xi32>
    %0 = "tfl.pseudo_qconst"() <{qtype = tensor<1x!quant.uniform<i32:f32, 1.2303149606299212E-4>>, value = dense<2032> : tensor<1xi32>}> {volatile} : () -> tensor<1x!quant.uniform<i32:f32, 1.2303149606299212E-4>>
    %1 = "tfl.pseudo_qconst"() <{qtype = tensor<1x6x!quant.uniform<i8<-127:127>:f32:0, {0.003937007874015748}>>, value = dense<[[32, -32, 64, -64, 127, -127]]> : tensor<1x6xi8>}> {volatile} : () -> tensor<1x6x!quant.uniform<i8<-127:127>:f32:0, {0.003937007874015748}>>
    %2 = "tfl.var_handle"() <{container = "", shared_name = "history"}> : () -> tensor<*x!tf_type.resource<tensor<1x4x!quant.uniform<i8:f32, 3.125000e-02>>>>
    %3 = "tfl.read_variable"(%2) : (tensor<*x!tf_type.resource<tensor<1x4x!quant.uniform<i8:f32, 3.125000e-02>>>>) -> tensor<1x4x!quant.uniform<i8:f32, 3.125000e-02>>
    %4 = "tfl.dequantize"(%3) : (tensor<1x4x!quant.uniform<i8:f32, 3.125000e-02>>) -> tensor<1x4xf32>
    %5 = "tfl.quantize"(%4) <{qtype = tensor<1x4x!quant.uniform<i8:f32, 3.125000e-02>>}> {volatile} : (tensor<1x4xf32>) -> tensor<1x4x!quant.uniform<i8:f32, 3.125000e-02>>
    %6 = "tfl.concatenation"(%5, %arg0) <{axis = 1 : i32, fused_activation_function = "NONE"}> : (tensor<1x4x!quant.uniform<i8:f32, 3.125000e-02>>, tensor<1x2x!quant.uniform<i8:f32, 3.125000e-02>>) -> tensor<1x6x!quant.uniform<i8:f32, 3.125000e-02>>
    %7 = "tfl.slice"(%6, %cst, %cst_0) : (tensor<1x6x!quant.uniform<i8:f32, 3.125000e-02>>, tensor<2xi32>, tensor<2xi32>) -> tensor<1x4x!quant.uniform<i8:f32, 3.125000e-02>>
    "tfl.assign_variable"(%2, %7) : (tensor<*x!tf_type.resource<tensor<1x4x!quant.uniform<i8:f32, 3.125000e-02>>>>, tensor<1x4x!quant.uniform<i8:f32, 3.125000e-02>>) -> ()
    %8 = "tfl.fully_connected"(%6, %1, %0) <{fused_activation_function = "NONE", keep_num_dims = false, weights_format = "DEFAULT"}> : (tensor<1x6x!quant.uniform<i8:f32, 3.125000e-02>>, tensor<1x6x!quant.uniform<i8<-127:127>:f32:0, {0.003937007874015748}>>, tensor<1x!quant.uniform<i32:f32, 1.2303149606299212E-4>>) -> tensor<1x1x!quant.uniform<i8:f32, 6.250000e-02>>
    return %8 : tensor<1x1x!quant.uniform<i8:f32, 6.250000e-02>>
  }
}
