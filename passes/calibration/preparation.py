"""Readies a float model for calibration, and finds the ops that cannot become integer."""

from collections import Counter
from collections.abc import Sequence

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from qopt.dialects.context import make_context
from qopt.dialects.errors import QoptError
from qopt.dialects.quant import params_of
from qopt.dialects.tensors import is_float
from qopt.dialects.tfl import DequantizeOp, QuantizeOp
from qopt.formats.flatbuffer import export_model
from qopt.passes.analysis.graph import is_activation, is_constant, is_mover
from qopt.passes.analysis.partition import Partition
from qopt.passes.analysis.states import find_states
from qopt.passes.cleanup.canonicalize import CanonicalizePass
from qopt.passes.cleanup.cse import CsePass
from qopt.passes.converted.declutter import DeclutterPass
from qopt.passes.converted.narrow_integers import NarrowIntegersPass
from qopt.passes.converted.restore_floats import RestoreFloatsPass
from qopt.passes.legalize.expand_for_integer import ExpandForIntegerPass
from qopt.passes.legalize.recover_slice_updates import RecoverSliceUpdatesPass
from qopt.passes.scales.constraints import custom_code
from qopt.passes.scales.plan import integer_widths
from qopt.passes.scales.recorded import take_statistics
from qopt.passes.state.initialize_variables import InitializeVariablesPass
from qopt.passes.state.separate_accesses import SeparateAccessesPass
from qopt.passes.support import edit
from qopt.passes.support.keep_float import computes_floats, keeps_float, mark_float, matching_ops, operator_name
from qopt.runtime.blanks import run_on_blanks
from qopt.runtime.runner import RuntimeRefusal
from qopt.runtime.workers import Workers
from qopt.targets import LITERT, Form, Target

_MOST_LISTED = 8


def make_runnable(module: ModuleOp, workers: Workers) -> None:
    """Checks that LiteRT has the model's ops, and gives every variable an initial value."""
    take_statistics(module)
    for step in (InitializeVariablesPass(), RecoverSliceUpdatesPass(), SeparateAccessesPass()):
        step.apply(make_context(), module)
    _check_custom_ops(module, workers)


def quantized_op(module: ModuleOp) -> Operation | None:
    """The first op that computes with quantized values. One that only widens a constant does not count."""
    for op in edit.ops_in(module):
        if any(params_of(value.type) for value in op.operands) and not _widens_constant(op):
            return op
    return None


def _widens_constant(op: Operation) -> bool:
    return bool(op.results) and is_constant(op.results[0])


def restore_floats(module: ModuleOp) -> bytes | None:
    """Makes a partly quantized model float. Returns it as it was, if its kernels rounded in ways that are now lost."""
    shipped = None
    if op := quantized_op(module):
        computing = [inner for inner in float_ops(module) if not isinstance(inner, QuantizeOp | DequantizeOp)]
        if not computing and not any(is_float(state.values[0].type) for state in find_states(module)):
            raise QoptError(f"the model is already quantized at {op.name}, with nothing left in float", op)
        shipped = bytes(export_model(module))
    RestoreFloatsPass().apply(make_context(), module)
    return shipped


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


def simplify(module: ModuleOp, target: Target, keep_float: str) -> None:
    """Marks the ops that the user wants float, and clears a converter's clutter from among the rest."""
    mark_float(matching_ops(module, keep_float))
    for step in (DeclutterPass(), CanonicalizePass()):
        step.apply(make_context(), module)
    if Form.INT64 in target.avoids:
        NarrowIntegersPass().apply(make_context(), module)


def legalize(module: ModuleOp, target: Target, widths: Sequence[int], allow_float: bool, streaming: bool) -> None:
    """Leaves every op either able to run in integers or marked to stay float."""
    ExpandForIntegerPass(target.name, tuple(widths), streaming).apply(make_context(), module)
    for step in (CanonicalizePass(), CsePass()):
        step.apply(make_context(), module)
    stuck = [op for op in float_ops(module) if not integer_widths(op, target) and not _widens_constant(op)]
    if stuck and not allow_float:
        raise QoptError(_refusal(stuck, target), stuck[0])
    mark_float(stuck)
    _keep_moves_float(module)


def _keep_moves_float(module: ModuleOp) -> None:
    """Data that is only moved from float ops to float ops would be rounded for nothing."""
    movers = Partition[Operation]()
    for op in filter(is_mover, float_ops(module)):
        movers.join(op, *(source for source in map(edit.producer, op.operands) if source and is_mover(source)))
    for part in movers.parts():
        sources = [edit.producer(value) for op in part for value in op.operands if is_activation(value)]
        users = [user for op in part for result in op.results for user in edit.users(result)]
        if all(keeps_float(other) or other in part for other in (*sources, *users)):
            mark_float(part)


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
