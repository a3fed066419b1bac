"""Writes a plan's parameters for activations into the IR, as quantize and dequantize ops."""

from collections.abc import Iterator
from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import ReturnOp
from xdsl.ir import SSAValue, Use

from qopt.dialects.quant import quantized_type
from qopt.dialects.tensors import is_float
from qopt.dialects.tfl import ReadVariableOp
from qopt.dialects.tfl.interface import PortType
from qopt.numerics.params import QuantParams, Storage
from qopt.passes.analysis.graph import activations, is_conduit, is_constant, real_constant
from qopt.passes.scales.groups import Group, ScaleGroups, becomes_integer, finite_range
from qopt.passes.scales.plan import Plan, range_params
from qopt.passes.scales.recorded import take_statistics, write_statistics
from qopt.passes.support import edit
from qopt.passes.support.keep_float import keeps_float
from qopt.targets import find_target

_INT8, _UINT8, _INT16 = Storage.of(8), Storage.of(8, signed=False), Storage.of(16)


class _Rounded(NamedTuple):
    """A float value, and the parameters that it was last rounded to, if any."""

    value: SSAValue
    params: QuantParams | None = None


def annotate_from_statistics(
    module: ModuleOp, target_name: str, io: PortType | None, bits: int, weight_bits: int
) -> Plan:
    target, recorded = find_target(target_name), take_statistics(module)
    groups = ScaleGroups(module, recorded, io or target.io)
    plan = Plan.from_statistics(groups, target, bits, weight_bits)
    # The int16 state within a fused op is in no group, and keeps its statistics.
    inner = [state.reads[0] for state in groups.states if state.kind == "fused" and not groups.of_state(state)]
    inner = [value for value in inner if value in recorded and all(map(becomes_integer, edit.users(value)))]
    annotate(plan)
    write_statistics({value: recorded[value] for value in inner})
    return plan


def annotate(plan: Plan) -> None:
    """Each value is rounded where it is made, and converted once for all the users that need other parameters."""
    given = dict(_given_params(plan))
    uses = [use for op in edit.ops_in(plan.groups.module) for use in edit.operand_uses(op)]
    wanted = {use: _wanted_params(plan, use, given) for use in uses if is_float(edit.value_of(use).type)}

    # Nothing would keep the pair of an unused input or read, which needs its type all the same.
    for value, params in given.items():
        if value.first_use is None and _is_input_or_read(plan, value):
            edit.retype(value, quantized_type(value.type, params))
    for entry in plan.groups.entries:
        edit.update_signature(entry)
    given = {value: params for value, params in given.items() if value.first_use}

    rounded = {value: _Rounded(edit.make_pair(value, params), params) for value, params in given.items()}
    conversions: dict[tuple[SSAValue, QuantParams], _Rounded] = {}

    def convert(source: _Rounded, params: QuantParams) -> _Rounded:
        key = source.value, params
        if source.params != params and key not in conversions:
            step = _step_between(source, params)
            conversions[key] = _Rounded(
                edit.make_pair((convert(source, step) if step else source).value, params), params
            )
        return conversions.get(key, source)

    for use, params in wanted.items():
        source = rounded.get(edit.value_of(use)) or _Rounded(edit.value_of(use))
        edit.set_operand(use.operation, use.index, (convert(source, params) if params else source).value)


def _is_input_or_read(plan: Plan, value: SSAValue) -> bool:
    op = edit.producer(value)
    if op:
        return type(op) is ReadVariableOp
    return value.owner.parent_op() in plan.groups.entries and plan.groups.io != "float32"


def _given_params(plan: Plan) -> Iterator[tuple[SSAValue, QuantParams]]:
    """What a float op or a float variable gives is not rounded until an integer op reads it."""
    groups = plan.groups
    float_reads = {read for state in groups.states if state.keeps_float for read in state.reads}
    for value in activations(groups.module):
        op, group = edit.producer(value), groups.of.get(value)
        if group is None or keeps_float(op) or value in float_reads:
            continue
        if op and becomes_integer(op):
            yield value, plan.result_params(op, value)
        elif op is None and value.owner.parent_op() in groups.entries:
            yield value, _port_params(plan, group)
        else:
            yield value, plan.params(group, plan.bits(group))


def _wanted_params(plan: Plan, use: Use, given: dict[SSAValue, QuantParams]) -> QuantParams | None:
    """None if the value will do as it is given, or is a constant that gets its parameters from its own values."""
    op, value, groups = use.operation, edit.value_of(use), plan.groups
    needed = groups.needs.get(use)
    if type(op) is ReturnOp and op.parent_op() in groups.entries:
        return _output_params(plan, value, needed or groups.of.get(value), is_rounded=value in given)
    if needed:
        return plan.params(needed, plan.bits(needed) if is_conduit(op) else plan.op_bits(op))
    return plan.operand_params(op, use.index) if value in groups.of and becomes_integer(op) else None


def _output_params(plan: Plan, value: SSAValue, group: Group | None, is_rounded: bool) -> QuantParams | None:
    if plan.groups.io == "float32" and not is_rounded:
        return None
    if group:
        return _port_params(plan, group)
    if (constant := real_constant(value)) is None:
        return None
    if plan.groups.io == "uint8":
        return _with_sign(range_params(finite_range(constant), 8), signed=False)
    return range_params(finite_range(constant), 16 if plan.wide else 8)


def _port_params(plan: Plan, group: Group) -> QuantParams:
    if plan.groups.io == "uint8":
        return _with_sign(plan.params(group, 8), signed=False)
    return plan.params(group, plan.bits(group))


def _step_between(source: _Rounded, params: QuantParams) -> QuantParams | None:
    """Not every runtime converts directly between uint8 and int16, or from float to uint8. Those go by way of int8."""
    if source.params is None:
        return _with_sign(params, True) if params.storage == _UINT8 and not is_constant(source.value) else None
    if {source.params.storage, params.storage} == {_UINT8, _INT16}:
        return _with_sign(params if params.storage == _UINT8 else source.params, True)
    return None


def _with_sign(params: QuantParams, signed: bool) -> QuantParams:
    """The same levels as int8 if they were uint8, or the other way round."""
    return QuantParams(_INT8 if signed else _UINT8, (params.scale,), (params.zero_point + (-128 if signed else 128),))
