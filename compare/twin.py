"""A quantized model's float twin: its graph and its rounded weights, with activations that are not rounded."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import cast

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from qopt.compare.lookups import expand_lookups
from qopt.compare.names import type_name
from qopt.dialects.context import make_context
from qopt.dialects.quant import params_of
from qopt.dialects.tensors import dense, is_float
from qopt.dialects.tfl import DequantizeOp, QConstOp, QuantizeOp, constant_value, interface
from qopt.dialects.traits import Linear, trait
from qopt.formats.flatbuffer import export_model
from qopt.numerics.params import QuantParams, Storage
from qopt.passes.analysis.flow import entry_functions
from qopt.passes.analysis.graph import Copy, is_conduit, is_mover
from qopt.passes.calibration.simulation import with_rounding
from qopt.passes.simulation.float_form import FloatForm, round_uses
from qopt.passes.state.initialize_variables import InitializeVariablesPass
from qopt.passes.support import edit
from qopt.passes.support.keep_float import operator_name
from qopt.targets.cost import elements

_MOST_BITS = 16  # What rounding to more loses is lost in float32 too.
_KERNEL_STORAGES = Storage.of(8), Storage.of(8, signed=False), Storage.of(16)
"""What LiteRT's own conversions round to, which is far quicker than arithmetic."""
_AVERAGING_OPTIONS = {"filter_height", "align_corners"}


@dataclass(eq=False)
class Layer:
    """Some of the twin's values, which one op of the quantized model rounds, and how it rounds each."""

    name: str
    operator: str
    values: dict[SSAValue, QuantParams] = field(default_factory=dict)

    @property
    def type(self) -> str:
        return type_name(next(iter(self.values.values())).storage)


class Twin:
    def __init__(self, quantized: ModuleOp, fed_back: Collection[str]) -> None:
        """The inputs named in `fed_back` get what an output has rounded already."""
        self.module = Copy.of(quantized).module
        InitializeVariablesPass().apply(make_context(), self.module)
        lookups = expand_lookups(self.module)
        ops = edit.ops_in(self.module)
        self.activations = [*_input_layers(self.module, fed_back), *_op_layers(ops, lookups)]
        self.weights = _weight_layers(ops)
        replaced = FloatForm(self.module).replaced
        for layer in (*self.activations, *self.weights):
            layer.values = {replaced.get(value, value): params for value, params in layer.values.items()}

    def rounding(self, layers: Sequence[Layer]) -> bytes:
        """The file of the twin, with the values of these layers rounded."""
        values = {value: params for layer in layers for value, params in layer.values.items()}
        if all(params.storage in _KERNEL_STORAGES and params.axis is None for params in values.values()):
            return with_rounding(self.module, values)
        copy = Copy.of(self.module)
        for value, params in values.items():
            round_uses(copy.values[value], params)
        return bytes(export_model(copy.module))

    def disturbing(self, layers: Sequence[Layer]) -> bytes:
        """The file of the twin, with as much noise on these weights as rounding them to nearest would add."""
        constants = {cast(Operation, value.owner): params for layer in layers for value, params in layer.values.items()}
        kept, random = {op: op.properties["value"] for op in constants}, np.random.default_rng(0)
        try:
            for op, params in constants.items():
                values = cast(np.ndarray, constant_value(op.results[0]))
                steps = params.broadcast(values.shape)[0].astype(np.float32)
                op.properties["value"] = dense(values + steps * (random.random(values.shape, np.float32) - 0.5))
            return bytes(export_model(self.module))
        finally:
            for op, value in kept.items():
                op.properties["value"] = value


def _weight_layers(ops: list[Operation]) -> list[Layer]:
    """The quantized constants, by the last op that reads each."""
    layers: dict[Operation, Layer] = {}
    for op in ops:
        if not isinstance(op, QConstOp) or (stored := constant_value(op.output)) is None:
            continue
        users = []
        for user in edit.users(op.output):
            users += edit.users(user.results[0]) if _converts(user) else [user]
        users = [user for user in users if user.results and not is_conduit(user)]
        if users and stored.min(initial=0) < stored.max(initial=0) and (values := _rounded([op.output])):
            layers.setdefault(users[-1], Layer(_name(users[-1]), operator_name(users[-1]))).values.update(values)
    return list(layers.values())


def _converts(op: Operation) -> bool:
    return type(op) in (QuantizeOp, DequantizeOp)


def _name(op: Operation) -> str:
    return next(iter(interface.result_names(op)), None) or operator_name(op)


def _rounded(values: Sequence[SSAValue]) -> dict[SSAValue, QuantParams]:
    found = {value: params for value in values if (params := params_of(value.type))}
    return {value: p for value, p in found.items() if p.storage.bits <= _MOST_BITS}


def _input_layers(module: ModuleOp, fed_back: Collection[str]) -> list[Layer]:
    return [
        Layer(port.name or "input", "input", values)
        for function in entry_functions(module)
        for port, argument in zip(interface.inputs(function), function.args, strict=True)
        if port.name not in fed_back and (values := _rounded([argument]))
    ]


def _op_layers(ops: list[Operation], lookups: Collection[Operation]) -> list[Layer]:
    return [
        Layer(_name(op), "GATHER" if op in lookups else operator_name(op), values)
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
