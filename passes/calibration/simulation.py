"""Runs the float model with only some tensors rounded, which shows their share of the error on its own."""

from collections.abc import Iterable, Mapping
from typing import cast

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue

from qopt.formats.flatbuffer import export_model
from qopt.numerics.params import QuantParams
from qopt.passes.analysis.graph import Copy
from qopt.passes.support import edit
from qopt.passes.support.builder import Trace


def with_rounding(module: ModuleOp, rounded: Mapping[SSAValue, QuantParams]) -> bytes:
    """The file of `module` with these values quantized and dequantized. The module is left as it was."""
    stored = [edit.add_pair(value, params) for value, params in rounded.items()]
    try:
        return bytes(export_model(module))
    finally:
        _remove_pairs(stored)


def with_clipping(module: ModuleOp, ranges: Mapping[SSAValue, tuple[float, float]]) -> bytes:
    """The file of `module` with these values kept within their ranges, and not rounded."""
    copy = Copy.of(module)
    for original, (low, high) in ranges.items():
        value = copy.values[original]
        uses, owner = edit.uses(value), value.owner
        clipped = Trace(cast(Operation, owner.first_op if isinstance(owner, Block) else owner.next_op))(value).clip(
            low, high
        )
        for use in uses:
            edit.set_operand(use.operation, use.index, clipped.value)
    return bytes(export_model(copy.module))


def _remove_pairs(stored: Iterable[SSAValue]) -> None:
    for value in stored:
        quantize = cast(Operation, value.owner)
        edit.replace(cast(Operation, edit.sole_user(value)), quantize.operands[0])
        edit.erase(quantize)
