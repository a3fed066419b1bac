"""A quantized model's float twin: its graph and its rounded weights, with activations that are not rounded."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import cast

import numpy as np
from xdsl.dialects.builtin import ModuleOp, f32
from xdsl.ir import Operation, SSAValue

from qopt.dialects.context import make_context
from qopt.dialects.quant import params_of
from qopt.dialects.tensors import dense, is_float, with_element_type
from qopt.dialects.tfl import CastOp, DequantizeOp, QConstOp, QuantizeOp, constant_value, interface
from qopt.dialects.traits import Linear, trait
from qopt.formats.flatbuffer import export_model
from qopt.numerics.affine import along_axis
from qopt.numerics.params import QuantParams
from qopt.passes.analysis.flow import entry_functions
from qopt.passes.analysis.graph import Copy, is_conduit, is_mover
from qopt.passes.calibration.simulation import with_rounding
from qopt.passes.state.initialize_variables import InitializeVariablesPass
from qopt.passes.support import edit
from qopt.passes.support.builder import Trace
from qopt.passes.support.constants import dequantized_constant
from qopt.passes.support.keep_float import operator_name
from qopt.targets.cost import elements

_MOST_BITS = 16  # What rounding to more loses is lost in float32 too.
_AVERAGING_OPTIONS = {"filter_height", "align_corners"}


@dataclass(eq=False)
class Layer:
    """Some of the twin's values, which one op of the quantized model rounds, and how it rounds each."""

    name: str
    operator: str
    values: dict[SSAValue, QuantParams] = field(default_factory=dict)

    @property
    def type(self) -> str:
        storage = next(iter(self.values.values())).storage
        return f"{'' if storage.signed else 'u'}int{storage.bits}"


class Twin:
    def __init__(self, quantized: ModuleOp, fed_back: Collection[str]) -> None:
        """The inputs named in `fed_back` get what an output has rounded already."""
        self.module = Copy.of(quantized).module
        InitializeVariablesPass().apply(make_context(), self.module)
        ops = edit.ops_in(self.module)
        for op in ops:
            _keep_stored_operand(op)
        self.activations = [*_input_layers(self.module, fed_back), *_op_layers(ops)]
        self._weights_of: dict[Operation, Layer] = {}
        moved = self._make_float(ops)
        self.weights = list(self._weights_of.values())
        for layer in self.activations:
            layer.values = {moved.get(value, value): params for value, params in layer.values.items()}

    def rounding(self, layers: Sequence[Layer]) -> bytes:
        """The file of the twin, with the values of these layers rounded."""
        return with_rounding(self.module, {value: params for layer in layers for value, params in layer.values.items()})

    def disturbing(self, layers: Sequence[Layer]) -> bytes:
        """The file of the twin, with as much noise on these weights as rounding them to nearest would add."""
        constants = {cast(Operation, value.owner): params for layer in layers for value, params in layer.values.items()}
        kept, random = {op: op.properties["value"] for op in constants}, np.random.default_rng(0)
        try:
            for op, params in constants.items():
                values = cast(np.ndarray, constant_value(op.results[0]))
                steps = along_axis(np.array(params.scales, np.float32), params.axis, values.ndim)
                op.properties["value"] = dense(values + steps * (random.random(values.shape, np.float32) - 0.5))
            return bytes(export_model(self.module))
        finally:
            for op, value in kept.items():
                op.properties["value"] = value

    def _make_float(self, ops: list[Operation]) -> dict[SSAValue, SSAValue]:
        """Returns what stands for the result of each quantize op."""
        moved = {}
        for op in ops:
            if type(op) is QConstOp and constant_value(op.results[0]) is not None:
                self._dequantize(op)
                continue
            for value in (*op.results, *(arg for region in op.regions for b in region.blocks for arg in b.args)):
                if params_of(value.type):
                    edit.retype(value, with_element_type(value.type, f32))
            if type(op) is QuantizeOp:  # A product keeps a value of its own, which can be rounded alone.
                moved[op.results[0]] = (Trace(op)(op.operands[0]) * 1).value
                edit.replace(op, moved[op.results[0]])
            elif type(op) is DequantizeOp and is_float(op.operands[0].type):
                edit.replace(op, op.operands[0])
        for function in edit.functions(self.module):
            edit.update_signature(function)
        return moved

    def _dequantize(self, op: Operation) -> None:
        value, params = op.results[0], cast(QuantParams, params_of(op.results[0].type))
        constant = dequantized_constant(value, with_element_type(value.type, f32))
        users = [u for user in edit.users(value) for u in (edit.users(user.results[0]) if _converts(user) else [user])]
        users = [user for user in users if user.results and not is_conduit(user)]
        stored = cast(np.ndarray, constant_value(value))
        if users and params.storage.bits <= _MOST_BITS and stored.min(initial=0) < stored.max(initial=0):
            layer = self._weights_of.setdefault(users[-1], Layer(_name(users[-1]), operator_name(users[-1])))
            layer.values[constant.results[0]] = params
        edit.substitute(op, constant)


def _converts(op: Operation) -> bool:
    return type(op) in (QuantizeOp, DequantizeOp)


def _keep_stored_operand(op: Operation) -> None:
    """A cast reads the integers themselves, say to index a table, so its operand has to stay rounded."""
    if isinstance(op, CastOp) and (params := params_of((value := op.operands[0]).type)):
        edit.retype(value, with_element_type(value.type, f32))
        stored = edit.add_pair(value, params)
        edit.set_operand(op, 0, stored)
        edit.retype(value, stored.type)


def _name(op: Operation) -> str:
    return next(iter(interface.result_names(op)), None) or operator_name(op)


def _rounded(values: Sequence[SSAValue]) -> dict[SSAValue, QuantParams]:
    found = {value: params for value in values if (params := params_of(value.type))}
    return {value: p for value, p in found.items() if p.axis is None and p.storage.bits <= _MOST_BITS}


def _input_layers(module: ModuleOp, fed_back: Collection[str]) -> list[Layer]:
    return [
        Layer(port.name or "input", "input", values)
        for function in entry_functions(module)
        for port, argument in zip(interface.inputs(function), function.args, strict=True)
        if port.name not in fed_back and (values := _rounded([argument]))
    ]


def _op_layers(ops: list[Operation]) -> list[Layer]:
    return [
        Layer(_name(op), operator_name(op), values)
        for op in ops
        if type(op) is not QConstOp and (values := _rounded(op.results))
        if not _hands_on(op, values.values()) and not _relabels(op)
    ]


def _hands_on(op: Operation, results: Collection[QuantParams]) -> bool:
    """Whether the results of `op` are on the levels that its operands are on already."""
    if is_conduit(op) or not (type(op) is QuantizeOp or is_mover(op)) or _AVERAGING_OPTIONS & op.properties.keys():
        return is_conduit(op)
    given = [params_of(value.type) for value in op.operands if params_of(value.type) or is_float(value.type)]
    return all(given) and len({(params.scale, params.bounds) for params in (*given, *results) if params}) == 1


def _relabels(op: Operation) -> bool:
    """Whether `op` is a sum or product with a scalar that gives the same integers under other parameters."""
    if not (linear := trait(op, Linear)) or len(op.operands) != 2 or elements(op.operands[1]) != 1:
        return False
    given, factor, wanted = (params_of(value.type) for value in (*op.operands, op.results[0]))
    if not (given and factor and wanted) or (scalar := constant_value(op.operands[1])) is None:
        return False
    ends = (np.multiply if linear.product else np.add)(given.bounds, factor.dequantize(scalar).item())
    return given.storage == wanted.storage and np.allclose(ends, wanted.bounds, rtol=1e-5, atol=wanted.scale / 4)
