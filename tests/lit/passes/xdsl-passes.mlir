// xDSL's own passes work on tfl ops.
// RUN: qopt %s -dce | filecheck %s --check-prefix=DCE
// RUN: qopt %s -apply-pdl | qopt | filecheck %s --check-prefix=PDL
// RUN: qopt %s -convert-pdl-to-pdl-interp -o %t
// RUN: qopt %s -apply-pdl-interp=pdl-interp-file=%t | filecheck %s --check-prefix=PDL

!f = tensor<2xf32>
!h = tensor<*x!tf_type.resource>

// Only what has no effect goes: not an assign, a range or an unknown op.
// DCE-LABEL: @main
// DCE-NEXT: tfl.var_handle
// DCE-NEXT: tfl.neg
// DCE-NEXT: tfl.add
// DCE-NEXT: quantfork.stats
// DCE-NEXT: my.op
// DCE-NEXT: tfl.assign_variable
// DCE-NEXT: return

// PDL: %[[DIFFERENCE:.*]] = tfl.sub %arg0, %arg1 {fused_activation_function = "RELU"}
// PDL: "tfl.assign_variable"(%0, %[[DIFFERENCE]])
func.func @main(%x: !f, %y: !f) {
  %handle = "tfl.var_handle"() <{shared_name = "v"}> : () -> !h
  %read = "tfl.read_variable"(%handle) : (!h) -> !f
  %one = arith.constant dense<1.0> : !f
  %unused = tfl.pow %read, %one : !f
  %negated = "tfl.neg"(%y) : (!f) -> !f
  %sum = tfl.add %x, %negated {fused_activation_function = "RELU"} : !f
  %stats = "quantfork.stats"(%x) <{layerStats = dense<[0.0, 1.0]> : !f}> : (!f) -> !f
  "my.op"(%x) : (!f) -> ()
  "tfl.assign_variable"(%handle, %sum) : (!h, !f) -> ()
  return
}

pdl.pattern : benefit(1) {
  %type = pdl.type
  %x = pdl.operand
  %y = pdl.operand
  %activation = pdl.attribute
  %neg = pdl.operation "tfl.neg" (%y : !pdl.value) -> (%type : !pdl.type)
  %negated = pdl.result 0 of %neg
  %add = pdl.operation "tfl.add" (%x, %negated : !pdl.value, !pdl.value)
      {"fused_activation_function" = %activation} -> (%type : !pdl.type)
  pdl.rewrite %add {
    %sub = pdl.operation "tfl.sub" (%x, %y : !pdl.value, !pdl.value)
        {"fused_activation_function" = %activation} -> (%type : !pdl.type)
    pdl.replace %add with %sub
  }
}
