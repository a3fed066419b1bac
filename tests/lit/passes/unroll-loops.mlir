// RUN: qopt %s -unroll-loops | filecheck %s
// RUN: qopt %s -avoid-forms | filecheck %s --check-prefix=ROLLED

// CHECK-LABEL: @fixed
// CHECK-NOT: tfl.while
// CHECK: %[[FIRST:.*]] = "tfl.tanh"(%arg0)
// CHECK: %[[SECOND:.*]] = "tfl.tanh"(%[[FIRST]])
// CHECK: %[[ALL:.*]] = "tfl.concatenation"(%[[FIRST]], %[[SECOND]])
// CHECK: return %[[ALL]]

// A loop that stays collects its results by shifting them in.
// ROLLED: tfl.while
// ROLLED: "tfl.strided_slice"
// ROLLED-NOT: dynamic_update_slice
func.func @fixed(%x: tensor<1xf32>, %results: tensor<2xf32>) -> tensor<2xf32> {
  %zero = arith.constant dense<0> : tensor<1xi32>
  %y:3 = "tfl.while"(%zero, %x, %results) ({
  ^bb0(%i: tensor<1xi32>, %h: tensor<1xf32>, %all: tensor<2xf32>):
    %count = arith.constant dense<2> : tensor<1xi32>
    %more = "tfl.less"(%i, %count) : (tensor<1xi32>, tensor<1xi32>) -> tensor<1xi1>
    "tfl.yield"(%more) : (tensor<1xi1>) -> ()
  }, {
  ^bb0(%i: tensor<1xi32>, %h: tensor<1xf32>, %all: tensor<2xf32>):
    %one = arith.constant dense<1> : tensor<1xi32>
    %next = "tfl.add"(%i, %one) <{fused_activation_function = "NONE"}> : (tensor<1xi32>, tensor<1xi32>) -> tensor<1xi32>
    %new = "tfl.tanh"(%h) : (tensor<1xf32>) -> tensor<1xf32>
    %longer = "tfl.dynamic_update_slice"(%all, %new, %i) : (tensor<2xf32>, tensor<1xf32>, tensor<1xi32>) -> tensor<2xf32>
    "tfl.yield"(%next, %new, %longer) : (tensor<1xi32>, tensor<1xf32>, tensor<2xf32>) -> ()
  }) : (tensor<1xi32>, tensor<1xf32>, tensor<2xf32>) -> (tensor<1xi32>, tensor<1xf32>, tensor<2xf32>)
  return %y#2 : tensor<2xf32>
}

// CHECK-LABEL: @as_long_as_asked
// CHECK: tfl.while
func.func @as_long_as_asked(%first: tensor<i32>) -> tensor<i32> {
  %y = "tfl.while"(%first) ({
  ^bb0(%i: tensor<i32>):
    %count = arith.constant dense<2> : tensor<i32>
    %more = "tfl.less"(%i, %count) : (tensor<i32>, tensor<i32>) -> tensor<i1>
    "tfl.yield"(%more) : (tensor<i1>) -> ()
  }, {
  ^bb0(%i: tensor<i32>):
    %one = arith.constant dense<1> : tensor<i32>
    %next = "tfl.add"(%i, %one) <{fused_activation_function = "NONE"}> : (tensor<i32>, tensor<i32>) -> tensor<i32>
    "tfl.yield"(%next) : (tensor<i32>) -> ()
  }) : (tensor<i32>) -> tensor<i32>
  return %y : tensor<i32>
}
