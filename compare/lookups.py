"""An int8 look-up table rounds its input and its result. This gives the function without either."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from qopt.dialects.quant import params_of
from qopt.dialects.tensors import shape_of
from qopt.dialects.tfl import AddOp, CastOp, DequantizeOp, GatherOp, QuantizeOp, constant_value
from qopt.numerics.params import QuantParams, Storage
from qopt.passes.cleanup.tidy import erase_dead_ops
from qopt.passes.support import edit
from qopt.passes.support.builder import Trace, Traced

_ENTRIES = 256
_SMOOTHING_PASSES = 2000
_UNDER_HALF_A_STEP = 0.49


class _Lookup(NamedTuple):
    gather: GatherOp
    input: SSAValue
    given: QuantParams
    stored: np.ndarray
    result: QuantParams


def expand_lookups(module: ModuleOp) -> set[Operation]:
    """Makes each table a float function and a quantize op, and returns those quantize ops."""
    roundings: set[Operation] = set()
    for lookup in list(_lookups(module)):
        gather, trace = lookup.gather, Trace(lookup.gather)
        x = trace.insert(DequantizeOp.of(lookup.input, gather.location))
        # At int16 the rounding of one table's entries is made up by a second table, so both must stay as they are.
        if any(_is_wide(user.output) for user in edit.users(gather.output) if type(user) is QuantizeOp):
            levels = _interpolated(x, lookup.given, lookup.stored)
        elif (levels := _recognized(x, lookup)) is None:
            levels = _interpolated(x, lookup.given, _smoothed(lookup.stored))
        y = (levels - lookup.result.zero_point) * lookup.result.scale
        rounding = QuantizeOp.of(y.value, gather.output.type, gather.location)
        edit.replace(gather, trace.insert(rounding).value)
        roundings.add(rounding)
    if roundings:
        erase_dead_ops(module)
    return roundings


def _recognized(x: Traced, lookup: _Lookup) -> Traced | None:
    """The table as a multiple of a usual function, plus a constant. Entries cannot show a gate's tails."""
    stored, storage = lookup.stored, lookup.result.storage
    inputs = lookup.given.dequantize(np.arange(-128, 128)).astype(float)
    unclamped = (storage.min < stored) & (stored < storage.max)
    for name, values in ("", inputs), ("tanh", np.tanh(inputs)), ("logistic", (1 + np.tanh(inputs / 2)) / 2):
        terms = np.stack([values, np.ones(_ENTRIES)], 1)
        gain, offset = np.linalg.lstsq(terms[unclamped], stored[unclamped])[0]
        if abs((gain * values + offset).clip(storage.min, storage.max) - stored).max() <= 1:
            return (x.apply(name) if name else x) * gain + offset
    return None


def _interpolated(x: Traced, given: QuantParams, entries: np.ndarray) -> Traced:
    position = (x / given.scale + (given.zero_point - given.storage.min)).clip(0, _ENTRIES - 1)
    index = position.astype(np.int32)
    height = x.trace.constant(entries, np.float32).take(index, 0)
    slope = x.trace.constant(np.diff(entries, append=entries[-1]), np.float32).take(index, 0)
    return height + slope * (position - index.astype(np.float32))


def _lookups(module: ModuleOp) -> Iterator[_Lookup]:
    """Finds `gather(table, cast(x) + 128)`."""
    for op in edit.ops_in(module):
        if not isinstance(op, GatherOp) or shape_of(op.params.type) != (_ENTRIES,):
            continue
        shift = edit.producer(op.operands[1])
        if not isinstance(shift, AddOp) or not np.all(constant_value(shift.rhs) == _ENTRIES // 2):
            continue
        cast = edit.producer(shift.lhs)
        if not isinstance(cast, CastOp) or _is_narrowed(source := cast.operands[0]):
            continue
        given, stored, result = params_of(source.type), constant_value(op.params), params_of(op.output.type)
        if not given or not result or stored is None:
            continue
        if given.storage == Storage.of(8) and given.axis is None and result.axis is None:
            yield _Lookup(op, source, given, stored.astype(float), result)


def _is_wide(value: SSAValue) -> bool:
    params = params_of(value.type)
    return params is not None and params.storage.bits > 8


def _is_narrowed(value: SSAValue) -> bool:
    """An int16 input is rounded to int8 only to choose one of the lines that it is then followed along."""
    op = edit.producer(value)
    return isinstance(op, QuantizeOp) and _is_wide(op.input)


def _smoothed(stored: np.ndarray) -> np.ndarray:
    """A curve that bends little, and rounds to these integers."""
    curve = stored.copy()
    for _ in range(_SMOOTHING_PASSES):
        curve -= np.convolve(np.diff(curve, 2), [1, -2, 1]) / 10
        curve.clip(stored - _UNDER_HALF_A_STEP, stored + _UNDER_HALF_A_STEP, out=curve)
    return curve
