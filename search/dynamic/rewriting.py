"""Puts rounded weights into a model, and the change of basis that they expect."""

from collections.abc import Mapping
from math import prod
from typing import cast

from xdsl.dialects.builtin import BoolAttr, UnknownLoc, f32
from xdsl.ir import Block, Operation, SSAValue, Use

from qopt.dialects.tfl import DequantizeOp
from qopt.numerics.basis import Basis, hadamard
from qopt.passes.analysis.matrices import Matrix
from qopt.passes.support import edit
from qopt.passes.support.builder import Trace, Traced
from qopt.passes.support.keep_float import mark_float
from qopt.search.dynamic.rounding import Group


def store_weights(
    groups: list[Group], constants: Mapping[Matrix, Operation], copies: Mapping[Operation, Operation]
) -> None:
    """Changes the `copies` of the matrices' ops. Each gets its constant dequantized, for `-quantize` to fuse."""
    for group in groups:
        changed: dict[SSAValue, SSAValue] = {}
        for matrix in group.matrices:
            for op in (copies[op] for op in matrix.ops if op in copies):
                _give_constant(op, constants[matrix].clone())
            for op in (copies[op] for op in matrix.layers if op in copies):
                op.properties["asymmetric_quantize_inputs"] = BoolAttr.from_bool(True)
                if group.basis:
                    if (given := op.operands[0]) not in changed:
                        changed[given] = _mixed(traced_after(given) * group.basis.gains, group.basis).value
                    edit.set_operand(op, 0, changed[given])
            for op in (copies[op] for op in matrix.lookups if op in copies):
                if group.basis:
                    uses = edit.uses(op.results[0])
                    restored = _mixed(traced_after(op.results[0]), group.basis) * group.basis.gains
                    redirect(uses, restored)
                    # The name goes to the tensor that has the values that it had.
                    restored.trace.ops[-1].location, op.location = op.location, UnknownLoc()


def traced_after(value: SSAValue) -> Traced:
    """New ops go straight after `value`. They get no names, which would cost a large model megabytes."""
    following = value.owner.first_op if isinstance(value.owner, Block) else value.owner.next_op
    return Trace(cast(Operation, following), UnknownLoc())(value)


def redirect(uses: list[Use], new: Traced) -> None:
    for use in uses:
        edit.set_operand(use.operation, use.index, new.value)


def _give_constant(op: Operation, constant: Operation) -> None:
    old, trace = cast(Operation, op.operands[1].owner), Trace(op)
    constant.location = old.location
    edit.set_operand(op, 1, trace.insert(DequantizeOp.of(trace.insert(constant).value)).value)
    if edit.is_unused(old):
        edit.erase(old)


def _mixed(x: Traced, basis: Basis) -> Traced:
    if basis.run == 1:
        return x
    operands = [x, x.trace.constant(hadamard(basis.run)), x.trace.no_value()]
    runs = x.trace.op("fully_connected", operands, (prod(x.dims) // basis.run, basis.run), f32)
    mark_float(x.trace.ops[-1:])
    return runs.reshape(x.dims)
