// RUN: qopt %s -split-input-file -verify-diagnostics

func.func @f(%x: tensor<2xf32>) {
  // expected-error @+1 {{use of undefined value '%y'}}
  %0 = "tfl.abs"(%y) : (tensor<2xf32>) -> tensor<2xf32>
  return
}

// -----

func.func @f(%x: tensor<2xf32>) {
  // expected-error @+1 {{used with type tensor<3xf32>, but}}
  %0 = "tfl.abs"(%x) : (tensor<3xf32>) -> tensor<3xf32>
  return
}

// -----

func.func @f(%x: tensor<2xf32>) {
  // expected-error @+1 {{value %x is already defined}}
  %x = "tfl.abs"(%x) : (tensor<2xf32>) -> tensor<2xf32>
  return
}

// -----

func.func @f(%x: tensor<2xf32>) {
  // expected-error @+1 {{has 1 results, but 2 are named}}
  %0:2 = "tfl.abs"(%x) : (tensor<2xf32>) -> tensor<2xf32>
  return
}

// -----

func.func @f(%x: tensor<2xf32>) {
  // expected-error @+1 {{unknown operation 'tfl.tahn'; did you mean 'tfl.tanh'?}}
  %0 = "tfl.tahn"(%x) : (tensor<2xf32>) -> tensor<2xf32>
  return
}

// -----

func.func @f(%x: tensor<2xf32>) {
  // expected-error @+1 {{'tfl.abs' has no short form}}
  %0 = tfl.abs %x : tensor<2xf32>
  return
}

// -----

func.func @f(%x: tensor<2xf32>) {
  // expected-error @+1 {{duplicate key 'a'}}
  "my.op"() {a = 1, a = 2} : () -> ()
  return
}

// -----

func.func @f(%x: tensor<2xf32>) {
  // expected-error @+1 {{unterminated string}}
  "my.op"() {a = "open} : () -> ()
  return
}

// -----

func.func @f(%x: tensor<2xf32>) {
  // expected-error @+1 {{unbalanced ']'}}
  "my.op"() {a = #my.attr<(]>} : () -> ()
  return
}

// -----

func.func @f(%x: tensor<2xf32>) {
  // expected-error @+1 {{undefined alias '!missing'}}
  "my.op"() : () -> !missing
  return
}

// -----

func.func @f(%x: tensor<2xf32>) {
  // expected-error @+1 {{do not have its type's shape, [3]}}
  %0 = arith.constant dense<[1.0, 2.0]> : tensor<3xf32>
  return
}

// -----

func.func @f(%x: tensor<2xf32>) {
  // expected-error @+1 {{do not have its type's shape, [2, 2]}}
  %0 = arith.constant dense<[[1, 2, 3], [4]]> : tensor<2x2xi32>
  return
}

// -----

func.func @f(%x: tensor<2xf32>) {
  // expected-error @+1 {{expected a comma}}
  %0 = arith.constant dense<[1 2]> : tensor<1xi32>
  return
}

// -----

func.func @f(%x: tensor<2xf32>) {
  // expected-error @+1 {{expected numbers}}
  %0 = arith.constant dense<[1, x]> : tensor<2xi32>
  return
}

// -----

func.func @f(%x: tensor<2xf32>) {
  // expected-error @+1 {{256 is not a value of i8}}
  %0 = arith.constant dense<256> : tensor<2xi8>
  return
}

// -----

func.func @f(%x: tensor<2xf32>) {
  // expected-error @+1 {{-1 is not a value of ui8}}
  %0 = arith.constant dense<-1> : tensor<2xui8>
  return
}

// -----

func.func @f(%x: tensor<2xf32>) {
  // expected-error @+1 {{1.5 is not a value of i32}}
  %0 = arith.constant dense<1.5> : tensor<2xi32>
  return
}

// -----

func.func @f(%x: tensor<2xf32>) {
  // expected-error @+1 {{true is not a value of f32}}
  %0 = arith.constant dense<true> : tensor<2xf32>
  return
}

// -----

func.func @f(%x: tensor<2xf32>) {
  // expected-error @+1 {{takes 8 bytes, but the hex string has 2}}
  %0 = arith.constant dense<"0x0000"> : tensor<2xf32>
  return
}

// -----

func.func @f(%x: tensor<2xf32>) {
  // expected-error @+1 {{pairs of hex digits}}
  %0 = arith.constant dense<"0xZZ"> : tensor<1xi8>
  return
}

// -----

func.func @f(%x: tensor<2xf32>) {
  // expected-error @+1 {{a constant needs a static shape}}
  %0 = arith.constant dense<1.0> : tensor<?xf32>
  return
}

// -----

func.func @f(%x: tensor<2xf32>) {
  // expected-error @+1 {{a constant needs a ranked tensor type}}
  %0 = arith.constant dense<1.0> : tensor<*xf32>
  return
}

// -----

func.func @f(%x: tensor<2xf32>) {
  // expected-error @+1 {{over the limit of 16 GiB}}
  %0 = arith.constant dense<1.0> : tensor<1000000x1000000xf32>
  return
}

// -----

func.func @f(%x: tensor<2xf32>) {
  // expected-error @+1 {{expected a number, or a constant tensor}}
  %0 = arith.constant "text"
  return
}

// -----

// expected-error @+1 {{name all of a function's arguments, or none}}
func.func @f(%x: f32, f32) {
}

// -----

// expected-error @+1 {{tensor<3xi16> takes 6 bytes, but the hex string has 4}}
%0 = arith.constant dense_resource<short> : tensor<3xi16>
{-# dialect_resources: { builtin: { short: "0x0200000001000201" } } #-}

// -----

// expected-error @+1 {{expected '#-}' to end this section}}
{-# dialect_resources: {

// -----

func.func @main(%x: tensor<2xf32>) {
  // expected-error @+1 {{this form is not read; write "stablehlo.slice"(operands)}}
  %0 = stablehlo.slice %x [0:1] : (tensor<2xf32>) -> tensor<1xf32>
  return
}
