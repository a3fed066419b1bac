"""Keeps a float twin beside each fused op, and compares the two when the model runs."""

from typing import Any

from xdsl.ir import Operation, SSAValue
from xdsl.traits import IsTerminator

from qopt.dialects import tfl
from qopt.dialects.tensors import is_float
from qopt.passes.cleanup.tidy import is_pure
from qopt.passes.fusion.fusion import Fusion
from qopt.passes.scales.constraints import is_quantizable
from qopt.passes.support import edit
from qopt.passes.support.constants import float_attr


class Verification:
    """Is shown each op in order, before any fusion of it.

    A twin reads the dequantized operands of its op, so it measures that op's error alone. For the `whole_model` it
    reads the results of earlier twins, and measures the error so far.
    """

    def __init__(self, tolerance: float, log_if_failed: bool, whole_model: bool) -> None:
        self._properties: dict[str, Any] = {"tolerance": float(tolerance), "log_if_failed": log_if_failed}
        self._whole_model = whole_model
        self._exact: dict[SSAValue, SSAValue] = {}

    def check(self, op: Operation, fusion: Fusion) -> None:
        twin = self._twin(op)
        for index, quantized in fusion.results.items():
            operands = [quantized, twin.results[index]]
            verify = tfl.NumericVerifyOp.build(operands, [quantized.type], op.location, **self._properties)
            edit.insert_after(op, verify)

    def follow(self, op: Operation) -> None:
        """Carry the float model through an op that is not fused: by a twin if it has no integer form, else itself."""
        if type(op) in (tfl.QuantizeOp, tfl.DequantizeOp):
            if op.operands[0] in self._exact:
                self._exact[op.results[0]] = self._exact[op.operands[0]]
        elif is_pure(type(op)) and op.results and not is_quantizable(op):
            if self._whole_model and any(map(edit.dequantized, op.operands)):
                self._twin(op)
        elif is_pure(type(op)) or op.has_trait(IsTerminator, value_if_unregistered=False):
            for index, operand in enumerate(op.operands):
                if is_float(operand.type):
                    edit.set_operand(op, index, self._exact.get(operand, operand))

    def _twin(self, op: Operation) -> Operation:
        twin = op.clone()
        edit.insert_before(op, twin)
        for index, operand in enumerate(op.operands):
            if is_float(operand.type):
                edit.set_operand(twin, index, self._unrounded(operand))
        if self._whole_model:
            self._exact.update(zip(op.results, twin.results, strict=True))
        return twin

    def _unrounded(self, value: SSAValue) -> SSAValue:
        source = edit.dequantized(value)
        if source and source in self._exact:
            return self._exact[source]
        if source and type(quantize := source.owner) is tfl.QuantizeOp and float_attr(quantize.input):
            return quantize.input
        return self._exact.get(value, value)
