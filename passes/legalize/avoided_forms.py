"""Forms of ops that some target refuses or gets wrong, at any width, in terms of forms that it runs."""

import numpy as np
from xdsl.dialects.builtin import i1

from qopt.dialects.tensors import is_float, shape_of
from qopt.dialects.tfl import TflOp, constant_value
from qopt.passes.legalize import identities
from qopt.passes.legalize.identities import Rule, static_result
from qopt.passes.support.builder import Traced
from qopt.targets import Form

_MOST_JOINED = 10


def _concatenation(op: TflOp, *parts: Traced) -> Traced | None:
    if len(parts) <= _MOST_JOINED or any(part.shape is None for part in parts):
        return None
    trace, axis = parts[0].trace, op.option("axis")
    starts = range(0, len(parts), _MOST_JOINED)
    return trace.concatenate([trace.concatenate(parts[start : start + _MOST_JOINED], axis) for start in starts], axis)


def _space_to_batch(op: TflOp, x: Traced, block: Traced, paddings: Traced) -> Traced | None:
    """Its kernel pads with the integer 0, and not with the zero point."""
    widths, trace = constant_value(paddings.value), x.trace
    if widths is None or not widths.any() or x.shape is None:
        return None
    margins = np.pad(widths, [(1, len(x.shape) - 1 - len(widths)), (0, 0)])
    shape = [size if size < 0 else size + added for size, added in zip(x.shape, margins.sum(1).tolist(), strict=True)]
    padded = trace.op("pad", [x, trace.constant(margins)], shape, x.element)
    operands = [padded, block, trace.constant(0 * widths)]
    return trace.op("space_to_batch_nd", operands, shape_of(op.results[0].type), x.element)


def _strided_slice(op: TflOp, x: Traced, begin: Traced, end: Traced, strides: Traced) -> Traced | None:
    """`x[i]` or `x[:, i]`. Its kernel wants constant bounds, while that of SLICE does not."""
    shape, steps = static_result(op), constant_value(strides.value)
    if shape is None or constant_value(begin.value) is not None or steps is None or (steps != 1).any():
        return None
    axes = np.arange(len(x.dims))
    indexed, from_start, to_end = (op.option(f"{name}_mask") >> axes & 1 for name in ("shrink_axis", "begin", "end"))
    is_whole = from_start & to_end | (axes >= len(steps))
    if op.option("ellipsis_mask") or op.option("new_axis_mask") or not (indexed | is_whole).all():
        return None
    if missing := len(axes) - len(steps):
        begin = x.trace.concatenate([begin, x.trace.constant([0] * missing, np.int32)], 0)
    begin = begin * indexed
    from_end = begin.clip(-1, 0) * np.negative(x.dims)
    return x.block(begin + from_end, np.where(indexed, 1, x.dims).tolist()).reshape(shape)


def _reduce_any(op: TflOp, x: Traced, axes: Traced) -> Traced:
    operands = [x.apply("logical_not"), axes]
    return x.trace.op("reduce_all", operands, shape_of(op.results[0].type), i1, **op.properties).apply("logical_not")


def _expand_dims(op: TflOp, x: Traced, axis: Traced) -> Traced | None:
    shape = shape_of(op.results[0].type)
    return x.reshape(shape) if shape is not None and shape.count(-1) < 2 else None


def _unless_float(rule: Rule) -> Rule:
    """Masks and indices, for which no `Kernels` trait speaks."""
    return lambda op, *operands: None if is_float(op.results[0].type) else rule(op, *operands)


AVOIDED: dict[Form, dict[str, Rule]] = {
    Form.LONG_CONCATENATION: {"tfl.concatenation": _concatenation},
    Form.PADDED_SPACE_TO_BATCH: {"tfl.space_to_batch_nd": _space_to_batch},
    Form.RUN_TIME_STRIDED_SLICE: {"tfl.strided_slice": _strided_slice},
    Form.REDUCE_ANY: {"tfl.reduce_any": _reduce_any},
    Form.MOVED_INTEGERS: {
        "tfl.expand_dims": _unless_float(_expand_dims),
        "tfl.gather": _unless_float(identities.gather),
        "tfl.tile": _unless_float(identities.tile),
    },
}
