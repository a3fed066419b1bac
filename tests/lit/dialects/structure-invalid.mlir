// RUN: qopt %s -split-input-file -verify-diagnostics

func.func @use_before_definition() {
  // expected-error @+1 {{'tfl.abs' op uses operand #0 before its definition}}
  %0 = "tfl.abs"(%1) : (tensor<f32>) -> tensor<f32>
  %1 = arith.constant dense<1.0> : tensor<f32>
  return
}

// -----

%0 = arith.constant dense<1.0> : tensor<f32>
func.func @captures() -> tensor<f32> {
  // expected-error @+1 {{or outside its region}}
  return %0 : tensor<f32>
}

// -----

// expected-error @+1 {{has a block that does not end in a terminator}}
func.func @no_return() {
  %0 = arith.constant 1 : i32
}

// -----

func.func @early_return() {
  // expected-error @+1 {{must be the last operation in its block}}
  func.return
  func.return
}

// -----

func.func @wrong_result(%x: f32) -> i32 {
  // expected-error @+1 {{same types as the function output types}}
  return %x : f32
}

// -----

func.func private @twice()
// expected-error @+1 {{redefines the symbol '@twice'}}
func.func private @twice()

// -----

func.func @missing_callee() {
  // expected-error @+1 {{calls '@nowhere', which is not a function of this module}}
  call @nowhere() : () -> ()
  return
}

// -----

func.func @wrong_call(%x: f32) {
  // expected-error @+1 {{must have the type of '@wrong_call', (f32) -> ()}}
  call @wrong_call() : () -> ()
  return
}

// -----

// expected-error @+1 {{needs a 'value' of its result's type, i32}}
%0 = "arith.constant"() {value = 1.0 : f32} : () -> i32

// -----

// An op with a location of its own is still reported where it is written.
// expected-error @+1 {{takes no operands or regions}}
"arith.constant"() {value = 1.0 : f32} : () -> () loc("layer")

// -----

// expected-error @+1 {{has arguments that do not fit its type, (f32) -> ()}}
func.func @wrong_arguments(f32) {
^bb0(%x: i32):
  return
}

// -----

// expected-error @+1 {{needs a 'sym_name' and a 'function_type'}}
"func.func"() <{sym_name = "untyped"}> ({}) : () -> ()

// -----

// expected-error @+1 {{has an invalid 'function_type'}}
"func.func"() <{sym_name = "f", function_type = f32}> ({}) : () -> ()

// -----

// expected-error @+1 {{needs one dictionary of attributes for each argument}}
"func.func"() <{sym_name = "f", function_type = () -> (), arg_attrs = [{}]}> ({}) : () -> ()

// -----

// expected-error @+1 {{holds one region of one block}}
"builtin.module"() : () -> ()
