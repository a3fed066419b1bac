"""`-restore-floats`: a partly quantized model, as a float one that remembers its parameters."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, f32
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from qopt.dialects import tfl
from qopt.dialects.errors import QoptError
from qopt.dialects.quant import params_of
from qopt.dialects.tensors import is_float, static_shape, tensor_type, to_array, with_element_type
from qopt.dialects.tf_type import ResourceType
from qopt.dialects.tfl import constant_value, interface
from qopt.dialects.tfl.properties import INTERMEDIATES
from qopt.dialects.traits import Weighted, trait
from qopt.numerics.params import QuantParams, Storage
from qopt.passes.analysis.graph import defined_by, is_conduit, is_mover
from qopt.passes.analysis.trained import exact_weights, trained_params
from qopt.passes.cleanup.equality import is_storage
from qopt.passes.cleanup.tidy import erase_dead_ops
from qopt.passes.converted.sparse import densified
from qopt.passes.support import edit
from qopt.passes.support.builder import Trace
from qopt.passes.support.constants import float_values


def _densify(op: Any) -> None:
    type_, params = op.results[0].type, params_of(op.results[0].type)
    try:
        stored = to_array(op.properties["compressed_data"])
        dense = densified(stored, op.properties["s_param"].data, static_shape(type_) or ())
    except (ValueError, IndexError, KeyError):
        raise QoptError("this sparse constant's indices do not fit its values; export the model again", op) from None
    constant = tfl.QConstOp.of(dense, params, op.location) if params else tfl.ConstOp.of(dense, op.location)
    edit.substitute(op, constant)


def _round_constant(op: tfl.QuantizeOp | tfl.FakeQuantOp, values: np.ndarray) -> None:
    if isinstance(op, tfl.FakeQuantOp):
        params = trained_params(op)
        edit.replace(op, Trace(op).dequantized_constant(params.quantize(values), params).value)
    elif params := params_of(op.output.type):
        edit.substitute(op, tfl.QConstOp.of(params.quantize(values), params, op.location))


def _restore_constant(op: Operation, params: QuantParams, stored: np.ndarray) -> None:
    """Weights that integer kernels can take keep their integers, behind a dequantize. The rest become float."""
    for restore in [user for user in edit.users(op.results[0]) if isinstance(user, tfl.DequantizeOp)]:
        edit.replace(restore, op.results[0])
    trace = Trace(op)
    if exact := exact_weights(op.results[0], stored, params):
        restored = trace.dequantized_constant(*exact)
    else:
        constant = tfl.ConstOp.of(params.dequantize(stored).astype(np.float32), op.location)
        constant.attributes.update(op.attributes if is_storage(op) else {})
        restored = trace.insert(constant)
    edit.replace(op, restored.value)


def _is_rounded_here(value: SSAValue) -> bool:
    """Whether a quantized value gets its levels where it is made, and not from an operand that is only handed on."""
    op = edit.producer(value)
    if op is None:
        owner = value.owner.parent_op()
        return isinstance(owner, FuncOp) and interface.is_entry(owner)
    is_moved = is_mover(op) and {params_of(operand.type) for operand in op.operands} - {None} == {params_of(value.type)}
    return not (is_moved or is_conduit(op))


def _add_rounding(value: SSAValue, params: QuantParams) -> None:
    low, high = params._replace(storage=Storage.of(params.storage.bits, params.storage.signed)).bounds
    options = {"min": low, "max": high, "num_bits": params.storage.bits, "narrow_range": False}
    rounding = tfl.FakeQuantOp.build([value], [value.type], edit.location_of(value), **options)
    edit.insert_after(value.owner, rounding)
    edit.replace_uses(value, rounding.output, but=rounding)


def _restore_activations(module: ModuleOp) -> None:
    ops = edit.ops_in(module)
    values = [value for op in ops for value in defined_by(op) if constant_value(value) is None]
    quantized = {value: params for value in values if (params := params_of(value.type))}
    for op in ops:
        if isinstance(op, tfl.CastOp) and (op.input in quantized or op.output in quantized):
            raise QoptError("this cast works on stored integers, and has no float form; start from the float model", op)
    rounded = list(filter(_is_rounded_here, quantized))
    for value in quantized:
        edit.retype(value, with_element_type(value.type, f32))
    for value in rounded:
        if quantized[value].axis is None and quantized[value].storage.bits <= 16:
            _add_rounding(value, quantized[value])
    for op in ops if quantized else []:
        if isinstance(op, tfl.QuantizeOp | tfl.DequantizeOp) and is_float(op.input.type):
            edit.replace(op, op.input)
        elif isinstance(op, tfl.VarHandleOp):
            edit.retype(op.results[0], tensor_type(None, ResourceType(())))
        for name in (*INTERMEDIATES, "quantized_bias_type"):
            op.properties.pop(name, None)
    for function in edit.functions(module):
        edit.update_signature(function)


def _recover_levels(op: Operation, roles: Weighted) -> None:
    """Converters fold the rounding of trained weights into floats. Levels of one size in all channels still show."""
    weights = float_values(op.operands[roles.weights])
    if weights is None or not weights.any() or not np.isfinite(weights).all():
        return
    params = QuantParams(Storage.of(8, narrow=True), (float(abs(weights).max()) / 127,), (0,))
    stored = params.quantize(weights)
    if np.allclose(params.dequantize(stored), weights, rtol=1e-5, atol=0):
        trace = Trace(op, edit.location_of(op.operands[roles.weights]))
        edit.set_operand(op, roles.weights, trace.dequantized_constant(stored, params).value)


@dataclass(frozen=True)
class RestoreFloatsPass(ModulePass):
    """Makes every op of a partly quantized model compute in float, and keeps what its maker chose.

    Each tensor that was quantized is rounded by a `tfl.fake_quant` to the levels that it had, which it gets again at
    8 bits. A layer's symmetric int8 or int4 weights keep their integers and scales, behind a `tfl.dequantize`. Other
    quantized constants become float, and sparse ones dense. Values stay the same, but for the kernels' rounding.
    """

    name = "restore-floats"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for inner in edit.ops_in(op):
            if "compressed_data" in inner.properties:
                _densify(inner)
            elif isinstance(inner, tfl.DensifyOp):
                edit.replace(inner, inner.input)
            elif (
                isinstance(inner, tfl.QuantizeOp | tfl.FakeQuantOp)
                and (values := float_values(inner.input)) is not None
            ):
                _round_constant(inner, values)
        for inner in edit.ops_in(op):
            if isinstance(inner, tfl.QConstOp):
                params, stored = params_of(inner.output.type), constant_value(inner.output)
                assert params and stored is not None
                _restore_constant(inner, params, stored)
        _restore_activations(op)
        ops = edit.ops_in(op)
        if any(isinstance(inner, tfl.FakeQuantOp) for inner in ops):
            for inner in ops:
                if (roles := trait(inner, Weighted)) and roles.channel_axis is not None:
                    _recover_levels(inner, roles)
        erase_dead_ops(op)
