"""Makes an op take and give the quantized tensors that stand behind its float operands and results."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, cast

from xdsl.ir import Operation, SSAValue

from qopt.dialects.quant import params_of, quantized_type
from qopt.dialects.tensors import is_float
from qopt.dialects.tfl import PseudoSparseQConstOp, QConstOp, QuantizeOp
from qopt.dialects.traits import SameScale, trait
from qopt.numerics.params import QuantParams
from qopt.passes.cleanup.tidy import is_constant
from qopt.passes.scales.constraints import must_share
from qopt.passes.scales.kernels import kernel_takes
from qopt.passes.support import edit
from qopt.passes.support.rules import Rules

Quantized = dict[int, SSAValue]


class Fusion(NamedTuple):
    operands: Quantized
    """The quantized value to take, by operand."""
    results: Quantized
    """The quantized value to give, by result."""


def quantized_source(value: SSAValue) -> SSAValue | None:
    """What `value` is dequantized from, unless that is only a narrower float."""
    source = edit.dequantized(value)
    return source if source is not None and params_of(source.type) else None


def full_fusion(op: Operation) -> Fusion | None:
    """The fusion that leaves `op` no float tensor, if there is one."""
    results = _behind_floats(op.results, edit.quantized)
    operands = None if results is None else _behind_floats(op.operands, quantized_source)
    return None if operands is None or results is None or not (operands or results) else Fusion(operands, results)


def has_kernel(op: Operation, fusion: Fusion) -> bool:
    """Whether the runtimes compute the right values for the op once it is fused."""
    operands = [fusion.operands.get(index, operand) for index, operand in enumerate(op.operands)]
    by_index = {index: params for index, operand in enumerate(operands) if (params := params_of(operand.type))}
    results = [params for result in fusion.results.values() if (params := params_of(result.type))]
    return kernel_takes(op, by_index, results)


def is_weights(value: SSAValue) -> bool:
    """Whether `value` is dequantized from a constant, and not from something computed, such as a cache."""
    source = edit.producer(edit.dequantized(value) or value)
    if type(source) is QuantizeOp:
        source = edit.producer(source.input)
    return source is not None and (is_constant(source) or isinstance(source, QConstOp | PseudoSparseQConstOp))


def _behind_floats(values: Sequence[SSAValue], find: Callable[[SSAValue], SSAValue | None]) -> Quantized | None:
    found = {index: find(value) for index, value in enumerate(values) if is_float(value.type)}
    return None if None in found.values() else cast(Quantized, found)


def hybrid_fusion(op: Operation, indices: Sequence[int], least_bits: int = 0) -> Fusion | None:
    """The fusion of those of these operands that are dequantized, if wide enough. The results stay float."""
    sources = {index: quantized_source(op.operands[index]) for index in indices if index < len(op.operands)}
    operands = {index: source for index, source in sources.items() if source is not None}
    widths = [params.storage.bits for source in operands.values() if (params := params_of(source.type))]
    return Fusion(operands, {}) if widths and min(widths) >= least_bits else None


def fuse(op: Operation, fusion: Fusion, rules: Rules) -> None:
    """dequantize -> op -> quantize  becomes  op"""
    for index, source in fusion.operands.items():
        edit.set_operand(op, index, source)
    for index, quantized in fusion.results.items():
        edit.retype(op.results[index], quantized.type)
        edit.replace(cast(Operation, quantized.owner), op.results[index])
    if fusion.results and trait(op, SameScale):
        _match_operands(op, fusion, rules)


def _match_operands(op: Operation, fusion: Fusion, rules: Rules) -> None:
    """Requantize the operands that an op which cannot rescale would misread."""
    wanted = params_of(op.results[min(fusion.results)].type)
    for index, source in fusion.operands.items():
        found = params_of(source.type)
        if found and wanted and not _same_meaning(found, wanted) and must_share(op, wanted, rules):
            requantize = QuantizeOp.of(source, quantized_type(source.type, wanted), op.location)
            edit.insert_before(op, requantize)
            edit.set_operand(op, index, requantize.results[0])


def _same_meaning(one: QuantParams, other: QuantParams) -> bool:
    """Whether an integer stands for one value under both. Scales along an axis are taken on trust."""
    if one is other or one.axis is not None or other.axis is not None:
        return True
    return (one.storage[:2], one.scales, one.zero_points) == (other.storage[:2], other.scales, other.zero_points)
