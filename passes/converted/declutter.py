"""`-declutter`: the ops that a change of framework leaves behind."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import prod

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from qopt.dialects import tfl
from qopt.dialects.tensors import is_float, numpy_dtype, shape_of, static_shape
from qopt.dialects.tfl import TflOp, constant_value
from qopt.dialects.traits import Homogeneous, Linear, Pointwise, Weighted, trait
from qopt.passes.analysis.expressions import expressions_ending_at
from qopt.passes.analysis.graph import is_constant
from qopt.passes.analysis.layers import ACTIVATION, made_by, only_reshapes
from qopt.passes.cleanup.tidy import erase_dead_ops
from qopt.passes.support import edit
from qopt.passes.support.builder import Trace, Traced
from qopt.passes.support.constants import float_values
from qopt.passes.support.keep_float import unmarked_ops

_FUSABLE = {tfl.ReluOp: "RELU", tfl.Relu6Op: "RELU6"}
_PROBES = 1e-6, 1e-2, 7.0, 1e4, 1e30


def _order(value: SSAValue) -> tuple[int, ...] | None:
    """The permutation of the transpose that gives `value`."""
    transpose = made_by(value, tfl.TransposeOp)
    order = transpose and constant_value(transpose.perm)
    return None if order is None or shape_of(value.type) is None else tuple((order % len(order)).tolist())


def _reshaped(x: Traced, shape: Sequence[int]) -> Traced:
    while (source := made_by(x.value, TflOp)) and only_reshapes(source):
        x = x.trace(source.operands[0])
    return x if x.shape == tuple(shape) else x.reshape(shape)


def _transposed(x: Traced, order: Sequence[int]) -> Traced:
    if (earlier := _order(x.value)) and (source := edit.producer(x.value)):
        x, order = x.trace(source.operands[0]), [earlier[axis] for axis in order]
    if list(order) == sorted(order):
        return x
    shape, moved = [x.dims[axis] for axis in order], [axis for axis in order if x.dims[axis] != 1]
    if moved == sorted(moved) and -1 not in shape:
        return _reshaped(x, shape)
    return x.trace.op("transpose", [x, x.trace.constant(order, np.int32)], shape, x.element)


def _merge_moves(op: TflOp) -> Traced | None:
    """Transposes and reshapes merge with their like. A move or a reduction of unit axes is a reshape."""
    x, shape = Trace(op)(op.operands[0]), static_shape(op.results[0].type)
    if (order := _order(op.results[0])) and x.shape is not None:
        moved = [axis for axis in order if x.dims[axis] != 1]
        return _transposed(x, order) if _order(x.value) or (moved == sorted(moved) and shape) else None
    if shape is None or static_shape(x.value.type) is None:
        return None
    is_idle = isinstance(op, tfl.GatherOp) and x.dims[op.option("axis")] == 1
    is_idle |= isinstance(op, tfl.MeanOp | tfl.SumOp | tfl.ReduceMaxOp | tfl.ReduceMinOp)
    if is_idle and prod(shape) == prod(x.dims):
        return _reshaped(x, shape)
    source = made_by(x.value, TflOp)
    return _reshaped(x, shape) if only_reshapes(op) and source and only_reshapes(source) else None


def _sink_transposes(op: TflOp) -> Traced | None:
    """f(transpose(a), transpose(b))  becomes  transpose(f(a, b)), which may then meet its inverse"""
    if not (trait(op, Pointwise) or isinstance(op, tfl.LeakyReluOp | tfl.PReluOp)):
        return None
    tensors = [value for value in op.operands if constant_value(value) is None]
    order = _order(tensors[0]) if tensors else None
    if not order or any(_order(value) != order or value.type != op.results[0].type for value in tensors):
        return None
    if any(user is not op for value in tensors for user in edit.users(value)):
        return None
    trace, inverse, operands = Trace(op), np.argsort(order).tolist(), []
    for value in op.operands:
        if (constant := constant_value(value)) is None:
            operands.append(_transposed(trace(value), inverse).value)
        else:
            turned = np.array(constant, ndmin=len(order)).transpose(inverse)
            operands.append(value if constant.size == 1 else trace.constant(turned).value)
    type_ = operands[op.operands.index(tensors[0])].type
    return _transposed(trace.insert(type(op).build(operands, [type_], op.location, **op.properties)), order)


def _fuse_activation(op: TflOp) -> Traced | None:
    """relu(reshape(layer(x)))  becomes  reshape(layer'(x))"""
    if type(op) not in _FUSABLE:
        return None
    value = op.operands[0]
    while (source := made_by(value, TflOp, used_once=True)) and only_reshapes(source):
        value = source.operands[0]
    can_fuse = source and source.option(ACTIVATION) and (trait(source, Weighted) or trait(source, Linear))
    if not (source and can_fuse) or isinstance(source, tfl.TransposeConvOp):  # Older runtimes ignore it there.
        return None
    source.properties[ACTIVATION] = StringAttr(_FUSABLE[type(op)])
    return Trace(op)(op.operands[0])


def _recover_leaky_relu(op: TflOp) -> Traced | None:
    """Any spelling of it, such as  relu(x) + a * (x - abs(x)) / 2"""
    for expression in expressions_ending_at(op, by_channel=True) if isinstance(op, tfl.AddOp | tfl.SubOp) else []:
        if not all(
            trait(part, Homogeneous) or trait(part, Linear) or isinstance(part, tfl.NegOp) for part in expression.ops
        ):
            break
        slope = np.asarray(-expression(np.array(-1.0)))
        lines = [(x, x) for x in _PROBES] + [(-x, -x * slope) for x in _PROBES]
        if len(expression.ops) > 2 and all(np.allclose(expression(np.array(x)), y, 1e-6, 0) for x, y in lines):
            x = Trace(op)(expression.input)
            if slope.ndim == 0:
                return x.trace.op("leaky_relu", [x], x.shape, x.element, alpha=float(slope))
            return x.trace.op("prelu", [x, x.trace.constant(slope, np.float32)], x.shape, x.element)
    return None


def _as_dense_layer(op: TflOp) -> Traced | None:
    """A product with one constant matrix is a layer, whose weights can have a scale for each channel."""
    matrix = float_values(op.y) if isinstance(op, tfl.BatchMatMulOp) and not op.option("adj_x") else None
    x = Trace(op)(op.operands[0])
    if matrix is None or prod(matrix.shape[:-2]) != 1 or len(x.shape or ()) < matrix.ndim or is_constant(x.value):
        return None
    matrix = matrix.reshape(matrix.shape[-2:])
    return x.dense(matrix if op.option("adj_y") else matrix.T)


def _zero_product(op: TflOp) -> Traced | None:
    """Exporters multiply an unused integer input by zero, to keep it in the graph."""
    shape = static_shape(op.results[0].type)
    if not isinstance(op, tfl.MulOp) or shape is None or is_float(op.output.type):
        return None
    zeros = [values for values in map(constant_value, op.operands) if values is not None and not values.any()]
    is_integer = zeros and zeros[0].dtype.kind == "i" and zeros[0].dtype == numpy_dtype(Trace(op)(op.output).element)
    return Trace(op).constant(np.zeros(shape, zeros[0].dtype)) if is_integer else None


def _rewrite(module: ModuleOp, rules: Sequence[Callable[[TflOp], Traced | None]]) -> None:
    for op in unmarked_ops(module):
        is_simple = op.operands and len(op.results) == 1
        if is_simple and (simpler := next(filter(None, (rule(op) for rule in rules)), None)):
            edit.replace(op, simpler.value)
    erase_dead_ops(module)


@dataclass(frozen=True)
class DeclutterPass(ModulePass):
    """Removes what converters from ONNX and PyTorch add to a float model, and keeps its values.

    Transposes sink through elementwise ops and cancel, reshapes merge, a ReLU joins the layer before it, a leaky ReLU
    that was spelt out is one op again, a product with a constant matrix is a fully connected op, and an integer times
    zero is zero. Leaves alone ops marked `qopt.keep_float`.
    """

    name = "declutter"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        _rewrite(op, [_as_dense_layer, _recover_leaky_relu, _merge_moves, _zero_product])
        _rewrite(op, [_sink_transposes, _merge_moves])
        _rewrite(op, [_fuse_activation])
