"""Runs several copies of a float model as one batch, each in its own lane.

A streaming step spends its time on fetching weights and starting ops, and lanes share both. They lie one after the
other along the first axis of every tensor.
"""

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import ReturnOp
from xdsl.ir import Operation, SSAValue

from qopt.dialects import tfl
from qopt.dialects.tensors import element_type, shape_of, tensor_type
from qopt.dialects.tfl import TflOp, constant_value
from qopt.dialects.traits import Pointwise, Weighted
from qopt.passes.analysis.graph import Copy, defined_by, is_constant, real_constant
from qopt.passes.support import edit
from qopt.passes.support.builder import Trace, Traced
from qopt.targets.workload import dims

_BY_ELEMENT = "tfl.leaky_relu", "tfl.prelu", "tfl.squared_difference", "tfl.fake_quant"
_BY_IMAGE = "tfl.average_pool_2d", "tfl.max_pool_2d", "tfl.resize_nearest_neighbor", "tfl.resize_bilinear"
_BY_ROW = "tfl.softmax", "tfl.log_softmax", "tfl.l2_normalization"
_RESHAPES = "tfl.reshape", "tfl.squeeze", "tfl.expand_dims"
_JOINS = "tfl.pack", "tfl.concatenation"
_REDUCTIONS = "tfl.mean", "tfl.sum", "tfl.reduce_max", "tfl.reduce_min"
_PADS = "tfl.pad", "tfl.padv2", "tfl.mirror_pad"
_SPLIT_AXES = {"tfl.split": 0, "tfl.split_v": 2}


class Lanes(NamedTuple):
    module: ModuleOp
    width: int
    """How many lanes there are."""
    values: dict[SSAValue, SSAValue]
    """What holds each of the original's values, for all lanes."""


def in_lanes(module: ModuleOp, width: int) -> Lanes | None:
    """None if some op would mix the lanes, or is not known to keep them apart. `module` is left as it is."""
    ops = edit.ops_in(module)
    if not all(_fits(value) for op in ops for value in defined_by(op) if _varies(value)):
        return None
    copy, replaced = Copy.of(module), dict[SSAValue, SSAValue]()
    for op in ops:
        for value in filter(_varies, defined_by(op)):
            edit.retype(copy.values[value], tensor_type(_widened(dims(value), width), element_type(value.type)))
    for op in ops:
        new = copy.ops[op]
        if results := _rebuilt(op, new, width):
            for old, result in zip(new.results, results, strict=True):
                edit.replace_uses(old, result.value)
                replaced[old] = result.value
            edit.erase(new)
        elif not _adapt(op, new, width):
            return None
    for function in edit.functions(copy.module):
        edit.update_signature(function)
    return Lanes(copy.module, width, {value: replaced.get(new, new) for value, new in copy.values.items()})


def _varies(value: SSAValue) -> bool:
    return not is_constant(value) and not isinstance(value.owner, tfl.VarHandleOp | tfl.NoValueOp)


def _fits(value: SSAValue) -> bool:
    return min(shape_of(value.type) or [0]) > 0


def _widened(shape: Sequence[int], width: int) -> list[int]:
    return [shape[0] * width, *shape[1:]]


def _rebuilt(op: Operation, new: Operation, width: int) -> list[Traced] | None:
    """The results of an op that only reshapes, or that joins or splits along the first axis, by way of flat rows."""
    if not isinstance(op, TflOp):
        return None
    is_on_first_axis = op.name in (*_JOINS, "tfl.unpack") and _axis(op) == 0
    if not (is_on_first_axis or op.name in _RESHAPES) or not all(map(_varies, op.results)):
        return None
    trace, count = Trace(new), len(op.results)
    if is_on_first_axis and len(op.operands) > 1:
        _tile_constants(op, new, width)
        parts = [trace(value).reshape([width, prod(dims(value)) // width]) for value in new.operands]
        parts = [trace.concatenate(parts, 1).activated(op.option("fused_activation_function"))]
    elif count > 1:
        size = prod(dims(op.results[0]))
        rows = trace(new.operands[0]).reshape([width, count * size])
        parts = [rows.part(1, index * size, (index + 1) * size) for index in range(count)]
    else:
        parts = [trace(new.operands[0])]
    return [part.reshape(dims(result)) for part, result in zip(parts, new.results, strict=True)]


def _axis(op: TflOp) -> int:
    return op.option("axis") % max(len(dims(value)) for value in (*op.operands, *op.results))


def _adapt(op: Operation, new: Operation, width: int) -> bool:
    """Gives `new` the constants that it needs. Returns whether it keeps the lanes apart."""
    if isinstance(op, tfl.AssignVariableOp | ReturnOp) or op.name in _JOINS:
        return _tile_constants(op, new, width)
    varying = [value for value in op.operands if _varies(value)]
    if isinstance(op, tfl.ReadVariableOp) or not any(map(_varies, op.results)):
        return not varying
    if not varying or not isinstance(op, TflOp):
        return False
    shape = dims(op.results[0])
    if op.get_trait(Pointwise) or op.name in _BY_ELEMENT:
        is_aligned = all(len(dims(value)) == len(shape) and dims(value)[0] == shape[0] for value in varying)
        return is_aligned and (shape[0] == 1 or _tile_constants(op, new, width, len(shape)))
    if op.name == "tfl.batch_matmul":
        return len(shape) > 2 and all(dims(value)[:-2] == shape[:-2] for value in varying) and _shares(op, shape)
    if len(varying) > 1:
        return False
    if op.name == "tfl.transpose_conv":
        _set_first(new, 0, width * shape[0])
    if roles := op.get_trait(Weighted):
        return varying[0] is op.operands[roles.input] and len(shape) > 1
    return _spares_first_axis(op, new, dims(varying[0]), width)


def _shares(op: Operation, shape: Sequence[int]) -> bool:
    """Whether each constant operand is the same for all indices of the first axis."""
    return all(_varies(value) or len(dims(value)) < len(shape) or dims(value)[0] == 1 for value in op.operands)


def _spares_first_axis(op: TflOp, new: Operation, shape: Sequence[int], width: int) -> bool:
    def constant(index: int) -> np.ndarray:
        return np.array(constant_value(op.operands[index])).ravel()

    if op.name in _REDUCTIONS:
        return bool((constant(1) % len(shape)).all())
    if op.name in _SPLIT_AXES:
        return constant(_SPLIT_AXES[op.name])[0] % len(shape) != 0
    if op.name == "tfl.transpose":
        return constant(1)[0] == 0
    if op.name in _PADS:
        return not constant(1)[:2].any()
    if op.name == "tfl.strided_slice":
        is_plain = not (op.option("ellipsis_mask") or op.option("new_axis_mask") or op.option("shrink_axis_mask") & 1)
        if not is_plain or constant(3)[0] != 1:
            return False
    if op.name in ("tfl.slice", "tfl.strided_slice"):
        _set_first(new, 1, 0)
        _set_first(new, 2, width * shape[0])
        return dims(op.results[0])[0] == shape[0]
    return op.name in (*_BY_IMAGE, "tfl.unpack") or (op.name in _BY_ROW and len(shape) > 1)


def _tile_constants(op: Operation, new: Operation, width: int, rank: int | None = None) -> bool:
    """Gives each lane its own copy of the constant operands, or of those of this rank that have several rows."""
    for index, value in enumerate(op.operands):
        array = real_constant(value)
        if array is None or (rank and (array.ndim < rank or len(array) == 1)):
            continue
        if not array.ndim:
            return False
        edit.set_operand(new, index, Trace(new).constant(np.concatenate([array] * width)).value)
    return True


def _set_first(op: Operation, index: int, number: int) -> None:
    numbers = np.array(constant_value(op.operands[index]))
    numbers[0] = number
    edit.set_operand(op, index, Trace(op).constant(numbers).value)
