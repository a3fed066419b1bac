"""Readies a float model for calibration, and finds the ops that cannot become integer."""

from collections import Counter
from collections.abc import Sequence

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from qopt.dialects.context import make_context
from qopt.dialects.errors import QoptError
from qopt.dialects.quant import params_of
from qopt.formats.flatbuffer import export_model
from qopt.passes.analysis.graph import is_constant
from qopt.passes.cleanup.canonicalize import CanonicalizePass
from qopt.passes.cleanup.cse import CsePass
from qopt.passes.legalize.expand_for_integer import ExpandForIntegerPass
from qopt.passes.legalize.recover_slice_updates import RecoverSliceUpdatesPass
from qopt.passes.scales.constraints import custom_code
from qopt.passes.scales.plan import integer_widths
from qopt.passes.scales.recorded import take_statistics
from qopt.passes.state.initialize_variables import InitializeVariablesPass
from qopt.passes.state.separate_accesses import SeparateAccessesPass
from qopt.passes.support import edit
from qopt.passes.support.keep_float import computes_floats, keeps_float, mark_float, matching_ops, operator_name
from qopt.runtime.runner import RuntimeRefusal, run_on_blanks
from qopt.runtime.workers import Workers
from qopt.targets import LITERT, Target

_MOST_LISTED = 8


def make_runnable(module: ModuleOp, workers: Workers) -> None:
    """Checks that the model is float and that LiteRT has its ops, and gives every variable an initial value."""
    if op := quantized_op(module):
        raise QoptError(f"the model is already quantized at {op.name}; start from the float model", op)
    take_statistics(module)
    for step in (InitializeVariablesPass(), RecoverSliceUpdatesPass(), SeparateAccessesPass()):
        step.apply(make_context(), module)
    _check_custom_ops(module, workers)


def quantized_op(module: ModuleOp) -> Operation | None:
    """The first op that computes with quantized values. One that only widens a constant does not count."""
    for op in edit.ops_in(module):
        if any(params_of(value.type) for value in op.operands) and not (op.results and is_constant(op.results[0])):
            return op
    return None


def _check_custom_ops(module: ModuleOp, workers: Workers) -> None:
    customs = {code: op for op in reversed(edit.ops_in(module)) if (code := custom_code(op))}
    if lists := [code for code in customs if code.startswith("FlexTensorList")]:
        raise QoptError(
            f"{lists[-1]} is a TensorFlow op, which LiteRT cannot run; it comes from a recurrent layer, so export "
            "the model again with a fixed batch size, or with unroll=True",
            customs[lists[-1]],
        )
    try:
        if customs:
            workers.run(run_on_blanks, bytes(export_model(module)), "builtin")
    except RuntimeRefusal as refusal:
        for code, op in customs.items():
            if code in refusal.message or code.startswith("Flex"):
                raise QoptError(
                    f"LiteRT has no kernel for the custom op {code}, so the model cannot be run on data; export it "
                    "again with builtin ops only, or compress just its weights with --activations dynamic and no data",
                    op,
                ) from None


def expand(
    module: ModuleOp, target: Target, widths: Sequence[int], keep_float: str, allow_float: bool, streaming: bool
) -> None:
    """Leaves every op either able to run in integers or marked to stay float."""
    mark_float(matching_ops(module, keep_float))
    ExpandForIntegerPass(target.name, tuple(widths), streaming).apply(make_context(), module)
    for step in (CanonicalizePass(), CsePass()):
        step.apply(make_context(), module)
    stuck = [op for op in float_ops(module) if not integer_widths(op, target)]
    if stuck and not allow_float:
        raise QoptError(_refusal(stuck, target), stuck[0])
    mark_float(stuck)


def float_ops(module: ModuleOp) -> list[Operation]:
    """The ops that compute in float without leave to."""
    return [op for op in edit.ops_in(module) if computes_floats(op) and not keeps_float(op)]


def _refusal(ops: list[Operation], target: Target) -> str:
    counts = Counter(map(operator_name, ops)).most_common(_MOST_LISTED)
    listed = ", ".join(f"{name} ({count} ops)" if count > 1 else name for name, count in counts)
    remedy = "leave it float with --allow-float or --keep-float"
    if all(integer_widths(op, LITERT) for op in ops):
        remedy = f"use --target {LITERT.name}, or {remedy}"
    return f"there is no integer kernel on {target.description} for {listed}; {remedy}"
