"""What compressing constants gains in a flatbuffer, and the table that tells the user."""

from collections.abc import Sequence
from math import ceil, inf
from typing import NamedTuple
from zlib import crc32

import numpy as np
from xdsl.dialects.builtin import FileLineColLoc, ModuleOp, NameLoc
from xdsl.ir import Operation

from qopt.dialects import tfl
from qopt.dialects.errors import QoptError
from qopt.dialects.quant import params_of
from qopt.formats.flatbuffer import write_model
from qopt.numerics.blocks import without_repeats
from qopt.passes.support.builder import is_returned

# The tables around the data, as they are on average once aligned.
_TENSOR_BYTES = 48
_BUFFER_BYTES = 24
_OPERATOR_BYTES = 40
_QUANTIZATION_BYTES = 32
_CHANNEL_BYTES = 12


class Outcome(NamedTuple):
    """What became of one constant. `before` and `after` are its bytes in a flatbuffer, with all that it needs there."""

    name: str
    shape: tuple[int, ...]
    form: str
    psnr: float
    before: int
    after: int

    @property
    def saved(self) -> int:
        return self.before - self.after


class Ledger:
    """Weighs each constant against its replacement. A flatbuffer stores equal data once, so it is counted once."""

    def __init__(self) -> None:
        self.outcomes: list[Outcome] = []
        self._counted: set[tuple[int, int]] = set()

    def kept(self, op: Operation, values: np.ndarray, reason: str) -> None:
        size = self._new_bytes([op])
        self.outcomes.append(Outcome(_name(op), values.shape, f"kept: {reason}", inf, size, size))

    def accepts(self, op: Operation, values: np.ndarray, new_ops: list[Operation], form: str, psnr: float) -> bool:
        """Whether `new_ops` are smaller than the constant. Either way, the outcome is recorded."""
        if sum(sum(_bytes(new)) for new in new_ops) >= sum(_bytes(op)):
            self.kept(op, values, "it would not get smaller")
            return False
        before, after = self._new_bytes([op]), self._new_bytes(new_ops)
        self.outcomes.append(Outcome(_name(op), values.shape, form, psnr, before, after))
        return True

    def _new_bytes(self, ops: list[Operation]) -> int:
        total = 0
        for op in ops:
            tables, data = _bytes(op)
            total += tables + (0 if self._is_repeat(op) else data)
        return total

    def _is_repeat(self, op: Operation) -> bool:
        values = tfl.constant_value(op.results[0])
        if values is None or is_returned(op.results[0]):  # A graph's output keeps a buffer of its own.
            return False
        key = values.nbytes, crc32(np.ascontiguousarray(without_repeats(values)).data)
        seen = key in self._counted
        self._counted.add(key)
        return seen


def _bytes(op: Operation) -> tuple[int, int]:
    """The flatbuffer bytes that an op of one result has to itself, and those of its data."""
    tensor = _TENSOR_BYTES + len(_name(op))
    values, params = tfl.constant_value(op.results[0]), params_of(op.results[0].type)
    if values is None:
        return tensor + _OPERATOR_BYTES, 0
    if params is None:
        return tensor, _BUFFER_BYTES + values.nbytes
    tensor += _QUANTIZATION_BYTES + _CHANNEL_BYTES * len(params.scales)
    return tensor, _BUFFER_BYTES + ceil(values.size * params.storage.bits / 8)


def _name(op: Operation) -> str:
    if isinstance(op.location, NameLoc):
        return op.location.desc.data
    return f"line {op.location.line.data}" if isinstance(op.location, FileLineColLoc) else op.name


def file_size(module: ModuleOp) -> int | None:
    """The size of the module's flatbuffer, or None if it cannot be exported."""
    try:
        return sum(map(len, write_model(module)))
    except QoptError:
        return None


def format_report(outcomes: Sequence[Outcome], before: int | None, after: int | None) -> str:
    """A row for each constant, then the total: measured if the file's sizes are known, else the rows' sum."""
    if not outcomes:
        return "no float constant reaches min-size"
    rows = [("bytes", "saved", "PSNR dB", "shape", "stored as", "constant")]
    for item in outcomes:
        shape = "x".join(map(str, item.shape)) or "scalar"
        rows.append((f"{item.before:,}", f"{item.saved:,}", f"{item.psnr:.1f}", shape, item.form, item.name))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join(map("{:{}{}}".format, row, ">>><<<", widths)).rstrip() for row in rows]
    if before is None or after is None:
        return "\n".join([*lines, f"about {sum(item.saved for item in outcomes):,} bytes saved"])
    return "\n".join([*lines, f"{before - after:,} bytes saved: the flatbuffer goes from {before:,} to {after:,}"])
