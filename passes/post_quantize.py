"""`-post-quantize`: quantized inputs and outputs, and no leftover conversions."""

from dataclasses import dataclass, field
from math import prod
from typing import cast

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass

from qopt.dialects.quant import params_of
from qopt.dialects.tensors import shape_of
from qopt.dialects.tfl import QConstOp, QuantizeOp, constant_value
from qopt.dialects.traits import FixedOutput, Quantizable, Rearranges, Recurrent, SameScale, StateOperands, trait
from qopt.passes.analysis.flow import called_functions, function_name
from qopt.passes.cleanup.tidy import erase_dead_ops, gather_constants, tidy
from qopt.passes.fusion.fusion import quantized_source
from qopt.passes.fusion.volatile import remove_volatile_pairs
from qopt.passes.scales.constraints import custom_code, permutation, shares_scale
from qopt.passes.support import edit
from qopt.passes.support.constants import stored_constant
from qopt.passes.support.options import custom_op_flags
from qopt.passes.support.rules import LITERT
from qopt.passes.support.tolerance import Tolerance


def _may_rescale(op: Operation) -> bool:
    """Whether the op can be given any result scale. One that has kept a constraint so far is not made to break it."""
    if not trait(op, Quantizable) or trait(op, FixedOutput) or shares_scale(op, LITERT):
        return False
    if trait(op, SameScale) or trait(op, Recurrent):
        return params_of(op.results[0].type) not in [params_of(operand.type) for operand in op.operands]
    return True


def _fold_requantize(quantize: QuantizeOp) -> None:
    """quantize(op(...))  becomes  op(...), where both give one integer type"""
    value, wanted = quantize.input, quantize.output.type
    source, old, new = edit.producer(value), params_of(value.type), params_of(wanted)
    alike = old and new and (old.storage[:2], old.axis) == (new.storage[:2], new.axis)
    if source and alike and value.has_one_use() and _may_rescale(source):
        edit.retype(value, wanted)
        edit.replace(quantize, value)


def _fold_rearranged_constant(op: Operation, kind: Rearranges) -> bool:
    """reshape(constant) and transpose(constant)  become  a quantized constant"""
    qtype = op.results[0].type
    stored, params, shape = constant_value(op.operands[0]), params_of(qtype), shape_of(qtype)
    order = permutation(op)
    if stored is None or params is None or shape is None or (kind.permutation and order is None):
        return False
    moved = stored.transpose(order) if order else stored
    if moved.size != prod(shape):
        return False
    edit.substitute(op, stored_constant(moved, qtype, op))
    return True


def _fold(function: Operation) -> bool:
    """Returns whether an op may have been left unused."""
    folded = False
    for op in edit.ops_in(function):
        if type(op) is QuantizeOp:
            _fold_requantize(op)
        elif (kind := trait(op, Rearranges)) and type(edit.producer(op.operands[0])) is QConstOp:
            folded |= _fold_rearranged_constant(op, kind)
    return folded


def _quantize_signature(function: Operation) -> None:
    block = edit.entry_block(function)
    for argument in block.args:
        if type(quantize := edit.sole_user(argument)) is QuantizeOp:
            edit.retype(argument, quantize.output.type)
            edit.replace(quantize, argument)
    if (end := block.last_op) and block.next_block is None:
        for index, value in enumerate(end.operands):
            if value.has_one_use() and (source := quantized_source(value)):
                edit.set_operand(end, index, source)
                edit.erase(cast(Operation, value.owner))
    edit.update_signature(function)


@dataclass(frozen=True)
class PostQuantizePass(ModulePass):
    """Cleans up after `-quantize`.

    An argument that is only quantized, and a result that is only dequantized, take the quantized type. A requantize
    folds into an op that can rescale, a reshape or transpose folds into a quantized constant, and a `volatile` pair
    that no op absorbed goes. So do unused ops, fused recurrent ones included. Leaves alone the type of a function
    that another one calls.
    """

    name = "post-quantize"
    tolerance = Tolerance(moves_roundings=True)

    emit_quant_adaptor_ops: bool = field(default=False, metadata={"help": "Keep inputs and outputs float."})
    enable_no_side_effect: tuple[str, ...] = field(
        default=(), metadata={"help": "Custom ops that may be removed when unused: MyOp=true,..."}
    )

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        removable = {code for code, pure in custom_op_flags(self, "enable_no_side_effect").items() if pure}
        functions = edit.functions(op)
        called = called_functions(op) if len(functions) > 1 else ()
        for function in functions:
            gather_constants(function)
            erase_dead_ops(function, lambda op: bool(trait(op, StateOperands)) or custom_code(op) in removable)
            changed = _fold(function)
            if not self.emit_quant_adaptor_ops and function_name(function) not in called:
                _quantize_signature(function)
            if remove_volatile_pairs(function, keep_boundary=True) or changed:
                tidy(function)
                _fold(function)
