"""What a finished model takes of a processor: time for a step, flash, and TFLite Micro's arena."""

from collections.abc import Callable
from itertools import count
from typing import NamedTuple

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue

from qopt.dialects import tfl
from qopt.dialects.tensors import is_absent
from qopt.dialects.tfl import TflOp, interface
from qopt.passes.analysis.flow import function_name
from qopt.passes.analysis.variables import find_variables
from qopt.passes.devices import loops
from qopt.passes.support import edit
from qopt.targets import Estimate, Processor, Target
from qopt.targets.workload import byte_size

# TFLite Micro's own records on a 32-bit core, in bytes.
_INTERPRETER, _SUBGRAPH, _TENSOR, _PORT, _VARIABLE = 128, 16, 12, 56, 20
_PLAN_FOR_TENSOR, _PLAN_FOR_BUFFER = 24, 40
_ALIGNMENT = 16
_MARGIN, _MARGIN_BYTES = 1.06, 384
_ENTRY_SHARE = 2 / 3
"""A loop copies its operands twice on entry, and three times in each turn."""


class _Buffer(NamedTuple):
    size: int
    first: int
    last: int


def estimate(module: ModuleOp, file_bytes: int, target: Target) -> list[Estimate]:
    """For each of the target's processors. A loop of unknown length counts once, and a branch as its dearer arm."""
    estimates, main = [], edit.entry_block(interface.main_function(module))
    for processor in target.processors:
        sizes = _sizes(module, file_bytes, processor) if processor.has_arena else (None, None, None)
        estimates.append(
            Estimate(
                processor.name, round(processor.step_cost + _cost(module, main, processor)), processor.unit, *sizes
            )
        )
    return estimates


def _sizes(module: ModuleOp, file_bytes: int, processor: Processor) -> tuple[int, int, int]:
    """Flash, the arena in use, and the arena to reserve."""
    code = processor.code_bytes({str(op.builtin_name()) for op in _operators(module)})
    persistent = _persistent_bytes(module, processor)
    usual, most = (_buffers(module, scratch) for scratch in (processor.scratch_bytes, processor.most_scratch_bytes))
    shared = _planned_bytes(usual)
    planning = _PLAN_FOR_TENSOR * len(_tensors(module)) + _PLAN_FOR_BUFFER * len(most)
    needed = persistent + max(shared if most == usual else _planned_bytes(most), planning)
    return file_bytes + code, persistent + shared, _aligned(_MARGIN * needed + _MARGIN_BYTES)


def _operators(root: Operation) -> list[TflOp]:
    return [op for op in edit.ops_in(root) if isinstance(op, TflOp) and op.builtin_name()]


def _callees(module: ModuleOp, op: Operation) -> list[Block]:
    """The blocks that `op` runs at every step."""
    symbols = [getattr(attribute, "root_reference", None) for attribute in op.properties.values()]
    named = [symbol.data for symbol in symbols if symbol]
    functions = [function for function in edit.functions(module) if function_name(function) in named] if named else []
    return [region.block for owner in (op, *functions) for region in owner.regions if region.blocks]


def _cost(module: ModuleOp, block: Block, processor: Processor) -> float:
    total = 0.0
    for op in block.ops:
        inner = [_cost(module, callee, processor) for callee in _callees(module, op)]
        if isinstance(op, tfl.WhileOp):
            turns = loops.turns(op)
            total += inner[0] + _ENTRY_SHARE * processor.cost(op)
            total += (1 if turns is None else len(turns)) * (sum(inner) + processor.cost(op))
        else:
            total += processor.cost(op) + max(inner, default=0)
    return total


def _aligned(size: float) -> int:
    return -(-round(size) // _ALIGNMENT) * _ALIGNMENT


def _blocks(module: ModuleOp) -> list[Block]:
    """Each is a subgraph in the file."""
    return [block for op in edit.ops_in(module) if op is not module for region in op.regions for block in region.blocks]


def _tensors(module: ModuleOp) -> set[SSAValue]:
    used = {value for op in _operators(module) for value in (*op.operands, *op.results) if not is_absent(value)}
    return used | {argument for block in _blocks(module) for argument in block.args}


def _persistent_bytes(module: ModuleOp, processor: Processor) -> int:
    signature = interface.main_function(module).function_type
    records = _INTERPRETER + _SUBGRAPH * len(_blocks(module)) + _TENSOR * len(_tensors(module))
    records += _PORT * (len(signature.inputs) + len(signature.outputs))
    stored = [variable.assigns[0].operands[1] for variable in find_variables(module) if variable.assigns]
    state = sum(_VARIABLE + _aligned(byte_size(value)) for value in stored)
    return round(records + state + sum(map(processor.persistent_bytes, _operators(module))))


def _buffers(module: ModuleOp, scratch_bytes: Callable[[TflOp], float]) -> list[_Buffer]:
    """The tensors and scratch buffers that share the rest of the arena, with the times between which each is live."""
    first: dict[SSAValue, int] = {}
    last: dict[SSAValue, int] = {}
    scratch: list[_Buffer] = []
    clock = count()

    def visit(block: Block) -> None:
        first.update(dict.fromkeys(block.args, next(clock)))
        for op in block.ops:
            start = next(clock)
            if isinstance(op, TflOp) and op.builtin_name():
                first.update(dict.fromkeys(op.results, start))
                scratch.append(_Buffer(_aligned(scratch_bytes(op)), start, start))
            callees = _callees(module, op)
            for callee in callees:
                visit(callee)
            last.update(dict.fromkeys((*op.operands, *op.results), next(clock) if callees else start))

    visit(edit.entry_block(interface.main_function(module)))
    tensors = [_Buffer(_aligned(byte_size(value)), start, last.get(value, start)) for value, start in first.items()]
    return [buffer for buffer in tensors + scratch if buffer.size > 0]


def _planned_bytes(buffers: list[_Buffer]) -> int:
    """Each buffer in turn, the largest first, takes the lowest gap that is free while it is live."""
    buffers = sorted(buffers, key=lambda buffer: (buffer.size, buffer.first), reverse=True)
    sizes, firsts, lasts = np.array([(each.size, each.first, each.last) for each in buffers], int).reshape(-1, 3).T
    offsets = np.zeros_like(sizes)
    for index, buffer in enumerate(buffers):
        live = np.flatnonzero((firsts[:index] <= buffer.last) & (buffer.first <= lasts[:index]))
        live = live[offsets[live].argsort(kind="stable")]
        free_from = np.maximum.accumulate(np.append(0, offsets[live] + sizes[live]))
        offsets[index] = free_from[np.append(offsets[live] - free_from[:-1] >= buffer.size, True).argmax()]
    return int((offsets + sizes).max(initial=0))
