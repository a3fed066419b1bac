"""Beside 16-bit activations, int8 weights set the error. A second layer can add what the first one's rounding lost."""

from typing import cast

import numpy as np
from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.ir import Operation, SSAValue

from qopt.formats.flatbuffer import export_model
from qopt.numerics.params import Storage
from qopt.numerics.weights import quantize_weights
from qopt.passes.analysis.graph import Copy
from qopt.passes.analysis.layers import ACTIVATION, Layer
from qopt.passes.scales.recorded import Recorded
from qopt.passes.support import edit
from qopt.passes.support.builder import Trace
from qopt.runtime.evaluator import Evaluator, Trial
from qopt.runtime.workers import Pending


def layers_to_double(errors: list[tuple[Layer, float]], budget: float, least: float) -> list[Operation]:
    """Those that remove most error for their size, within a budget of weights. Each removes at least `least`."""
    chosen = []
    for layer, error in sorted(errors, key=lambda pair: -pair[1] / pair[0].weights.size):
        if error >= least and layer.weights.size <= budget:
            chosen.append(layer.op)
            budget -= layer.weights.size
    return chosen


def start_rounding_error(module: ModuleOp, layer: Layer, evaluator: Evaluator, trial: Trial) -> Pending[float]:
    """What rounding this layer's weights costs the worst output of the float model."""
    copy = Copy.of(module)
    layer._replace(op=copy.ops[layer.op], weights=_rounded(layer)).store()
    errors = evaluator.start(bytes(export_model(copy.module)), trial)
    return lambda: max(errors().values())


def double(op: Operation, recorded: dict[SSAValue, Recorded]) -> None:
    """layer(x)  becomes  rounded(x) + remainder(x), where both terms have the sum's range"""
    layer = cast(Layer, Layer.of(op))
    activation, uses = layer.op.option(ACTIVATION), edit.uses(layer.result)
    op.properties[ACTIVATION] = StringAttr("NONE")
    trace = Trace(cast(Operation, op.next_op), op.location)
    second = op.clone()
    total = trace(layer.result) + trace.insert(second)
    cast(Operation, total.value.owner).properties[ACTIVATION] = StringAttr(activation)
    edit.redirect(uses, total.value)

    rounded = _rounded(layer)
    layer._replace(weights=rounded).store()
    layer._replace(op=second, weights=layer.weights - rounded, bias=np.zeros_like(layer.bias)).store()
    record = recorded[total.value] = recorded[layer.result]
    recorded[layer.result] = recorded[second.results[0]] = record._replace(group=None)


def _rounded(layer: Layer) -> np.ndarray:
    stored, params = quantize_weights(layer.weights, Storage.of(8, narrow=True), layer.roles.channel_axis)
    return params.dequantize(stored)
