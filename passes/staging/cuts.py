"""Where a model can be cut into stages, so that each can be run on all the data before the next is loaded."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import cast

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.traits import ConstantLike

from qopt.dialects.tfl import CallOnceOp, DequantizeOp, EmbeddingLookupOp, QConstOp, VarHandleOp
from qopt.dialects.traits import Weighted
from qopt.passes.analysis.reach import reachable_ops
from qopt.passes.analysis.states import State, find_states
from qopt.passes.analysis.variables import Variable, find_variables
from qopt.passes.support import edit
from qopt.targets.cost import elements

HandOver = tuple[SSAValue, SSAValue]
"""A returned value, and an argument that it is given to."""

# A stage costs time to load, so small layers share one: up to about a fiftieth of the model, or so many weights.
_USUAL_STAGES, _MOST_JOINED = 48, 1 << 23


def is_given(value: SSAValue) -> bool:
    """Whether every stage can make `value` for itself, as a constant or a variable's handle."""
    op = edit.producer(value)
    if isinstance(op, DequantizeOp):
        return is_given(op.input)
    return isinstance(op, QConstOp | VarHandleOp) or (op is not None and op.has_trait(ConstantLike))


def computing_ops(function: FuncOp) -> list[Operation]:
    ops = list(function.body.block.ops)[:-1]
    return [op for op in ops if not isinstance(op, CallOnceOp) and not (op.results and is_given(op.results[0]))]


def operands_of(op: Operation) -> Sequence[SSAValue]:
    """Its own, and what its regions take from around it."""
    if not op.regions:
        return op.operands
    used = (value for inner in op.walk() for value in inner.operands)
    return [value for value in used if op.parent in (value.owner, value.owner.parent)]


def bottlenecks(function: FuncOp) -> dict[Operation, int]:
    """The ops after which all that the layers so far have computed is in one tensor, as in a residual stream.

    Each is given with the number of weights up to it. That is the same for one layer in every signature.
    """
    ops = computing_ops(function)
    waiting = Counter(value for op in ops for value in operands_of(op))
    found, live, total = {}, set[SSAValue](), 0
    for op, weights in _after_weights(ops):
        total += weights
        waiting.subtract(operands_of(op))
        live = {value for value in (*live, *op.results) if waiting[value]}
        if live == set(op.results[:1]) and total not in found:
            found[total] = op
    return {op: total for total, op in found.items()}


def number_stages(module: ModuleOp, functions: list[FuncOp], hand_overs: list[HandOver]) -> dict[Operation, int]:
    """A stage for each computing op of these functions, which are in the order of their first calls.

    No op needs a later stage, whether in its own call or in an earlier one, and all of a state is in one stage.
    """
    pairs = [state for state in find_states(module) if state.kind == "pair"]
    state_inputs = {read for state in pairs for read in state.reads}
    depths: dict[Operation | None, int] = {}
    ends: dict[Operation | None, int] = {}
    for function in functions:
        fed = [source for source, target in hand_overs if target in function.args and target not in state_inputs]
        start = max((ends.get(source.owner.parent_op(), 0) for source in fed), default=0)
        ends[function] = _measure_depths(function, start, depths)

    ops = [op for function in functions for op in computing_ops(function)]
    ties = [*_variable_accesses(module, ops), *map(_pair_accesses, pairs)]
    for tied in ties:
        known = [depths[op] for op in tied if op in depths]
        depths |= {op: min(known, default=0) for op in tied if op not in depths}
    for op in ops:
        depths[op] = max([depths.get(op, 0), *(depths.get(edit.producer(value), 0) for value in operands_of(op))])
    depths = {op: depths[op] for op in ops}

    spans = [[depths[op] for op in tied if op in depths] for tied in ties]
    uncut = [(min(span), max(span)) for span in spans if span]
    for source, target in hand_overs:
        uncut += [(depths[op], depths.get(edit.producer(source), 0)) for op in _users(target) if op in depths]
    stages = _join(sorted(set(depths.values())), uncut, min(max(ends.values()) // _USUAL_STAGES, _MOST_JOINED))
    return {op: stages[depths[op]] for op in ops}


def _after_weights(ops: list[Operation]) -> Iterator[tuple[Operation, int]]:
    """The ops that depend on a layer or on the embedding, each with the number of its own weights."""
    tables = [elements(op.operands[1]) for op in ops if isinstance(op, EmbeddingLookupOp)]
    computed: set[SSAValue] = set()
    for op in ops:
        roles = op.get_trait(Weighted)
        count = elements(op.operands[roles.weights]) if roles and is_given(op.operands[roles.weights]) else 0
        # Smaller tables are of positions, which every layer reads.
        if isinstance(op, EmbeddingLookupOp) and elements(op.operands[1]) == max(tables):
            count = max(tables)
        if count or not computed.isdisjoint(operands_of(op)):
            computed.update(op.results)
            yield op, count


def _measure_depths(function: FuncOp, start: int, depths: dict[Operation | None, int]) -> int:
    """An op's depth counts the weights before the last bottleneck. Returns the depth of the function's end."""
    ops, narrow = computing_ops(function), bottlenecks(function)
    depth = end = start
    for op, weights in _after_weights(ops):
        depths[op], end = depth, end + weights
        if op in narrow:
            depth = end
    for op in reversed(ops):  # What needs no weights, such as reading a cache, is done where it is first needed.
        users = [depths[user] for result in op.results for user in _users(result) if user in depths]
        if op not in depths and users:
            depths[op] = min(users)
    return end


def _users(value: SSAValue) -> list[Operation]:
    """For a user within a loop or a branch, that stands in."""
    block = value.owner if isinstance(value.owner, Block) else cast(Block, value.owner.parent)
    return [cast(Operation, block.find_ancestor_op_in_block(user)) for user in edit.users(value)]


def _pair_accesses(state: State) -> list[Operation]:
    writers = [edit.producer(edit.value_of(use)) for use in state.writes]
    return [*(user for read in state.reads for user in _users(read)), *filter(None, writers)]


def _variable_accesses(module: ModuleOp, ops: list[Operation]) -> list[list[Operation]]:
    """For each variable, those of `ops` that access it, themselves or in what they run."""
    accessed: dict[Operation, Variable] = {op: v for v in find_variables(module) for op in (*v.reads, *v.assigns)}
    found: dict[Variable, list[Operation]] = {}
    for op in ops if accessed else []:
        for inner in (op, *reachable_ops(module, [op])):
            if inner in accessed:
                found.setdefault(accessed[inner], []).append(op)
    return list(found.values())


def _join(depths: list[int], uncut: list[tuple[int, int]], least_weights: int) -> dict[int, int]:
    """The stage of each depth. Each of `uncut` is a range of depths that must be in one."""
    stages, stage, start = {}, 0, 0
    for depth in depths:
        if stages and depth - start >= least_weights and not any(low < depth <= high for low, high in uncut):
            stage, start = stage + 1, depth
        stages[depth] = stage
    return stages
