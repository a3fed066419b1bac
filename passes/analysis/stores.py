"""The tensors in which state is kept, from where it is read to where it is written again."""

from collections.abc import Iterable
from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue, Use

from qopt.dialects.quant import params_of
from qopt.dialects.tensors import is_float
from qopt.dialects.tfl import WhileOp, interface
from qopt.dialects.tfl.composite import CompositeOp
from qopt.dialects.traits import SameScale, keeps_float, trait
from qopt.passes.analysis.flow import find_flows
from qopt.passes.analysis.graph import is_conduit, is_mover
from qopt.passes.analysis.partition import Partition
from qopt.passes.analysis.states import State, find_states
from qopt.passes.support import edit


@dataclass(eq=False)
class Store:
    """States that are one another's values, as a variable and the loop that carries it are."""

    states: list[State]
    movers: list[Operation]
    """The ops that only move old values on to the next step, and new ones in among them."""
    entries: list[Use]
    """Where new values come in."""

    @property
    def reads(self) -> list[SSAValue]:
        return [read for state in self.states for read in state.reads]

    @property
    def held(self) -> list[SSAValue]:
        return [*self.reads, *(result for op in self.movers for result in op.results)]

    @property
    def entering(self) -> list[SSAValue]:
        return list(dict.fromkeys(map(edit.value_of, self.entries)))


def find_stores(module: ModuleOp) -> list[Store]:
    """Those of float pairs, variables and loops. A fused op keeps its state to itself."""
    states = [state for state in (*find_states(module), *loop_states(module)) if _can_be_stored(state)]
    reached = {state: moved_on(state.reads) for state in states}
    joined = Partition[State]()
    for state in states:
        joined.join(state)
    for loop in (state for state in states if state.kind == "loop"):
        for other in states:
            if _is_written_from(loop, reached[other]) or _is_written_from(other, reached[loop]):
                joined.join(other, loop)
    return [_store_of(part, {value for state in part for value in reached[state]}) for part in joined.parts()]


def _can_be_stored(state: State) -> bool:
    is_whole = state.reads and state.writes and all(is_float(value.type) for value in state.values)
    return bool(is_whole) and state.kind != "fused" and not state.keeps_float


def _is_written_from(state: State, values: set[SSAValue]) -> bool:
    return not values.isdisjoint(map(edit.value_of, state.writes))


def _copies(op: Operation | None) -> bool:
    same_scale = op and trait(op, SameScale)
    return bool(same_scale and not same_scale.averages and is_mover(op))


def moved_on(values: Iterable[SSAValue]) -> set[SSAValue]:
    """These values, and all that is only copied from them."""
    found = set(values)
    pending = list(found)
    for value in pending:
        results = [result for op in edit.users(value) if _copies(op) for result in op.results if result not in found]
        found.update(results)
        pending += results
    return found


def _store_of(states: list[State], old: set[SSAValue]) -> Store:
    """Walks back from the writes, for as long as values hold some of the `old` state."""
    movers, entries = dict[Operation, None](), []
    uses = [use for state in states for use in state.writes]
    for use in uses:
        value = edit.value_of(use)
        op = edit.producer(value)
        if value not in old:
            entries.append(use)
        elif op and _copies(op) and op not in movers:
            movers[op] = None
            uses += [use for use in edit.operand_uses(op) if is_float(edit.value_of(use).type)]
    return Store(states, list(movers), entries)


def loop_states(module: ModuleOp) -> list[State]:
    """The real values that a loop both changes and computes with, and so not where it only gathers results."""
    flows = {use: to for use, to in find_flows(module).items() if not isinstance(use.operation, CompositeOp)}
    received = {value for values in flows.values() for value in values}
    ends = Partition[SSAValue | Use]()
    for use, values in flows.items():
        ends.join(use, *values, *({edit.value_of(use)} & received))
    states = []
    for part in ends.parts():
        reads = [end for end in part if isinstance(end, SSAValue)]
        writes = [end for end in part if isinstance(end, Use)]
        results = [value for value in reads if isinstance(edit.producer(value), WhileOp)]
        inside = moved_on(value for value in reads if edit.producer(value) is None)
        is_read = any(not _copies(op) and not is_conduit(op) for value in inside for op in edit.users(value))
        is_changed = sum(edit.value_of(use) not in received for use in writes) > 1
        if results and is_read and is_changed and (is_float(results[0].type) or params_of(results[0].type)):
            name = interface.tensor_name(results[0]) or f"loop value {len(states)}"
            states.append(State(name, "loop", reads, writes, keeps_float=keeps_float(edit.producer(results[0]))))
    return states
