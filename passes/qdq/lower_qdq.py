"""`-lower-qdq`: the `qdq` dialect as `tfl` ops."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, f32, f64
from xdsl.dialects.func import ReturnOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from qopt.dialects import qdq, tfl
from qopt.dialects.errors import QoptError
from qopt.dialects.quant import params_of, quantized_type
from qopt.dialects.tensors import element_type, numpy_dtype, shape_of
from qopt.numerics.params import QuantParams, Storage
from qopt.passes.analysis.flow import called_functions, function_name
from qopt.passes.qdq import qdq_arithmetic
from qopt.passes.support import edit
from qopt.passes.support.builder import Trace, Traced


@dataclass(frozen=True)
class LowerQdqPass(ModulePass):
    """Replace `qdq` ops by `tfl` ops that give the same values on LiteRT, ties, limits and NaN included.

    Constant parameters become a quantized type, with `tfl.quantize` and `tfl.dequantize`, if LiteRT has those
    kernels (float32 with 8 bits, or with 16 bits, one scale and zero point 0) and the integers are seen only by `qdq`
    ops with the same parameters or by the model's caller; an entry function's signature then shows the type.
    Everything else becomes arithmetic.

    No scale makes LiteRT's QUANTIZE exact on its own: it breaks ties by position and multiplies by a reciprocal. So
    its input is first rounded to a whole number of steps, where every kernel agrees. DEQUANTIZE is exact if the zero
    point is 0 or the scale is a power of two, and otherwise its last bits are corrected in the same way.

    float64 has no kernels, so it is an error unless the op's operands are all constant.
    """

    name = "lower-qdq"

    exact: bool = field(
        default=True,
        metadata={"help": "If false, use LiteRT's kernels bare for any nearest rounding: faster, but ties may differ."},
    )

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        ops = [inner for inner in edit.ops_in(op) if isinstance(inner, qdq.AffineOp) and not _fold(inner)]
        if not ops:
            return
        types = _QuantizedTypes(op, ops)
        types.retype_arguments()
        for inner in ops:
            trace, params = Trace(inner), types.of(inner)
            if params is None:
                result = _arithmetic(inner, trace)
            elif isinstance(inner, qdq.QuantizeOp):
                result = self._quantize(inner, params, trace)
            else:
                result = self._dequantize(inner, params, trace)
            _replace(inner, result.standing_in_for(inner.output))
        for function in types.entry_functions:
            edit.update_signature(function)

    def _quantize(self, op: qdq.AffineOp, params: QuantParams, trace: Trace) -> Traced:
        x = trace(op.input)
        if self.exact or not op.rounding_name.startswith("nearest"):
            scale, zero_point = _parameters(op, trace)
            x = qdq_arithmetic.whole_steps(x, scale, zero_point, op.storage, op.rounding_name) * scale
        qtype = quantized_type(op.output.type, params)
        return trace.insert(tfl.QuantizeOp.of(x.astype(np.float32).value, qtype, op.location))

    def _dequantize(self, op: qdq.AffineOp, params: QuantParams, trace: Trace) -> Traced:
        stored = tfl.constant_value(op.input)
        if stored is None:
            x = trace.insert(tfl.DequantizeOp.of(op.input, op.location))
        else:
            x = trace.dequantized_constant(stored, params)
        scale = _parameter(op, op.scale, trace)
        if self.exact and any(params.zero_points) and not qdq_arithmetic.is_power_of_two(scale):
            return np.rint(x / scale) * scale  # pyright: ignore[reportReturnType]
        return x


class _QuantizedTypes:
    """Decides which integer tensors become quantized ones. `tfl` has no cast between the two."""

    def __init__(self, module: ModuleOp, ops: list[qdq.AffineOp]) -> None:
        self.params: dict[Operation, QuantParams | None] = {op: _kernel_params(op) for op in ops}
        called = called_functions(module)
        self.entry_functions = {op for op in edit.functions(module) if function_name(op) not in called}

    def retype_arguments(self) -> None:
        for function in self.entry_functions:
            for argument in edit.entry_block(function).args:
                readers = (user for user in edit.users(argument) if isinstance(user, qdq.DequantizeOp))
                params = next((self.params[reader] for reader in readers), None)
                if params and self._users_accept(argument, params):
                    edit.retype(argument, quantized_type(argument.type, params))

    def of(self, op: qdq.AffineOp) -> QuantParams | None:
        """The quantized type of the op's integers, once the op that gives them has been lowered."""
        params = self.params[op]
        if isinstance(op, qdq.QuantizeOp):
            return params if params and self._users_accept(op.output, params) else None
        return params if params_of(op.input.type) or tfl.constant_value(op.input) is not None else None

    def _users_accept(self, value: SSAValue, params: QuantParams) -> bool:
        return all(
            use.operation.parent_op() in self.entry_functions
            if type(use.operation) is ReturnOp
            else use.index == 0 and self.params.get(use.operation) == params
            for use in value.uses
        )


def _kernel_params(op: qdq.AffineOp) -> QuantParams | None:
    """The op's parameters, if they are constant and LiteRT's DEQUANTIZE takes them."""
    params = constant_params(op)
    if params is None or params.storage.bits == 8:
        return params
    return params if params.storage.bits == 16 and params.axis is None and params.zero_point == 0 else None


def constant_params(op: qdq.AffineOp) -> QuantParams | None:
    """The op's parameters as those of a quantized type, if they are constant."""
    scale = tfl.constant_value(op.scale)
    zero_point = tfl.constant_value(op.zero_point) if op.zero_point else np.zeros((), int)
    if scale is None or zero_point is None or element_type(op.real_and_stored[0]) != f32:
        return None
    bits, axis = 8 * op.storage.itemsize, op.axis_index
    if axis is not None:
        shape = shape_of(op.input.type) or ()
        axis %= len(shape)
        if shape[axis] < 0:
            return None
    scales, zero_points = (tuple(values.ravel().tolist()) for values in np.broadcast_arrays(scale, zero_point))
    return QuantParams(Storage.of(bits, signed=op.storage.kind == "i"), scales, zero_points, axis)


def lower_to_arithmetic(module: ModuleOp) -> None:
    """Lowers every `qdq` op with no use of quantized types, so that plain integers stay plain."""
    for op in edit.ops_in(module):
        if isinstance(op, qdq.AffineOp) and not _fold(op):
            _replace(op, _arithmetic(op, Trace(op)).value)


def _fold(op: qdq.AffineOp) -> bool:
    """Fold a constant op, unless it is a dequantize that can keep its constant small by running on LiteRT."""
    double = f64 in map(element_type, op.operand_types)
    if (double or isinstance(op, qdq.QuantizeOp)) and (constant := op.folded()):
        _replace(op, Trace(op).insert(constant).value)
        return True
    if double:
        raise QoptError(f"LiteRT has no float64 arithmetic to run {op.name}; use f32, or constant operands", op)
    return False


def _arithmetic(op: qdq.AffineOp, trace: Trace) -> Traced:
    scale, zero_point = _parameters(op, trace)
    if isinstance(op, qdq.QuantizeOp):
        return qdq_arithmetic.quantize(trace(op.input), scale, zero_point, op.storage, op.rounding_name)
    real = qdq_arithmetic.dequantize(trace(op.input), scale, zero_point, op.storage)
    return real.astype(numpy_dtype(element_type(op.output.type)))


def _parameters(op: qdq.AffineOp, trace: Trace) -> tuple[Any, Any]:
    zero_point = _parameter(op, op.zero_point, trace) if op.zero_point else np.zeros((), op.storage)
    return _parameter(op, op.scale, trace).astype(np.float32), zero_point


def _parameter(op: qdq.AffineOp, value: SSAValue, trace: Trace) -> Any:
    """An array if `value` is constant and a traced tensor if not, shaped to broadcast along the op's axis."""
    constant = tfl.constant_value(value)
    parameter = trace(value) if constant is None else constant
    rank, axis = len(shape_of(op.input.type) or ()), op.axis_index
    if axis is None or axis % rank == rank - 1:
        return parameter
    return parameter.reshape([*(parameter.shape or ()), *[1] * (rank - 1 - axis % rank)])


def _replace(op: qdq.AffineOp, value: SSAValue) -> None:
    constants = {operand.owner for operand in op.operands if tfl.constant_value(operand) is not None}
    edit.replace(op, value)
    for constant in constants:
        if isinstance(constant, Operation) and edit.is_unused(constant):
            edit.erase(constant)
