"""`-separate-accesses`: a read is a snapshot on XNNPACK too."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import cast

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, OpResult, SSAValue
from xdsl.passes import ModulePass

from qopt.dialects.quant import params_of
from qopt.dialects.tensors import is_float, shape_of
from qopt.dialects.tfl import DynamicUpdateSliceOp, ReadVariableOp, constant_value
from qopt.passes.analysis.variables import find_variables
from qopt.passes.support import edit
from qopt.passes.support.builder import Trace

_Positions = dict[Operation, int]


def _is_delegated(value: SSAValue) -> bool:
    params, shape = params_of(value.type), shape_of(value.type)
    return bool(shape) and (params.storage.bits == 8 if params else is_float(value.type))


def _copied(value: SSAValue, before: Operation) -> SSAValue:
    """A copy of `value`, made by an op that XNNPACK leaves to LiteRT. It would see through a reshape."""
    x = Trace(before)(value)
    start = x.trace.constant([0] * len(x.dims), np.int32)
    return x.trace.op("dynamic_update_slice", [x, x, start], x.shape, x.element).value


def _write_position(assign: Operation, positions: _Positions) -> int:
    """The op that makes a value only to have it assigned may write straight into the variable."""
    value = assign.operands[1]
    source = edit.producer(value) if value.has_one_use() and constant_value(value) is None else None
    return positions[source if source and source.parent is assign.parent else assign]


def _readers(read: SSAValue) -> list[Operation]:
    """The ops that may read the variable's memory.

    XNNPACK turns a chain of functions of one 8-bit tensor into a table, which it looks up where the chain ends.
    """
    readers = edit.users(read)
    if not params_of(read.type):
        return readers
    chain = {read}
    for op in readers:
        is_function = all(operand in chain or _is_scalar_constant(operand) for operand in op.operands)
        keeps_shape = [shape_of(type_) for type_ in op.result_types] == [shape_of(read.type)]
        if is_function and keeps_shape and op.results[0] not in chain:
            chain.add(op.results[0])
            readers += edit.users(op.results[0])
    return [*edit.users(read), *(op for op in readers if not chain.isdisjoint(op.results))]


def _is_scalar_constant(value: SSAValue) -> bool:
    values = constant_value(value)
    return values is not None and values.size == 1


def _late_reads(accesses: list[Operation], positions: _Positions) -> Iterator[SSAValue]:
    """The values that are still in use when the next assign comes."""
    reads: list[OpResult] = []
    for access in accesses:
        if type(access) is ReadVariableOp:
            reads.append(access.results[0])
        else:
            written = _write_position(access, positions)
            if reads and written < positions[reads[-1].op]:  # `_early_writes` will hold it back.
                written = positions[access]
            yield from (read for read in reads if any(positions[user] > written for user in _readers(read)))
            reads = []


def _early_writes(accesses: list[Operation], positions: _Positions) -> Iterator[Operation]:
    """The assigns whose values are made ahead of the access before."""
    for previous, access in pairwise(accesses):
        if type(access) is not ReadVariableOp and _write_position(access, positions) < positions[previous]:
            yield access


def _is_doubled(read: SSAValue) -> bool:
    """XNNPACK crashes if the one op that takes a read takes it twice."""
    users = edit.users(read)
    return len(users) > 1 and len(set(users)) == 1 and not isinstance(users[0], DynamicUpdateSliceOp)


def _positions(module: ModuleOp) -> _Positions:
    return {op: position for position, op in enumerate(edit.ops_in(module))}


@dataclass(frozen=True)
class SeparateAccessesPass(ModulePass):
    """Copies a value that is read from a variable, or is to be assigned, if another access comes while it is in use.

    XNNPACK lets the ops beside a read or an assign work in the variable's own memory, and then gives wrong results
    for something as plain as a delay by one step. Float or quantized, the values stay the same. Leaves alone a variable
    of a type that XNNPACK does not take, and accesses that do not overlap, as those of a ring buffer.
    """

    name = "separate-accesses"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        positions, runs = _positions(op), defaultdict[object, list[Operation]](list)
        for variable in find_variables(op):
            for access in sorted((*variable.reads, *variable.assigns), key=positions.__getitem__):
                runs[variable, access.parent].append(access)

        late = [read for accesses in runs.values() for read in _late_reads(accesses, positions)]
        doubled = [inner.output for inner in positions if type(inner) is ReadVariableOp and _is_doubled(inner.output)]
        for read in filter(_is_delegated, dict.fromkeys(late + doubled)):
            copy = _copied(read, cast(Operation, cast(Operation, read.owner).next_op))
            edit.replace_uses(read, copy, but=edit.producer(copy))
        positions = _positions(op)
        for assign in [assign for accesses in runs.values() for assign in _early_writes(accesses, positions)]:
            if _is_delegated(assign.operands[1]):
                edit.set_operand(assign, 1, _copied(assign.operands[1], assign))
