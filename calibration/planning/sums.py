"""Finds sums of two dense layers, such as a recurrent cell's `W x + U h`.

As one layer over both inputs, such a sum is formed in the 32-bit accumulator and rounded once. Apart, each term is
rounded over its whole range, which is often many times what the gate after the sum can tell apart.
"""

from collections import Counter
from typing import NamedTuple

from xdsl.ir import SSAValue

from qopt.calibration.observing.observer import Observations
from qopt.dialects.tensors import shape_of
from qopt.dialects.tfl import TflOp
from qopt.passes.analysis.layers import Layer
from qopt.passes.support import edit


class Sum(NamedTuple):
    add: TflOp
    layers: tuple[Layer, Layer]

    @property
    def weights(self) -> tuple[SSAValue, ...]:
        return tuple(layer.op.operands[layer.roles.weights] for layer in self.layers)


def find_sums(ops: list[TflOp], seen: Observations) -> list[Sum]:
    """The sums that can merge without any weights having to be stored twice."""
    sums = [total for op in ops if op.name == "tfl.add" and (total := _as_sum(op, seen))]
    counts = Counter(total.weights for total in sums)
    return [total for total in sums if all(len(edit.uses(w)) == counts[total.weights] for w in total.weights)]


def _as_sum(add: TflOp, seen: Observations) -> Sum | None:
    layers = []
    for term in add.operands:
        layer = Layer.of(edit.producer(term))
        if not (layer and layer.is_dense and layer.is_linear and term.has_one_use() and layer.input in seen):
            return None
        if term.type != add.results[0].type or layer.op.parent is not add.parent:
            return None
        layers.append(layer)
    first, second = layers
    leading = {(shape_of(value.type) or ())[:-1] for value in (first.input, second.input, add.results[0])}
    return Sum(add, (first, second)) if len(leading) == 1 else None
