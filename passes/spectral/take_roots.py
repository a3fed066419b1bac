"""`-take-roots`: a power that is about to be compressed is computed as its root."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from qopt.dialects import tfl
from qopt.dialects.errors import op_error
from qopt.dialects.tensors import is_float, shape_of
from qopt.dialects.tfl import TflOp, constant_value
from qopt.dialects.traits import Pads, SameScale, trait
from qopt.passes.analysis.expressions import longest_expression, scalar, squared
from qopt.passes.analysis.graph import is_mover
from qopt.passes.analysis.layers import Layer, is_plain
from qopt.passes.cleanup.tidy import erase_dead_ops
from qopt.passes.scales.recorded import Range, take_statistics, write_statistics
from qopt.passes.spectral import norms
from qopt.passes.support import edit
from qopt.passes.support.builder import Trace, Traced
from qopt.passes.support.constants import float_values
from qopt.passes.support.keep_float import unmarked_ops
from qopt.passes.support.tolerance import Tolerance

_MOST_DEPTH = 32


class _Root(NamedTuple):
    """The power is `size * size + floor`."""

    size: Traced
    floor: float = 0.0
    is_signed: bool = False

    def power(self) -> Traced:
        square = self.size * self.size
        return square + self.floor if self.floor else square

    def whole(self) -> Traced:
        """The root itself, which is not negative."""
        if self.floor:
            return self.power().apply("sqrt")
        return abs(self.size) if self.is_signed else self.size


def _terms(op: Operation | None) -> list[SSAValue] | None:
    """The operands that have to be powers for `op` to give one: none for a square. None if it never does."""
    if not isinstance(op, TflOp) or not is_plain(op) or len(op.results) != 1:
        return None
    shape = shape_of(op.results[0].type)
    if shape is None or shape.count(-1) > 1 or not is_float(op.results[0].type):
        return None
    if squared(op) or isinstance(op, tfl.SquaredDifferenceOp):
        return []
    if layer := Layer.of(op):
        is_filter_bank = layer.weights.min() >= 0 and layer.bias.min() == layer.bias.max() >= 0
        return [layer.input] if is_filter_bank and layer.roles.input == 0 else None
    constants = [constant for constant in map(float_values, op.operands) if constant is not None]
    tensors = [value for value in op.operands if is_float(value.type) and float_values(value) is None]
    if not tensors or any((constant < 0).any() for constant in constants):
        return None
    if isinstance(op, tfl.AddOp | tfl.MulOp | tfl.DivOp) and any(shape_of(value.type) != shape for value in tensors):
        return None
    if isinstance(op, tfl.AddOp):
        return tensors if all(np.ptp(constant) == 0 for constant in constants) else None
    if isinstance(op, tfl.MulOp | tfl.DivOp):
        return tensors if constants and (isinstance(op, tfl.MulOp) or op.lhs is tensors[0]) else None
    if isinstance(op, tfl.SumOp | tfl.MeanOp):
        return tensors if _reduced_sizes(op) else None
    moves = trait(op, SameScale)
    return tensors if moves and is_mover(op) and not moves.averages and not constants else None


def _reduced_sizes(op: TflOp) -> dict[int, int]:
    shape, axes = shape_of(op.operands[0].type), constant_value(op.operands[1])
    if not shape or axes is None:
        return {}
    sizes = {axis % len(shape): shape[axis] for axis in axes.ravel().tolist()}
    return {} if -1 in sizes.values() else sizes


def _is_pool(op: TflOp) -> bool:
    """Whether `op` adds up more than a real and an imaginary part."""
    is_reduction = isinstance(op, tfl.SumOp | tfl.MeanOp)
    return list(_reduced_sizes(op).values()) != [2] if is_reduction else Layer.of(op) is not None


def _power_ops(value: SSAValue) -> list[TflOp] | None:
    """The ops that make `value` out of squares, if it is so made."""
    found: dict[TflOp, None] = {}

    def visit(value: SSAValue, depth: int) -> bool:
        op = edit.producer(value)
        terms = _terms(op)
        if not isinstance(op, TflOp) or terms is None or depth > _MOST_DEPTH:
            return False
        if op not in found and all(visit(term, depth + 1) for term in terms):
            found[op] = None
        return op in found

    return list(found) if visit(value, 0) else None


class _Compressed(NamedTuple):
    """A power, the ops that make it, and those that compress it."""

    power: SSAValue
    makers: list[TflOp]
    readers: list[Operation]

    @property
    def pooled(self) -> list[SSAValue]:
        return [op.operands[0] for op in self.makers if _is_pool(op)]


def _compressed_powers(module: ModuleOp) -> Iterator[_Compressed]:
    for op in unmarked_ops(module):
        exponent = _exponent(op)
        expression = longest_expression(op) if exponent is not None else None
        makers = expression and _power_ops(expression.input)
        if not (expression and makers) or any(map(squared, expression.ops)):
            continue
        found = _Compressed(expression.input, makers, expression.ops)
        # A norm divides by its root, and is better served by `-stage-normalizations`.
        is_divisor = any(isinstance(user, tfl.DivOp) and user.rhs.owner is op for user in edit.users(op.results[0]))
        if not (found.pooled and (is_divisor or (exponent or 0) < 0)):
            yield found


def _exponent(op: TflOp) -> float | None:
    """That of an op which compresses its input, where a logarithm has 0."""
    if isinstance(op, tfl.PowOp):
        exponent = scalar(op.rhs)
        return exponent if exponent is not None and exponent < 1 else None
    return {tfl.LogOp: 0, tfl.SqrtOp: 0.5, tfl.RsqrtOp: -0.5}.get(type(op))


def _root(op: TflOp, roots: Mapping[SSAValue, _Root], ranges: Mapping[SSAValue, Range]) -> _Root:
    trace = Trace(op)
    if base := squared(op):
        return _Root(trace(base), is_signed=True)
    if isinstance(op, tfl.SquaredDifferenceOp):
        return _Root(trace(op.lhs) - trace(op.rhs), is_signed=True)
    terms = [roots[value]._replace(size=trace(roots[value].size.value)) for value in op.operands if value in roots]
    constant = next((values for values in map(float_values, op.operands) if values is not None), None)
    if _is_pool(op):
        if (peak := ranges[op.operands[0]][1]) < 0:
            raise op_error(op, f"reads squares whose statistics end below zero, at {peak}; correct them")
        return _pooled(op, terms[0], math.sqrt(peak) or 1)
    if isinstance(op, tfl.SumOp | tfl.MeanOp):
        [axis], (size, floor, _) = _reduced_sizes(op), terms[0]
        total = norms.hypot(size.part(axis, 0, 1), size.part(axis, 1, 2)).reshape(shape_of(op.results[0].type) or ())
        return _Root(total, 2 * floor) if isinstance(op, tfl.SumOp) else _Root(total * math.sqrt(0.5), floor)
    if isinstance(op, tfl.AddOp):
        floor = sum(term.floor for term in terms)
        if constant is None:
            return _Root(norms.hypot(terms[0].size, terms[1].size), floor)
        return terms[0]._replace(floor=floor + float(constant.flat[0]))
    if constant is not None:
        return _Root(terms[0].whole() * np.sqrt(1 / constant if isinstance(op, tfl.DivOp) else constant))
    if len(terms) == 1 and not trait(op, Pads):
        return _Root(_copy(op, [terms[0]._replace(floor=0).whole()]), terms[0].floor)
    return _Root(_copy(op, [term.whole() for term in terms]))


def _pooled(op: TflOp, term: _Root, peak: float) -> _Root:
    layer = Layer.of(op)
    if layer is None:
        count = math.prod(_reduced_sizes(op).values()) if isinstance(op, tfl.SumOp) else 1
        mean = norms.root_mean_square(
            term._replace(floor=0).whole(), peak, lambda powers: _copy(op, [powers], tfl.MeanOp)
        )
        return _Root(mean * math.sqrt(count), term.floor * count)

    totals = layer.with_inputs(offset=1.0).bias - layer.bias
    averaging = layer.with_outputs(1 / np.where(totals > 0, totals, 1))

    def average(powers: Traced) -> Traced:
        result = _copy(op, [powers])
        averaging._replace(op=result.value.owner, bias=np.zeros_like(layer.bias)).store()
        return result

    return _Root(norms.root_mean_square(term.whole(), peak, average) * np.sqrt(totals), float(layer.bias[0]))


def _copy(op: TflOp, tensors: list[Traced], op_class: type[TflOp] | None = None) -> Traced:
    """An op like this one, on other tensors."""
    others = iter(tensors)
    operands = [
        next(others).value if is_float(value.type) and float_values(value) is None else value for value in op.operands
    ]
    return Trace(op).insert((op_class or type(op)).build(operands, op.result_types, op.location, **op.properties))


def take_roots(module: ModuleOp, find_ranges: Callable[[], Mapping[SSAValue, Range]]) -> None:
    """`find_ranges` is called only if some power needs them."""
    powers = list(_compressed_powers(module))
    ranges = find_ranges() if any(found.pooled for found in powers) else {}
    roots: dict[SSAValue, _Root] = {}
    for found in powers:
        if not all(value in ranges for value in found.pooled):
            continue
        for op in found.makers:
            if op.results[0] not in roots:
                roots[op.results[0]] = _root(op, roots, ranges)
        first, last = found.readers[0], found.readers[-1]
        root = roots[found.power]._replace(size=Trace(first)(roots[found.power].size.value))
        if first is last and isinstance(last, tfl.SqrtOp):
            edit.replace_uses(last.results[0], root.whole().value)
            continue
        power = root.power().value
        for reader in found.readers:
            reader.operands = [power if operand is found.power else operand for operand in reader.operands]
    erase_dead_ops(module)


@dataclass(frozen=True)
class TakeRootsPass(ModulePass):
    """Computes a sum of squares as its root, where a logarithm, a root or a power law comes next.

    A square needs twice the bits of its input. `re * re + im * im` becomes the square of a magnitude that is found
    without one, to within 0.1%, and `-fuse-functions` then keeps that last square from being rounded. Sums,
    constants and moves may come between. So may a mean or a filter bank, if its input has statistics: that is
    computed at four scales, to within a few percent. Leaves alone ops marked `qopt.keep_float`.
    """

    name = "take-roots"
    tolerance = Tolerance(approximates=0.05)

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        recorded = take_statistics(op)
        take_roots(op, lambda: {value: record.range for value, record in recorded.items()})
        write_statistics({value: record for value, record in recorded.items() if value.first_use})
