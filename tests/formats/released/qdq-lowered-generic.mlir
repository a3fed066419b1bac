"builtin.module"() ({
  "func.func"() <{function_type = (tensor<4x3xf32>, tensor<3xf32>, tensor<3xui8>) -> tensor<4x3xf32>, sym_name = "main"}> ({
  ^bb0(%arg0: tensor<4x3xf32>, %arg1: tensor<3xf32>, %arg2: tensor<3xui8>):
    %0 = "tfl.equal"(%arg0, %arg0) : (tensor<4x3xf32>, tensor<4x3xf32>) -> tensor<4x3xi1>
    %1 = "tfl.pseudo_const"() <{value = dense<0.000000e+00> : tensor<f32>}> : () -> tensor<f32>
    %2 = "tfl.select_v2"(%0, %arg0, %1) : (tensor<4x3xi1>, tensor<4x3xf32>, tensor<f32>) -> tensor<4x3xf32>
    %3 = "tfl.sign"(%2) : (tensor<4x3xf32>) -> tensor<4x3xf32>
    %4 = "tfl.abs"(%2) : (tensor<4x3xf32>) -> tensor<4x3xf32>
    %5 = "tfl.pseudo_const"() <{value = dense<3.40282347E+38> : tensor<f32>}> : () -> tensor<f32>
    %6 = "tfl.minimum"(%4, %5) : (tensor<4x3xf32>, tensor<f32>) -> tensor<4x3xf32>
    %7 = "tfl.floor_mod"(%6, %arg1) : (tensor<4x3xf32>, tensor<3xf32>) -> tensor<4x3xf32>
    %8 = "tfl.sub"(%4, %7) <{fused_activation_function = "NONE"}> : (tensor<4x3xf32>, tensor<4x3xf32>) -> tensor<4x3xf32>
    %9 = "tfl.div"(%8, %arg1) <{fused_activation_function = "NONE"}> : (tensor<4x3xf32>, tensor<3xf32>) -> tensor<4x3xf32>
    %10 = "tfl.round"(%9) : (tensor<4x3xf32>) -> tensor<4x3xf32>
    %11 = "tfl.sign"(%7) : (tensor<4x3xf32>) -> tensor<4x3xf32>
    %12 = "tfl.sub"(%arg1, %7) <{fused_activation_function = "NONE"}> : (tensor<3xf32>, tensor<4x3xf32>) -> tensor<4x3xf32>
    %13 = "tfl.sub"(%7, %12) <{fused_activation_function = "NONE"}> : (tensor<4x3xf32>, tensor<4x3xf32>) -> tensor<4x3xf32>
    %14 = "tfl.sign"(%13) : (tensor<4x3xf32>) -> tensor<4x3xf32>
    %15 = "tfl.add"(%11, %14) <{fused_activation_function = "NONE"}> : (tensor<4x3xf32>, tensor<4x3xf32>) -> tensor<4x3xf32>
    %16 = "tfl.pseudo_const"() <{value = dense<1.000000e+00> : tensor<f32>}> : () -> tensor<f32>
    %17 = "tfl.add"(%15, %16) <{fused_activation_function = "NONE"}> : (tensor<4x3xf32>, tensor<f32>) -> tensor<4x3xf32>
    %18 = "tfl.pseudo_const"() <{value = dense<2.500000e-01> : tensor<f32>}> : () -> tensor<f32>
    %19 = "tfl.mul"(%17, %18) <{fused_activation_function = "NONE"}> : (tensor<4x3xf32>, tensor<f32>) -> tensor<4x3xf32>
    %20 = "tfl.add"(%10, %19) <{fused_activation_function = "NONE"}> : (tensor<4x3xf32>, tensor<4x3xf32>) -> tensor<4x3xf32>
    %21 = "tfl.mul"(%3, %20) <{fused_activation_function = "NONE"}> : (tensor<4x3xf32>, tensor<4x3xf32>) -> tensor<4x3xf32>
    %22 = "tfl.cast"(%arg2) : (tensor<3xui8>) -> tensor<3xf32>
    %23 = "tfl.sub"(%1, %22) <{fused_activation_function = "NONE"}> : (tensor<f32>, tensor<3xf32>) -> tensor<3xf32>
    %24 = "tfl.pseudo_const"() <{value = dense<2.550000e+02> : tensor<f32>}> : () -> tensor<f32>
    %25 = "tfl.sub"(%24, %22) <{fused_activation_function = "NONE"}> : (tensor<f32>, tensor<3xf32>) -> tensor<3xf32>
    %26 = "tfl.maximum"(%21, %23) : (tensor<4x3xf32>, tensor<3xf32>) -> tensor<4x3xf32>
    %27 = "tfl.minimum"(%26, %25) : (tensor<4x3xf32>, tensor<3xf32>) -> tensor<4x3xf32>
    %28 = "tfl.add"(%27, %27) <{fused_activation_function = "NONE"}> : (tensor<4x3xf32>, tensor<4x3xf32>) -> tensor<4x3xf32>
    %29 = "tfl.floor"(%28) : (tensor<4x3xf32>) -> tensor<4x3xf32>
    %30 = "tfl.floor"(%27) : (tensor<4x3xf32>) -> tensor<4x3xf32>
    %31 = "tfl.sub"(%29, %30) <{fused_activation_function = "NONE"}> : (tensor<4x3xf32>, tensor<4x3xf32>) -> tensor<4x3xf32>
    %32 = "tfl.cast"(%arg2) : (tensor<3xui8>) -> tensor<3xf32>
    %33 = "tfl.add"(%31, %32) <{fused_activation_function = "NONE"}> : (tensor<4x3xf32>, tensor<3xf32>) -> tensor<4x3xf32>
    %34 = "tfl.cast"(%33) : (tensor<4x3xf32>) -> tensor<4x3xui8>
    %35 = "tfl.cast"(%34) : (tensor<4x3xui8>) -> tensor<4x3xf32>
    %36 = "tfl.cast"(%arg2) : (tensor<3xui8>) -> tensor<3xf32>
    %37 = "tfl.sub"(%35, %36) <{fused_activation_function = "NONE"}> : (tensor<4x3xf32>, tensor<3xf32>) -> tensor<4x3xf32>
    %38 = "tfl.mul"(%37, %arg1) <{fused_activation_function = "NONE"}> : (tensor<4x3xf32>, tensor<3xf32>) -> tensor<4x3xf32>
    "func.return"(%38) : (tensor<4x3xf32>) -> ()
  }) : () -> ()
}) : () -> ()
