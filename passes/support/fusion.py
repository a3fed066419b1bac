"""Makes an op take and give the quantized tensors that stand behind its float operands and results."""

from typing import NamedTuple, cast

from xdsl.ir import Operation, SSAValue

from qopt.dialects.quant import params_of
from qopt.dialects.tensors import is_float
from qopt.passes.support import edit


class Fusion(NamedTuple):
    operands: dict[int, SSAValue]
    """The quantized value to take, by operand."""
    results: dict[int, SSAValue]
    """The quantized value to give, by result."""


def quantized_source(value: SSAValue) -> SSAValue | None:
    """What `value` is dequantized from, unless that is only a narrower float."""
    source = edit.dequantized(value)
    return source if source is not None and params_of(source.type) else None


def full_fusion(op: Operation) -> Fusion | None:
    """The fusion that leaves `op` no float tensor, if there is one."""
    fusion = Fusion({}, {})
    for values, found, behind in (
        (op.results, fusion.results, edit.quantized),
        (op._operands, fusion.operands, quantized_source),
    ):
        for index, value in enumerate(values):
            if is_float(value.type):
                if (quantized := behind(value)) is None:
                    return None
                found[index] = quantized
    return fusion if fusion.operands or fusion.results else None


def hybrid_fusion(op: Operation, indices: tuple[int, ...] | range) -> Fusion | None:
    """The fusion of those of these operands that are dequantized. The results stay float."""
    sources = {index: quantized_source(op._operands[index]) for index in indices if index < len(op._operands)}
    operands = {index: source for index, source in sources.items() if source is not None}
    return Fusion(operands, {}) if operands else None


def fuse(op: Operation, fusion: Fusion) -> None:
    """dequantize -> op -> quantize  becomes  op"""
    for index, source in fusion.operands.items():
        edit.set_operand(op, index, source)
    for index, quantized in fusion.results.items():
        edit.retype(op.results[index], quantized.type)
        edit.replace(cast(Operation, quantized.owner), op.results[index])
