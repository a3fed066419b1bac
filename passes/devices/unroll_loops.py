"""`-unroll-loops`: straight code for a loop of fixed length."""

from dataclasses import dataclass
from typing import cast

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, UnknownLoc
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from qopt.dialects.tfl import GatherOp, WhileOp, constant_value
from qopt.dialects.tfl.interface import is_entry
from qopt.passes.analysis.flow import called_functions, function_name
from qopt.passes.cleanup.tidy import erase_dead_ops, is_pure
from qopt.passes.devices import integers, loops, slices
from qopt.passes.devices.rewriting import replace_by_best
from qopt.passes.support import edit
from qopt.passes.support.builder import Trace
from qopt.targets import ALL


def _copy_body(loop: Operation, values: dict[SSAValue, SSAValue], known: loops.Known, skipped: set[Operation]) -> None:
    """One turn, placed before the loop. Its constants stay in `values` for the turns that follow."""
    trace = Trace(loop, UnknownLoc())
    for op in list(loops.body_of(loop).ops)[:-1]:
        if op in skipped or (op.results and op.results[0] in values and constant_value(op.results[0]) is not None):
            continue
        if op.results and op.results[0] in known:
            values[op.results[0]] = trace.constant(known[op.results[0]]).value
            continue
        edit.insert_before(loop, copy := op.clone(values))
        copy.location = op.location


def _unroll(loop: Operation, turns: list[loops.Known]) -> None:
    body, trace = loops.body_of(loop), Trace(loop)
    collections = loops.collections(loop, turns)
    updates = {collection.update for collection in collections.values()}
    carried, values = list(loop.operands), {}
    parts: dict[int, list[SSAValue]] = {index: [] for index in collections}
    for known in turns:
        values.update(zip(body.args, carried, strict=True))
        _copy_body(loop, values, known, updates)
        for index, (update, _) in collections.items():
            parts[index].append(values.get(update.operands[1], update.operands[1]))
            values[update.results[0]] = carried[index]
        carried = [values.get(value, value) for value in loops.yielded(body)]
    for index, (_, axis) in collections.items():
        carried[index] = integers.joined(list(map(trace, parts[index])), axis).value
    for result, value in zip(loop.results, carried, strict=True):
        edit.replace_uses(result, trace(value).standing_in_for(result))
    edit.erase(loop)


def _fixed_loop(op: Operation) -> tuple[Operation, list[loops.Known]] | None:
    if not isinstance(op, WhileOp) or not all(is_pure(type(inner)) for inner in list(loops.condition_of(op).ops)[:-1]):
        return None
    turns = loops.turns(op)
    return None if turns is None else (op, turns)


@dataclass(frozen=True)
class UnrollLoopsPass(ModulePass):
    """Replaces each `tfl.while` that turns a fixed number of times, up to 2,000, by copies of its body.

    The copies share their weights. Counters become constants, a gather at a counter a slice, and a tensor that is
    filled a slice at a time a concatenation. Float or quantized, the values stay the same. Leaves alone a loop whose
    length depends on the data, or whose condition has effects.
    """

    name = "unroll-loops"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        called = called_functions(op)
        # An inner loop may count up to an outer one's counter, so it is looked at again in each copy.
        while found := next(filter(None, map(_fixed_loop, edit.ops_in(op))), None):
            _unroll(*found)
            for function in edit.functions(op):
                if function_name(function) in called - called_functions(op) and not is_entry(cast(FuncOp, function)):
                    edit.erase(function)
            for inner in edit.ops_in(op):
                if isinstance(inner, GatherOp) and slices.part_of(inner.output):
                    replace_by_best(inner, [slices.as_strided_slices], ALL)
        erase_dead_ops(op)
