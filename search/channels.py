"""Follows each channel of a model from the layer that makes it to those that read it."""

from math import lcm
from typing import cast

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from qopt.dialects.tensors import is_float, shape_of
from qopt.dialects.tfl import ConcatenationOp, StridedSliceOp, TflOp, constant_value
from qopt.dialects.traits import Homogeneous, Pads, Rearranges, trait
from qopt.passes.analysis.flow import entry_functions, find_flows
from qopt.passes.analysis.graph import is_conduit, is_constant, is_mover
from qopt.passes.analysis.layers import ACTIVATION, Layer, channel_runs, channels
from qopt.passes.analysis.states import find_states
from qopt.passes.support import edit
from qopt.passes.support.constants import float_values

_LONGEST_PERIOD = 1 << 16


class Channels:
    """Numbers the places along the last axis of every float value, alike where they must be scaled alike.

    `scalable` and `shiftable` say, by number, whether a gain or an offset put in by the `makers` can be taken out
    again by the `readers`, with nothing else in the model noticing.
    """

    def __init__(self, module: ModuleOp) -> None:
        self.makers: list[Operation] = []
        self.readers: list[Operation] = []
        self._places: dict[SSAValue, np.ndarray] = {}
        self._count = 0
        self._links: list[tuple[np.ndarray, np.ndarray]] = []
        self._unscalable: list[SSAValue] = []
        self._unshiftable: list[SSAValue] = []

        for use, receivers in find_flows(module).items():
            self._link(edit.value_of(use), *receivers)
        for state in find_states(module):
            self._link(*state.values)
            self._unshiftable += state.values
        for entry in entry_functions(module):
            self._unscalable += [*entry.args, *cast(Operation, entry.body.block.last_op).operands]
        for op in edit.ops_in(module):
            self._follow(op)

        blocked = [[self._of(value) for value in values] for values in (self._unscalable, self._unshiftable)]
        self._numbers = _components(self._count, self._links)
        self.scalable, self.shiftable = np.ones((2, self._count), bool)
        for allowed, places in zip((self.scalable, self.shiftable), blocked, strict=True):
            allowed[self._numbers[np.concatenate([np.zeros(0, int), *places])]] = False
        self.shiftable &= self.scalable

    def __getitem__(self, value: SSAValue) -> np.ndarray:
        return self._numbers[self._places[value]]

    def __contains__(self, value: SSAValue) -> bool:
        return value in self._places

    def _of(self, value: SSAValue) -> np.ndarray:
        if value not in self._places:
            self._places[value] = np.arange(self._count, self._count + (channels(value) or 1))
            self._count += len(self._places[value])
        return self._places[value]

    def _link(self, *values: SSAValue) -> None:
        """Elements at the same position in row-major order, whatever the shapes."""
        for value in values[1:] if is_float(values[0].type) else ():
            first, other = self._of(values[0]), self._of(value)
            if (period := lcm(len(first), len(other))) > _LONGEST_PERIOD:
                self._unscalable += [values[0], value]
            else:
                self._links.append((np.resize(first, period), np.resize(other, period)))

    def _follow(self, op: Operation) -> None:
        inputs, results = ([value for value in side if is_float(value.type)] for side in (op.operands, op.results))
        if is_conduit(op) or not (inputs or results):
            return
        if results and is_constant(results[0]):
            is_zero = (values := float_values(results[0])) is not None and not values.any()
            (self._unshiftable if is_zero else self._unscalable).append(results[0])
            return
        op = cast(TflOp, op)
        if (layer := Layer.of(op)) and op.operands[layer.roles.weights].has_one_use():
            self._follow_layer(layer)
        elif trait(op, Homogeneous) and _passes_gain(op) and self._carry(op, inputs, results):
            if not is_mover(op) or op.option(ACTIVATION) == "RELU" or trait(op, Pads):
                self._unshiftable += results
        else:
            self._unscalable += [*inputs, *results]

    def _follow_layer(self, layer: Layer) -> None:
        self._of(layer.input)
        self._of(layer.result)
        if layer.weights.shape[-1] == channels(layer.input):
            self.readers.append(layer.op)
            is_padded = layer.op.option("padding") == "SAME" and layer.weights.shape[1:3] != (1, 1)
            if is_padded or layer.roles.input != 0:
                self._unshiftable.append(layer.input)
        else:
            self._unscalable.append(layer.input)
        if _passes_gain(layer.op) and len(layer.bias) == channels(layer.result):
            self.makers.append(layer.op)
            if not layer.is_linear:
                self._unshiftable.append(layer.result)
        else:
            self._unscalable.append(layer.result)

    def _carry(self, op: TflOp, inputs: list[SSAValue], results: list[SSAValue]) -> bool:
        """Link the channels of the results to those of the inputs. False if it is not clear which is which."""
        sizes = [channels(value) for value in (*inputs, *results)]
        if None in sizes:
            return False
        if runs := list(channel_runs(op, inputs[0])):
            self._links += [(self._of(inputs[0])[run], self._of(result)) for result, run in runs]
        elif type(op) is ConcatenationOp and len(set(sizes)) > 1:
            self._links.append((np.concatenate([self._of(value) for value in inputs]), self._of(results[0])))
        elif trait(op, Rearranges) or (len(set(sizes)) == 1 and _keeps_last_axis(op, [*inputs, *results])):
            self._link(*inputs, *results)
        else:
            return False
        return True


def _passes_gain(op: TflOp) -> bool:
    return op.option(ACTIVATION) in (None, "NONE", "RELU")


def _keeps_last_axis(op: TflOp, values: list[SSAValue]) -> bool:
    """False if the op may reverse the last axis, or put another of the same size in its place."""
    shapes = [shape_of(value.type) or () for value in values]
    if len(set(map(len, shapes))) > 1 and any(len(shape) > 1 and shape[-2] == shape[-1] for shape in shapes):
        return False
    strides = constant_value(op.strides) if type(op) is StridedSliceOp else np.ones(1)
    return strides is not None and bool(strides.min() > 0)


def _components(count: int, links: list[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
    """For each of `count` items, the least item that links lead to from it."""
    roots = np.arange(count)
    left, right = (np.concatenate([np.zeros(0, int), *(link[side] for link in links)]) for side in (0, 1))
    while (roots[left] != roots[right]).any():
        np.minimum.at(roots, np.maximum(roots[left], roots[right]), np.minimum(roots[left], roots[right]))
        while (roots[roots] != roots).any():
            roots = roots[roots]
    return roots
