"""Decides which tensors must, or had better, share one scale and zero point."""

from collections.abc import Iterator

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue, Use

from qopt.calibration.observing.observer import Observations
from qopt.calibration.options import Options
from qopt.calibration.planning.groups import End, observed_range, span
from qopt.calibration.planning.packed_state import Packing
from qopt.calibration.planning.sums import Sum
from qopt.calibration.states import State
from qopt.dialects.tensors import is_float
from qopt.dialects.tfl import TflOp
from qopt.dialects.traits import Compares, FixedOutput, Recurrent, SameScale, trait
from qopt.passes.analysis.affine_ops import as_affine
from qopt.passes.analysis.flow import find_flows
from qopt.passes.analysis.graph import activations, is_activation, is_conduit, is_mover
from qopt.passes.analysis.partition import Partition
from qopt.passes.support import edit

_GRID_SLACK = 1.6


def shared_ends(
    module: ModuleOp,
    ops: list[TflOp],
    states: list[State],
    sums: list[Sum],
    packings: list[Packing],
    seen: Observations,
    options: Options,
) -> list[list[End]]:
    """The ends of each group. `ops` and `states` are those that become integer."""
    sharing = _required(module, ops, states, packings)
    _spare_conversions(sharing, ops, packings, seen if options.effort != "low" else None)
    for values in _tied_inputs(sums):
        sharing.join(*values)
    for op in ops if options.uses("align") else ():
        sharing.join(*_on_one_grid(op, seen))
    return list(sharing.parts())


def _required(module: ModuleOp, ops: list[TflOp], states: list[State], packings: list[Packing]) -> Partition[End]:
    """What runtimes copy from place to place without rescaling."""
    sharing = Partition[End]()
    for value in activations(module):
        sharing.join(value)
    for use, receivers in find_flows(module).items():
        if is_float(receivers[0].type):
            sharing.join(*receivers, use)
    for state in states:
        if state.kind != "fused":
            sharing.join(*state.reads, *state.writes)
    unpacked = {sink for packing in packings for part in packing.parts for sink in part.sinks}
    for op in ops:
        if inputs := _operands_of_one_scale(op):
            sharing.join(
                *(result for result in op.results if is_float(result.type) and result not in unpacked), *inputs
            )
    return sharing


def _spare_conversions(
    sharing: Partition[End], ops: list[TflOp], packings: list[Packing], seen: Observations | None
) -> None:
    """Have values made with the parameters that their users need. Given `seen`, not those that would lose by it."""
    parts = [part for packing in packings for part in packing.parts]
    packed = {source for part in parts for source in part.sources}
    meeting = dict.fromkeys(use for uses in map(_operands_of_one_scale, ops) if len(uses) > 1 for use in uses)
    uses = [end for part in sharing.parts() for end in part if isinstance(end, Use)]
    for use in uses:
        if use not in packed and use not in meeting and is_activation(edit.value_of(use)):
            sharing.join(use, edit.value_of(use))
    for part in parts:
        sharing.join(*map(edit.value_of, part.sources), *part.sinks)
    for use in meeting:
        if (
            use not in packed
            and is_activation(edit.value_of(use))
            and not (seen and _deserves_own_range(use, sharing, seen))
        ):
            sharing.join(use, edit.value_of(use))


def _operands_of_one_scale(op: Operation) -> list[Use]:
    """The operands that must have the parameters of each other, and of any real-valued result."""
    if trait(op, SameScale) or trait(op, Compares):
        return [use for use in edit.operand_uses(op) if is_float(edit.value_of(use).type)]
    roles = trait(op, Recurrent)
    return [edit.operand_uses(op)[roles.output_state]] if roles and roles.output_state else []


def _deserves_own_range(use: Use, sharing: Partition[End], seen: Observations) -> bool:
    """Whether an operand that meets much larger ones is also read by an op that would suffer from their scale."""
    own = [end for end in sharing[edit.value_of(use)] if not isinstance(end, Use)]
    others = (user for value in own for user in edit.users(value) if user is not use.operation)
    if all(is_mover(user) or is_conduit(user) for user in others):
        return False
    return 2 * span(observed_range(own, seen)) < span(observed_range([*own, *use.operation.results], seen))


def _on_one_grid(op: TflOp, seen: Observations) -> list[SSAValue]:
    """The tensors of a gated update, `f * c + y` or `h + z * y`, that are about as large as its result.

    With one scale, what the update keeps of the old state is not rounded again on its way through.
    """
    if op.name != "tfl.add" or not any(gated := [_gated_value(term) for term in op.operands]):
        return []
    result = op.results[0]

    def is_alike(value: SSAValue) -> bool:
        narrower = min(span(observed_range([end], seen)) for end in (value, result))
        return value in seen and span(observed_range([value, result], seen)) <= _GRID_SLACK * narrower

    found: list[SSAValue] = [result]
    for term, kept in zip(op.operands, gated, strict=True):
        if is_alike(term):
            found += [term, kept] if kept and not _is_bounded(kept) and is_alike(kept) else [term]
    return found


def _is_bounded(value: SSAValue) -> bool:
    op = edit.producer(value)
    return bool(op and (trait(op, FixedOutput) or op.name == "tfl.sub"))


def _gated_value(value: SSAValue) -> SSAValue | None:
    """x, if `value` is x times a logistic or its complement."""
    product = edit.producer(value)
    for gate, other in (product.operands, product.operands[::-1]) if product and product.name == "tfl.mul" else ():
        affine = (op := edit.producer(gate)) and as_affine(op)
        if (op := edit.producer(affine.input if affine else gate)) and op.name == "tfl.logistic":
            return other
    return None


def _tied_inputs(sums: list[Sum]) -> Iterator[list[SSAValue]]:
    """Unrolled steps can share their merged weights only if their inputs have the same scales."""
    by_weights: dict[tuple[SSAValue, ...], list[Sum]] = {}
    for total in sums:
        by_weights.setdefault(total.weights, []).append(total)
    for sharing in by_weights.values():
        for side in (0, 1):
            yield [total.layers[side].input for total in sharing]
