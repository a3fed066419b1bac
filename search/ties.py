"""Tensors that no kernel requires to share a scale, but that lose less if they do."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from qopt.dialects.tensors import is_float, shape_of
from qopt.dialects.tfl import AbsOp, AddOp, LogisticOp, MulOp, SubOp
from qopt.dialects.traits import FixedOutput, Linear, trait
from qopt.passes.analysis.affine_ops import as_affine
from qopt.passes.analysis.graph import is_activation, is_mover
from qopt.passes.analysis.layers import Layer
from qopt.passes.calibration.taps import Observations
from qopt.passes.scales.recorded import span, union
from qopt.passes.support import edit
from qopt.passes.support.keep_float import unmarked_ops


class Sum(NamedTuple):
    """A sum of two dense layers, such as a recurrent cell's `W x + U h`, which `-merge-layers` can make one."""

    add: AddOp
    layers: tuple[Layer, Layer]

    @property
    def weights(self) -> tuple[SSAValue, ...]:
        return tuple(layer.op.operands[layer.roles.weights] for layer in self.layers)


def additions(module: ModuleOp) -> list[AddOp]:
    return [op for op in edit.ops_in(module) if type(op) is AddOp and trait(op, Linear) and is_float(op.output.type)]


def find_sums(module: ModuleOp) -> list[Sum]:
    """The sums that can merge without any weights having to be stored twice."""
    sums = [total for add in additions(module) if (total := _as_sum(add))]
    counts = Counter(total.weights for total in sums)
    return [total for total in sums if all(len(edit.uses(w)) == counts[total.weights] for w in total.weights)]


def _as_sum(add: AddOp) -> Sum | None:
    layers = []
    for term in add.operands:
        layer = Layer.of(edit.producer(term))
        if not (layer and layer.is_dense and layer.is_linear and term.has_one_use() and is_activation(layer.input)):
            return None
        if term.type != add.output.type or layer.op.parent is not add.parent:
            return None
        layers.append(layer)
    first, second = layers
    leading = {(shape_of(value.type) or ())[:-1] for value in (first.input, second.input, add.output)}
    return Sum(add, (first, second)) if len(leading) == 1 else None


def merged_inputs(sums: list[Sum]) -> Iterator[list[SSAValue]]:
    """Unrolled steps can share their merged weights only if their inputs have the same scales."""
    by_weights: dict[tuple[SSAValue, ...], list[Sum]] = {}
    for total in sums:
        by_weights.setdefault(total.weights, []).append(total)
    for sharing in by_weights.values():
        for side in (0, 1):
            yield [total.layers[side].input for total in sharing]


def magnitudes(module: ModuleOp) -> list[tuple[SSAValue, SSAValue]]:
    """Under its operand's scale, an absolute value is not rounded again."""
    pairs = [(op.x, op.output) for op in unmarked_ops(module) if isinstance(op, AbsOp)]
    return [pair for pair in pairs if all(map(is_activation, pair))]


def packed_tensors(module: ModuleOp) -> Iterator[list[SSAValue]]:
    """The parts of each joined tensor, with the whole. Left to itself, a small part would keep its own range."""
    for op in filter(is_mover, edit.ops_in(module)):
        yield list(filter(is_activation, (*op.operands, *op.results)))


def gated_updates(module: ModuleOp, statistics: Observations, slack: float) -> Iterator[list[SSAValue]]:
    """The tensors of each gated update, `f * c + y` or `h + z * y`, that are about as large as its result.

    With one scale, what the update keeps of the old state is not rounded again on its way through.
    """

    def is_like(value: SSAValue, result: SSAValue) -> bool:
        if value not in statistics or not is_activation(value):
            return False
        ranges = statistics[value].range, statistics[result].range
        return span(union(ranges)) <= slack * min(map(span, ranges))

    for add in additions(module):
        gated = [_gated_value(term) for term in add.operands]
        if not any(gated):
            continue
        tied: list[SSAValue] = [add.output]
        for term, kept in zip(add.operands, gated, strict=True):
            if is_like(term, add.output):
                tied.append(term)
                if kept and not _is_bounded(kept) and is_like(kept, add.output):
                    tied.append(kept)
        yield tied


def _is_bounded(value: SSAValue) -> bool:
    op = edit.producer(value)
    return bool(op and (trait(op, FixedOutput) or type(op) is SubOp))


def _gated_value(value: SSAValue) -> SSAValue | None:
    """x, if `value` is x times a logistic or its complement."""
    product = edit.producer(value)
    if type(product) is not MulOp:
        return None
    for gate, other in ((product.lhs, product.rhs), (product.rhs, product.lhs)):
        source = edit.producer(gate)
        complement = source and as_affine(source)
        if type(edit.producer(complement.input) if complement else source) is LogisticOp:
            return other
    return None
