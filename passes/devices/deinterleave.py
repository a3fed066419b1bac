"""`-deinterleave`: one transpose in place of several ops that each move every other element."""

from dataclasses import dataclass, field
from math import isqrt, prod
from typing import NamedTuple, cast

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, UnknownLoc
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from qopt.dialects import tfl
from qopt.dialects.quant import params_of
from qopt.dialects.tfl import TflOp
from qopt.passes.analysis.layers import ACTIVATION, only_reshapes
from qopt.passes.cleanup.tidy import erase_dead_ops
from qopt.passes.devices import integers, slices
from qopt.passes.devices.avoid_forms import suits
from qopt.passes.devices.integers import reshaped
from qopt.passes.devices.rewriting import costs, discard, is_static, pays, replace_if_cheaper
from qopt.passes.support import edit
from qopt.passes.support.builder import Trace, Traced
from qopt.targets import Target, find_target
from qopt.targets.cost import elements
from qopt.targets.workload import dims


class _Lanes(NamedTuple):
    """A tensor, seen as so many interleaved sequences."""

    whole: SSAValue
    step: int


def _may_be_transposed(value: SSAValue) -> bool:
    params = params_of(value.type)
    return params is not None and params.storage.signed and params.axis is None


def _before_reshapes(value: SSAValue) -> SSAValue:
    while (source := edit.producer(value)) and only_reshapes(source) and is_static(source):
        value = source.operands[0]
    return value


def _run(value: SSAValue) -> range:
    return cast(range, cast(slices.Part, slices.part_of(value)).flat())


def _lanes(op: Operation) -> _Lanes | None:
    """Those from which `op` takes its results, if each is a part of one lane."""
    parts = list(map(slices.part_of, op.results))
    if not parts or parts[0] is None or not _may_be_transposed(parts[0].whole):
        return None
    steps = {run.step if part and (run := part.flat()) else 1 for part in parts}
    whole, step = _before_reshapes(parts[0].whole), steps.pop()
    return _Lanes(whole, step) if not steps and step > 1 and elements(whole) % step == 0 else None


def _separate(lanes: _Lanes, cuts: list[Operation], target: Target) -> None:
    trace, length = Trace(cuts[0], UnknownLoc()), elements(lanes.whole) // lanes.step
    row = reshaped(trace(lanes.whole), [length, lanes.step]).swapaxes(0, 1).reshape([1, lanes.step * length])
    replacements: dict[SSAValue, Traced] = {}
    for result in (result for cut in cuts for result in cut.results):
        place, lane = divmod(_run(result).start, lanes.step)
        start = lane * length + place
        replacements[result] = reshaped(slices.along(row, 1, start, start + elements(result)), trace(result).dims)
    if not (pays(costs(trace.ops, target), costs(cuts, target), target) and all(suits(op, target) for op in trace.ops)):
        discard(trace.ops)
        return
    for old, new in replacements.items():
        cast(Operation, new.value.owner).location = edit.location_of(old)
        edit.replace_uses(old, new.value)


def _interleaves(op: Operation) -> bool:
    """Whether `op` takes one element of each of its quantized operands in turn."""
    if not isinstance(op, tfl.PackOp | tfl.ConcatenationOp) or op.option(ACTIVATION) not in (None, "NONE"):
        return False
    if not is_static(op) or not _may_be_transposed(op.results[0]):
        return False
    inner = dims(op.results[0])[op.option("axis") :]
    return prod(inner) == inner[0] == len(op.operands) > 1


def _by_one_transpose(op: TflOp, *parts: Traced) -> Traced:
    rows = integers.joined([reshaped(x, [1, prod(x.dims)]) for x in parts], 0)
    return reshaped(rows.swapaxes(0, 1), dims(op.results[0]))


def _by_two_transposes(op: TflOp, *parts: Traced) -> Traced | None:
    """Kernels pay for each row that they write. Two transposes of squarer matrices write few."""
    length = prod(parts[0].dims)
    side = next(side for side in range(isqrt(length), 0, -1) if length % side == 0)
    if side == 1:
        return None
    halfway = integers.joined([reshaped(x, [side, length // side]) for x in parts], 0).swapaxes(0, 1)
    return reshaped(halfway.reshape([len(parts) * length // side, side]).swapaxes(0, 1), dims(op.results[0]))


@dataclass(frozen=True)
class DeinterleavePass(ModulePass):
    """Moves a tensor's interleaved parts by one transpose, where that costs the target less.

    Slices such as `x[..., 0]` and `x[..., 1]` become runs of the transposed tensor, and a stack along the last axis
    becomes the transpose of one along the first. The values stay the same. Leaves alone floats, and dynamic shapes.
    """

    name = "deinterleave"

    target: str = field(default="all", metadata={"help": "The runtime whose costs decide."})

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        target = find_target(self.target)
        groups: dict[tuple[_Lanes, Operation | None], list[Operation]] = {}
        for inner in edit.ops_in(op):
            if isinstance(inner, TflOp) and _interleaves(inner):
                rules = _by_one_transpose, _by_two_transposes
                replace_if_cheaper(inner, rules, target, lambda new: suits(new, target))
        for inner in edit.ops_in(op):
            if lanes := _lanes(inner):
                groups.setdefault((lanes, inner.parent_op()), []).append(inner)
        # The last come first, since a tensor may be cut from a lane of an earlier one.
        for (lanes, _), cuts in reversed(groups.items()):
            _separate(lanes, cuts, target)
        erase_dead_ops(op)
