"""What depends on what, from one step to the next too."""

from collections import defaultdict
from collections.abc import Iterable
from graphlib import CycleError, TopologicalSorter

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from qopt.dialects.tensors import is_float
from qopt.passes.analysis.flow import entry_functions, find_flows
from qopt.passes.analysis.graph import is_conduit, is_mover
from qopt.passes.analysis.partition import Partition
from qopt.passes.analysis.states import State, find_states, returned_uses
from qopt.passes.support import edit


def unread_pairs(module: ModuleOp, pairs: list[State]) -> set[State]:
    """Those that no other output depends on, and that are therefore results themselves."""
    fed_back = {use for state in pairs for use in state.writes}
    results = [use for entry in entry_functions(module) for use in returned_uses(entry) if use not in fed_back]
    needed = _influences(module, map(edit.value_of, results)) if pairs else set()
    return {state for state in pairs if needed.isdisjoint(state.reads)}


def _influences(module: ModuleOp, values: Iterable[SSAValue]) -> set[SSAValue]:
    """These values, and all that they are computed from."""
    senders, found = find_senders(module), set(values)
    pending = list(found)
    for value in pending:
        op = edit.producer(value)
        sources = senders[value] if value in senders or op is None else op.operands
        pending += [source for source in sources if source not in found]
        found.update(sources)
    return found


def has_feedback(module: ModuleOp) -> bool:
    """Whether some value is computed from itself. A ring buffer only delays, so it forgets in a few steps."""
    moved = Partition[SSAValue]()
    for receiver, senders in find_senders(module).items():
        moved.join(receiver, *senders)
    ops = [op for op in edit.ops_in(module) if not is_conduit(op)]
    for op in filter(is_mover, ops):
        moved.join(*(value for value in (*op.operands, *op.results) if is_float(value.type)))
    order = TopologicalSorter[int]()
    for op in ops:
        for result in op.results:
            if is_float(result.type) and not is_mover(op):
                order.add(id(moved[result]), *(id(moved[operand]) for operand in op.operands))
    try:
        order.prepare()
    except CycleError:
        return True
    return False


def find_senders(module: ModuleOp) -> dict[SSAValue, list[SSAValue]]:
    """For each value that is handed on by a call, a loop, a branch or state, those that it may be."""
    senders: dict[SSAValue, list[SSAValue]] = defaultdict(list)
    for use, receivers in find_flows(module).items():
        for receiver in receivers:
            senders[receiver].append(edit.value_of(use))
    for state in find_states(module):
        for read in state.reads:
            senders[read] += map(edit.value_of, state.writes)
    return senders
