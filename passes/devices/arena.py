"""How much of TFLite Micro's arena a finished model takes."""

from collections.abc import Callable, Mapping
from functools import cache
from itertools import count
from typing import NamedTuple

import numpy as np
from xdsl.dialects.builtin import ModuleOp, SymbolRefAttr
from xdsl.ir import Block, Operation, SSAValue

from qopt.dialects.tensors import is_absent
from qopt.dialects.tfl import interface
from qopt.passes.analysis.flow import function_name
from qopt.passes.analysis.variables import find_variables
from qopt.passes.support import edit
from qopt.targets import Processor
from qopt.targets.workload import Workload, byte_size

# TFLite Micro's own records on a 32-bit core, in bytes.
_INTERPRETER, _SUBGRAPH, _TENSOR, _PORT, _VARIABLE = 128, 16, 12, 56, 20
_PLAN_FOR_TENSOR, _PLAN_FOR_BUFFER = 24, 40
_ALIGNMENT = 16
_MARGIN, _MARGIN_BYTES = 1.06, 384

Workloads = Mapping[Operation, Workload]
"""That of each op that is an operator in the file."""


class _Buffer(NamedTuple):
    """Memory that is live from one time to another."""

    size: int
    first: int
    last: int


class Arena:
    def __init__(self, module: ModuleOp, workloads: Workloads) -> None:
        self._workloads, self._planned_bytes = workloads, cache(_planned_bytes)
        self._tensors, self._starts = _lifetimes(module, workloads)

        subgraphs = [block for op in edit.ops_in(module) for region in op.regions for block in region.blocks]
        tensors = {value for op in workloads for value in (*op.operands, *op.results) if not is_absent(value)}
        self._tensor_count = len(tensors.union(*(block.args for block in subgraphs)))
        signature = interface.main_function(module).function_type
        stored = [variable.assigns[0].operands[1] for variable in find_variables(module) if variable.assigns]
        self._fixed_bytes = _INTERPRETER + _SUBGRAPH * len(subgraphs) + _TENSOR * self._tensor_count
        self._fixed_bytes += _PORT * (len(signature.inputs) + len(signature.outputs))
        self._fixed_bytes += sum(_VARIABLE + _aligned(byte_size(value)) for value in stored)

    def sizes(self, processor: Processor) -> tuple[int, int]:
        """The bytes in use while the model runs, and those to reserve."""
        persistent = round(self._fixed_bytes + sum(map(processor.persistent_bytes, self._workloads.values())))
        usual, most = self._buffers(processor.scratch_bytes), self._buffers(processor.most_scratch_bytes)
        planning = _PLAN_FOR_TENSOR * self._tensor_count + _PLAN_FOR_BUFFER * len(most)
        needed = persistent + max(self._planned_bytes(most), planning)
        return persistent + self._planned_bytes(usual), _aligned(_MARGIN * needed + _MARGIN_BYTES)

    def _buffers(self, scratch_bytes: Callable[[Workload], float]) -> tuple[_Buffer, ...]:
        """The tensors and scratch buffers that share what is not persistent."""
        scratch = [_Buffer(_aligned(scratch_bytes(work)), start, start) for work, start in self._starts]
        return tuple(buffer for buffer in self._tensors + scratch if buffer.size > 0)


def inner_blocks(module: ModuleOp, op: Operation) -> list[Block]:
    """The blocks that `op` runs at every step."""
    named = [symbol.root_reference.data for symbol in op.properties.values() if type(symbol) is SymbolRefAttr]
    functions = [function for function in edit.functions(module) if function_name(function) in named] if named else []
    return [region.block for owner in (op, *functions) for region in owner.regions if region.blocks]


def _aligned(size: float) -> int:
    return -(-round(size) // _ALIGNMENT) * _ALIGNMENT


def _lifetimes(module: ModuleOp, workloads: Workloads) -> tuple[list[_Buffer], list[tuple[Workload, int]]]:
    """Each tensor's buffer, and the time at which each operator runs."""
    first: dict[SSAValue, int] = {}
    last: dict[SSAValue, int] = {}
    starts: list[tuple[Workload, int]] = []
    clock = count()

    def visit(block: Block) -> None:
        first.update(dict.fromkeys(block.args, next(clock)))
        for op in block.ops:
            start = next(clock)
            if op in workloads:
                first.update(dict.fromkeys(op.results, start))
                starts.append((workloads[op], start))
            inner = inner_blocks(module, op)
            for callee in inner:
                visit(callee)
            last.update(dict.fromkeys((*op.operands, *op.results), next(clock) if inner else start))

    visit(edit.entry_block(interface.main_function(module)))
    tensors = [_Buffer(_aligned(byte_size(value)), start, last.get(value, start)) for value, start in first.items()]
    return tensors, starts


def _planned_bytes(unplaced: tuple[_Buffer, ...]) -> int:
    """Each buffer in turn, the largest first, takes the lowest gap that is free while it is live."""
    buffers = sorted(unplaced, key=lambda buffer: (buffer.size, buffer.first), reverse=True)
    sizes, firsts, lasts = np.array([(each.size, each.first, each.last) for each in buffers], int).reshape(-1, 3).T
    offsets = np.zeros_like(sizes)
    for index, buffer in enumerate(buffers):
        live = np.flatnonzero((firsts[:index] <= buffer.last) & (buffer.first <= lasts[:index]))
        live = live[offsets[live].argsort(kind="stable")]
        free_from = np.maximum.accumulate(np.append(0, offsets[live] + sizes[live]))
        offsets[index] = free_from[np.append(offsets[live] - free_from[:-1] >= buffer.size, True).argmax()]
    return int((offsets + sizes).max(initial=0))
