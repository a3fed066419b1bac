"""Decides which tensors must, or had better, share one scale and zero point."""

from collections.abc import Iterable, Mapping, Sequence

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue, Use

from qopt.dialects.tensors import is_float
from qopt.dialects.tfl import FakeQuantOp
from qopt.passes.analysis.flow import find_flows
from qopt.passes.analysis.graph import activations, is_activation, is_conduit, is_mover
from qopt.passes.analysis.partition import Partition
from qopt.passes.analysis.states import State
from qopt.passes.scales.constraints import tied_operands
from qopt.passes.scales.recorded import Recorded, span, union
from qopt.passes.support import edit

End = SSAValue | Use
"""A value as it is made, or as one op reads it."""


def shared_ends(
    module: ModuleOp,
    ops: Sequence[Operation],
    states: Iterable[State],
    recorded: Mapping[SSAValue, Recorded],
    ties: Iterable[Sequence[SSAValue]],
) -> list[list[End]]:
    """The ends of each group. `ops` and `states` are those that become integer, and `ties` are to be joined too."""
    sharing = Partition[End]()
    for value in activations(module):
        sharing.join(value)
    for use, receivers in find_flows(module).items():
        if is_float(receivers[0].type):
            sharing.join(*receivers, use)
    for state in states:
        if state.kind != "fused":
            sharing.join(*state.reads, *state.writes)
    meeting: list[Use] = []
    for op in ops:
        if tied := [edit.operand_uses(op)[index] for index in tied_operands(op)]:
            sharing.join(*(result for result in op.results if is_float(result.type)), *tied)
            meeting += tied if len(tied) > 1 else []

    # So far a value and its uses stand apart. Joining them spares a conversion between the two.
    uses = [end for part in sharing.parts() for end in part if isinstance(end, Use)]
    uses = [use for use in uses if is_activation(edit.value_of(use))]
    for use in uses:
        if len(tied_operands(use.operation)) < 2 and not isinstance(use.operation, FakeQuantOp):
            sharing.join(use, edit.value_of(use))
    for use in meeting:
        if is_activation(edit.value_of(use)) and not _keeps_own_range(use, sharing, recorded):
            sharing.join(use, edit.value_of(use))
    for use in uses:
        if isinstance(use.operation, FakeQuantOp) and _is_only_read_by(use, sharing):
            sharing.join(use, edit.value_of(use))

    numbered: dict[int, list[SSAValue]] = {}
    for value, record in recorded.items():
        if record.group is not None and is_activation(value):
            numbered.setdefault(record.group, []).append(value)
    for values in (*numbered.values(), *ties):
        sharing.join(*values)
    return sharing.parts()


def _is_only_read_by(use: Use, sharing: Partition[End]) -> bool:
    """Whether no other op would see a value clipped, were it given the range that `use` needs."""
    part = set(sharing[edit.value_of(use)])
    return all(other == use or other in part for end in part if isinstance(end, SSAValue) for other in edit.uses(end))


def _keeps_own_range(use: Use, sharing: Partition[End], recorded: Mapping[SSAValue, Recorded]) -> bool:
    """Whether an operand that meets much larger ones is also read by an op that would suffer from their scale."""
    value, results = edit.value_of(use), [result for result in use.operation.results if result in recorded]
    if results and value in recorded and recorded[value].group is not None:
        return True
    own = [end for end in sharing[value] if isinstance(end, SSAValue) and end in recorded]
    if any(isinstance(edit.producer(member), FakeQuantOp) for member in own):
        return True
    others = (user for member in own for user in edit.users(member) if user is not use.operation)
    if all(is_mover(user) or is_conduit(user) for user in others):
        return False
    own_range = union(recorded[member].range for member in own)
    return 2 * span(own_range) < span(union([own_range, *(recorded[result].range for result in results)]))
