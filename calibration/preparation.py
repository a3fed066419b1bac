"""Readies a float model for calibration, and finds the ops that cannot become integer."""

import re
from collections import Counter

from xdsl.dialects.builtin import AnyFloat, ComplexType, ModuleOp, UnitAttr
from xdsl.ir import Operation

from qopt.calibration.options import Options
from qopt.dialects.context import make_context
from qopt.dialects.errors import QoptError
from qopt.dialects.quant import params_of
from qopt.dialects.quantfork import StatsOp
from qopt.dialects.tensors import element_type, is_float
from qopt.dialects.tfl import DequantizeOp, QConstOp, QuantizeOp, TflOp, VarHandleOp
from qopt.dialects.tfl.interface import location_names
from qopt.dialects.traits import Compares, Recurrent, trait
from qopt.passes.analysis.affine_ops import as_unary
from qopt.passes.analysis.graph import is_conduit
from qopt.passes.cleanup.cse import CsePass
from qopt.passes.cleanup.tidy import CONSTANTS
from qopt.passes.legalize.expand_for_integer import ExpandForIntegerPass, runs_fused
from qopt.passes.legalize.lower_to_levels import is_integer_to_float
from qopt.passes.legalize.recover_slice_updates import RecoverSliceUpdatesPass
from qopt.passes.restructure.condition_arithmetic import ConditionArithmeticPass
from qopt.passes.restructure.fold_into_layers import FoldIntoLayersPass
from qopt.passes.restructure.split_layers import SplitLayersPass
from qopt.passes.restructure.stage_normalizations import StageNormalizationsPass
from qopt.passes.state.initialize_variables import InitializeVariablesPass
from qopt.passes.state.separate_accesses import SeparateAccessesPass
from qopt.passes.support import edit
from qopt.targets import find_target

_MOST_LISTED = 8


def make_runnable(module: ModuleOp) -> None:
    """Check that the model is float, drop ranges recorded earlier, and give every variable an initial value."""
    for op in edit.ops_in(module):
        if type(op) is StatsOp:
            edit.replace(op, op.operands[0])
        elif any(params_of(value.type) for value in op.operands) and not _widens_weights(op):
            raise QoptError(f"the model is already quantized at {op.name}; start from the float model", op)
    for step in (InitializeVariablesPass(), RecoverSliceUpdatesPass(), SeparateAccessesPass()):
        step.apply(make_context(), module)


def _widens_weights(op: Operation) -> bool:
    return type(op) is DequantizeOp and type(edit.producer(op.operands[0])) is QConstOp


def expand(module: ModuleOp, options: Options) -> None:
    """Leave every op either able to run in integers or marked to stay float."""
    for op in edit.ops_in(module) if options.keep_float else ():
        if any(re.search(options.keep_float or "", name) for name in _names(op)):
            op.attributes[edit.KEEP_FLOAT] = UnitAttr()
    ExpandForIntegerPass(options.target, options.widths).apply(make_context(), module)
    CsePass().apply(make_context(), module)

    floats = [op for op in edit.ops_in(module) if computes_floats(op) and edit.KEEP_FLOAT not in op.attributes]
    stuck = [op for op in floats if not integer_widths(op, options.target)]
    if stuck and not options.allow_float:
        raise QoptError(_refusal(stuck, options.target), stuck[0])
    for op in stuck:
        op.attributes[edit.KEEP_FLOAT] = UnitAttr()


def check_integer(module: ModuleOp) -> None:
    """The last guard against silent float, once the passes have run."""
    for op in edit.ops_in(module):
        if (
            computes_floats(op)
            and edit.KEEP_FLOAT not in op.attributes
            and not isinstance(op, QuantizeOp | DequantizeOp)
        ):
            raise QoptError(
                f"this form of {operator_name(op)} cannot be made integer; leave it float with --keep-float", op
            )


def restructure(module: ModuleOp, options: Options) -> None:
    """Make the graph easier to quantize well. It computes the same."""
    # At 8 bits a second stage would only add ops.
    staging = [StageNormalizationsPass()] if 16 in options.widths else []
    steps = (
        *staging,
        ConditionArithmeticPass(),
        FoldIntoLayersPass(),
        SplitLayersPass(),
        CsePass(),
        SeparateAccessesPass(),
    )
    for step in steps:
        step.apply(make_context(), module)


def integer_widths(op: Operation, target: str) -> tuple[int, ...]:
    """The activation widths at which `op` can run, by a kernel, by a look-up table or on its stored integers."""
    if not all(is_float(type_) for type_ in (*op.operand_types, *op.result_types) if _is_real(type_)):
        return ()
    if trait(op, Recurrent) and not runs_fused(op):
        return ()
    is_lowered = op.results and (as_unary(op) or trait(op, Compares) or is_integer_to_float(op))
    return (8, 16) if is_lowered else find_target(target).kernel_widths(op)


def operator_name(op: Operation) -> str:
    """What the runtimes call the op."""
    name = isinstance(op, TflOp) and (op.option("custom_code") or op.builtin_name())
    return name or op.name


def _names(op: Operation) -> list[str]:
    """What `--keep-float` is matched against."""
    if type(op) is VarHandleOp:
        return [op.option("shared_name")]
    return [op.name, operator_name(op), *location_names(op.location)] if computes_floats(op) else []


def _is_real(type_: object) -> bool:
    return isinstance(element_type(type_), AnyFloat | ComplexType)  # pyright: ignore[reportArgumentType]


def computes_floats(op: Operation) -> bool:
    return op.name not in CONSTANTS and not is_conduit(op) and any(map(_is_real, (*op.operand_types, *op.result_types)))


def _refusal(ops: list[Operation], target: str) -> str:
    counts = Counter(map(operator_name, ops)).most_common(_MOST_LISTED)
    listed = ", ".join(name + f" ({count} ops)" * (count > 1) for name, count in counts)
    where = {"all": "that all targets have", "litert": "on LiteRT", "micro": "on TFLite Micro"}[target]
    narrower = [other for other in ("litert", "micro") if all(integer_widths(op, other) for op in ops)]
    remedy = "".join(f"use --target {other}, or " for other in narrower)
    return f"there is no integer kernel {where} for {listed}; {remedy}leave it float with --allow-float or --keep-float"
