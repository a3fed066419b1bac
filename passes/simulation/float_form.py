"""Gives a module's quantized values the type float32, and remembers what each was."""

from collections.abc import Iterator
from typing import Any, cast

import numpy as np
from xdsl.dialects.builtin import FunctionType, ModuleOp, f32
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, Block, Operation, SSAValue

from qopt.dialects import quantfork, tfl
from qopt.dialects.errors import op_error
from qopt.dialects.quant import params_of, quantized_type
from qopt.dialects.tensors import element_type, is_float, numpy_dtype, shape_of, static_shape, with_element_type
from qopt.dialects.tf_type import ResourceType
from qopt.dialects.tfl.properties import INTERMEDIATES
from qopt.dialects.traits import StateOperands
from qopt.numerics.params import QuantParams
from qopt.passes.support import edit
from qopt.passes.support.builder import Trace, Traced
from qopt.passes.support.constants import dequantized_constant, float_attr, quantized_constant

Types = dict[SSAValue, QuantParams]


class FloatForm:
    """Rewrites `module`, which then rounds no activation but those that a cast reads. Statistics are dropped.

    `types` has the parameters that each float value stands for, and `replaced` the new value for each that is gone.
    With `rounds_constants`, a quantize op of a constant still rounds.
    """

    def __init__(self, module: ModuleOp, rounds_constants: bool = True) -> None:
        for op in edit.ops_in(module):
            if isinstance(op, quantfork.StatsOp):
                edit.replace(op, op.operands[0])
            elif isinstance(op, quantfork.CastOp):
                edit.substitute(op, _as_tfl(op))
        ops = edit.ops_in(module)
        self.types: Types = {
            value: found for op in ops for value in _defined_by(op) if (found := params_of(value.type))
        }
        self.replaced: dict[SSAValue, SSAValue] = {}
        self._rounds_constants = rounds_constants
        # Dequantize ops go last, so that until then only what was quantized is among the `types`.
        for op in sorted(ops, key=lambda op: isinstance(op, tfl.DequantizeOp)):
            self._retype(op)

    def _retype(self, op: Operation) -> None:
        if isinstance(op, tfl.QConstOp) and tfl.constant_value(op.output) is not None:
            self._replace(op, Trace(op).insert(dequantized_constant(op.output, _real(op.output.type))))
            return
        for value in _defined_by(op):
            edit.retype(value, _real(value.type))
        if isinstance(op, FuncOp):
            sides = op.function_type.inputs, op.function_type.outputs
            op.function_type = FunctionType.from_lists(*(list(map(_real, side)) for side in sides))
        elif any(value in self.types for value in (*op.operands, *op.results)):
            self._mend(op)

    def _mend(self, op: Operation) -> None:
        """Most ops need nothing: their float kernels take the real values."""
        trace = Trace(op)
        if isinstance(op, tfl.QuantizeOp | tfl.NumericVerifyOp):
            self._replace(op, self._own_copy(op))
        elif isinstance(op, tfl.DequantizeOp):
            self._replace(op, trace(op.input).astype(numpy_dtype(element_type(op.output.type))))
        elif self._reads_bytes(op):
            self._replace(op, self._reinterpreted(op))
        elif isinstance(op, tfl.CustomOp | tfl.BitcastOp | tfl.DensifyOp | tfl.PseudoSparseQConstOp):
            self._keep_types(op)
        elif op.has_trait(StateOperands, value_if_unregistered=False):
            op.properties = {name: value for name, value in op.properties.items() if name not in INTERMEDIATES}

    def _own_copy(self, op: Operation) -> Traced:
        """The first operand as a value that can be rounded alone. A constant stays one, as fused ops need."""
        trace, source, result = Trace(op), op.operands[0], op.results[0]
        if float_attr(source) is None:
            return trace(source).astype(np.float32) * 1
        constant = cast(Operation, source.owner)
        if not self._rounds_constants:
            return trace.insert(constant.clone())
        stored = quantized_constant(constant, quantized_type(source.type, self.types[result]))
        return trace.insert(dequantized_constant(stored.results[0], source.type))

    def _reads_bytes(self, op: Operation) -> bool:
        """Whether the op goes between stored integers and plain numbers, with no regard to scale."""
        if isinstance(op, tfl.ReshapeOp):
            return (op.input in self.types) != (op.output in self.types)
        return isinstance(op, tfl.CastOp)

    def _reinterpreted(self, op: Operation) -> Traced:
        trace, result = Trace(op), op.results[0]
        x: Any = trace(op.operands[0])
        if params := self.types.get(x.value):
            # All its users must see the same level, as when a table's index also gives the offset from that entry.
            x = trace(round_uses(x.value, params))
            self.types[x.value] = params
            scales, zero_points = _broadcast(params, x)
            x = np.rint(x / scales) + zero_points
        if isinstance(op, tfl.ReshapeOp):
            x = trace.op("reshape", [x, trace(op.shape)], shape_of(result.type), x.element)
        if result not in self.types:
            return x.astype(numpy_dtype(element_type(result.type)))
        scales, zero_points = _broadcast(self.types[result], trace(result))
        return (x.astype(np.float32) - zero_points) * scales

    def _keep_types(self, op: Operation) -> None:
        """Converts around an op whose float kernel, if it has one, may mean something else."""
        for index, value in enumerate(op.operands):
            if params := self.types.get(value):
                quantize = tfl.QuantizeOp.of(value, quantized_type(value.type, params))
                edit.set_operand(op, index, Trace(op).insert(quantize).value)
                if stored := edit.dequantized(value):
                    edit.replace(quantize, stored)
        for result in op.results:
            if params := self.types.pop(result, None):
                edit.retype(result, quantized_type(result.type, params))
                edit.insert_after(op, restore := tfl.DequantizeOp.of(result, op.location))
                edit.replace_uses(result, restore.output, but=restore)
                self.types[restore.output], self.replaced[result] = params, restore.output

    def _replace(self, op: Operation, new: Traced) -> None:
        old = op.results[0]
        if old in self.types:
            self.types[new.value] = self.types.pop(old)
        self.replaced[old] = new.value
        edit.replace(op, new.value)


def _as_tfl(cast_op: quantfork.CastOp) -> Operation:
    """A cast between floats and a quantized type converts, and any other keeps the stored integers."""
    source, result = cast_op.operands[0], cast_op.results[0].type
    if is_float(source.type) and params_of(result):
        return tfl.QuantizeOp.of(source, result, cast_op.location)
    if params_of(source.type) and is_float(result):
        return tfl.DequantizeOp.of(source, cast_op.location)
    return tfl.CastOp.build([source], [result], cast_op.location)


def _defined_by(op: Operation) -> Iterator[SSAValue]:
    yield from op.results
    yield from (argument for region in op.regions for block in region.blocks for argument in block.args)


def _real(type_: Attribute) -> Attribute:
    element = element_type(type_)
    if isinstance(element, ResourceType):
        return with_element_type(type_, ResourceType(tuple(map(_real, element.data))))
    return with_element_type(type_, f32) if params_of(type_) else type_


def round_uses(value: SSAValue, params: QuantParams) -> SSAValue:
    """Gives every user of a float value the nearest that `params` can hold, and returns that."""
    uses, owner = edit.uses(value), value.owner
    trace = Trace(
        cast(Operation, owner.first_op if isinstance(owner, Block) else owner.next_op), edit.location_of(value)
    )
    result = rounded(trace(value), params).value
    edit.redirect(uses, result)
    return result


def rounded(x: Traced, params: QuantParams) -> Traced:
    """The nearest real values that `params` can hold."""
    scales, zero_points = _broadcast(params, x)
    steps: Any = x / scales
    nearest = np.sign(steps) * np.floor(np.abs(steps) + 0.5) * scales
    storage = params.storage
    with np.errstate(over="ignore"):  # An end beyond float32 clamps nothing.
        low, high = (np.float32(end - zero_points) * np.float32(scales) for end in (storage.min, storage.max))
    # Clamping comes last because LiteRT runs a product in place, and may then overwrite it while it is still needed.
    return nearest.at_least(low).at_most(high)


def _broadcast(params: QuantParams, x: Traced) -> tuple[Any, Any]:
    if params.axis is not None and (static_shape(x.value.type) if params.blocks else x.shape) is None:
        raise op_error(x.trace.anchor, "has a tensor with several scales but no known shape; give it one")
    scales, zero_points = params.broadcast(x.shape or ())
    return scales, zero_points.astype(np.float64)
