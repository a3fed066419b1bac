"""Writes decided scales into the IR, as quantize and dequantize ops."""

from typing import cast

from xdsl.ir import Operation, SSAValue

from qopt.dialects.quant import quantized_type
from qopt.dialects.tfl import DequantizeOp, QuantizeOp
from qopt.numerics.params import QuantParams
from qopt.passes.cleanup.tidy import respelled
from qopt.passes.scales.propagation import Operand, Propagation, Scale
from qopt.passes.support import edit


def write_scales(function: Operation, decided: Propagation) -> None:
    arguments = edit.entry_block(function).args
    results = [value for value in decided.scales if edit.producer(value)]
    for value in (*arguments, *results):
        scale = decided.scales.get(value)
        if scale is None or scale.params is None:
            continue
        if not scale.given:
            if not decided.may_pair(value):
                continue
            _copy_constant(value, scale)
            value = edit.add_pair(value, scale.params, scale.volatile)
        if scale.produced:
            _requantize_result(cast(Operation, value.owner), scale.produced)
        if scale.wanted:
            _requantize_operands(value, scale.wanted)


def _copy_constant(value: SSAValue, scale: Scale) -> None:
    for (user, index), params in scale.private.items():
        constant = cast(Operation, value.owner)
        copy = respelled(constant, type(constant))
        edit.insert_after(constant, copy)
        edit.set_operand(user, index, edit.make_pair(copy.results[0], params, volatile=True))


def _requantize_result(quantize: Operation, params: QuantParams) -> None:
    """op -> quantize  becomes  op -> quantize to `params` -> quantize"""
    value = quantize.operands[0]
    first = QuantizeOp.of(value, quantized_type(value.type, params), edit.location_of(value))
    edit.insert_after(value.owner, first)
    edit.set_operand(quantize, 0, first.results[0])


def _requantize_operands(value: SSAValue, wanted: dict[QuantParams, list[Operand]]) -> None:
    """value -> dequantize -> user  becomes  value -> quantize -> dequantize -> user, for the users that want it"""
    location, last = edit.location_of(value), value.owner
    restore = edit.sole_user(value)
    all_leave = restore is not None and len(edit.uses(restore.results[0])) == sum(map(len, wanted.values()))
    for params, operands in wanted.items():
        requantize = QuantizeOp.of(value, quantized_type(value.type, params), location)
        edit.insert_after(last, requantize)
        last = requantize
        if restore is not None and all_leave:
            edit.set_operand(restore, 0, requantize.results[0])
            all_leave = False
            continue
        user, index = operands[0]
        last = DequantizeOp.build(requantize.results, [user.operands[index].type], location)
        edit.insert_after(requantize, last)
        for user, index in operands:
            edit.set_operand(user, index, last.results[0])
