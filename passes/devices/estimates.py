"""What a finished model takes of a processor: time for a step, flash, and TFLite Micro's arena."""

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block

from qopt.dialects.tfl import TflOp, WhileOp, interface
from qopt.passes.devices import loops
from qopt.passes.devices.arena import Arena, Workloads, inner_blocks
from qopt.passes.support import edit
from qopt.targets import Estimate, Processor, Target
from qopt.targets.workload import workload

_ENTRY_SHARE = 2 / 3
"""A loop copies its operands twice on entry, and three times in each turn."""


def estimate(module: ModuleOp, file_bytes: int, target: Target) -> list[Estimate]:
    """For each of the target's processors. A loop of unknown length counts once, and a branch as its dearer arm."""
    operators = [op for op in edit.ops_in(module) if isinstance(op, TflOp) and op.builtin_name()]
    names = {str(op.builtin_name()) for op in operators}
    workloads: Workloads = {op: workload(op) for op in operators}
    estimates, arena, main = [], Arena(module, workloads), edit.entry_block(interface.main_function(module))
    for processor in target.processors:
        sizes = None, None, None
        if processor.has_arena:
            sizes = file_bytes + processor.code_bytes(names), *arena.sizes(processor)
        cost = processor.step_cost + _cost(module, main, workloads, processor)
        estimates.append(Estimate(processor.name, round(cost), processor.unit, *sizes))
    return estimates


def _cost(module: ModuleOp, block: Block, workloads: Workloads, processor: Processor) -> float:
    total = 0.0
    for op in block.ops:
        own = processor.cost_of(workloads[op]) if op in workloads else 0
        inner = [_cost(module, callee, workloads, processor) for callee in inner_blocks(module, op)]
        if type(op) is WhileOp:
            turns = loops.turns(op)
            total += inner[0] + _ENTRY_SHARE * own
            total += (1 if turns is None else len(turns)) * (sum(inner) + own)
        else:
            total += own + max(inner, default=0)
    return total
