"""`-recover-slice-updates`: a loop writes into its buffer with no tensor whose shape varies."""

from dataclasses import dataclass

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from qopt.dialects.tensors import shape_of
from qopt.dialects.tfl import ConcatenationOp, SliceOp, constant_value
from qopt.passes.cleanup.tidy import erase_dead_ops
from qopt.passes.support import edit
from qopt.passes.support.builder import Trace


def _is_all(value: SSAValue, number: int) -> bool:
    values = constant_value(value)
    return values is not None and bool((values == number).all())


def _first_element(vector: SSAValue, others: int) -> SSAValue | None:
    """The first element of a vector that is joined from that and a constant, all of whose elements are `others`."""
    parts = join.values if isinstance(join := vector.owner, ConcatenationOp) else ()
    return parts[0] if len(parts) == 2 and shape_of(parts[0].type) == (1,) and _is_all(parts[1], others) else None


def _recover(join: ConcatenationOp) -> None:
    """concatenation(buffer[:i], x, buffer[j:]) of the buffer's length  becomes  dynamic_update_slice(buffer, x, i)"""
    head, tail = edit.producer(join.values[0]), edit.producer(join.values[2])
    if not isinstance(head, SliceOp) or not isinstance(tail, SliceOp):
        return
    if head.input is not tail.input or head.input.type != join.output.type:
        return
    trace = Trace(join)
    buffer, update, index = trace(head.input), trace(join.values[1]), _first_element(head.size, -1)
    takes_ends = _is_all(head.begin, 0) and _first_element(tail.begin, 0) and _is_all(tail.size, -1)
    if index and takes_ends and join.option("axis") == 0 and buffer.shape and buffer.shape[0] > 0:
        zeros = trace.constant(np.zeros(len(buffer.shape) - 1), np.int32)
        operands = [buffer, update, trace.concatenate([trace(index), zeros], 0)]
        edit.replace(join, trace.op("dynamic_update_slice", operands, buffer.shape, buffer.element).value)


@dataclass(frozen=True)
class RecoverSliceUpdatesPass(ModulePass):
    """Replaces a buffer that is cut at a run-time index, and joined again around a new row, by an update of that row.

    This is how TensorFlow writes each step's output in the loop of a Keras RNN. The two cuts change their shapes at
    every step, which TFLite Micro cannot do. Leaves alone a buffer whose length is not static.
    """

    name = "recover-slice-updates"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for inner in edit.ops_in(op):
            if isinstance(inner, ConcatenationOp) and len(inner.values) == 3:
                _recover(inner)
        erase_dead_ops(op)
