"""From a plan to an integer model, by the passes that `qopt` exposes."""

from collections.abc import Callable

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from qopt.calibration.lowering.annotation import annotate
from qopt.calibration.lowering.weights import WeightRounder
from qopt.calibration.options import Options
from qopt.calibration.planning.plan import Plan
from qopt.dialects.context import make_context
from qopt.passes.legalize.lower_to_levels import LowerToLevelsPass
from qopt.passes.legalize.lower_to_lookup import LowerToLookupPass
from qopt.passes.quantize import QuantizePass
from qopt.passes.quantize_variables import QuantizeVariablesPass
from qopt.passes.state.quantize_boundaries import QuantizeBoundariesPass
from qopt.passes.state.separate_accesses import SeparateAccessesPass
from qopt.passes.state.state_as_variables import move_state_into_variables

OnStage = Callable[[str, ModuleOp], None]
"""Is shown the module after each stage, with the stage's name."""


def pipeline(options: Options) -> list[ModulePass]:
    return [
        QuantizeVariablesPass(),
        QuantizeBoundariesPass(entries=options.io != "float32"),
        LowerToLevelsPass(),
        LowerToLookupPass(options.target),
        QuantizePass(integer_only=True),
        SeparateAccessesPass(),
    ]


def lower(plan: Plan, rounder: WeightRounder, on_stage: OnStage = lambda *_: None) -> ModuleOp:
    module, context = annotate(plan, rounder), make_context()
    on_stage("annotated", module)
    if plan.layout.options.state_as_variables and plan.layout.pairs:
        move_state_into_variables(module, [(pair[1:3], pair[3:]) for pair in plan.layout.pairs])
        on_stage("state-as-variables", module)
    for step in pipeline(plan.layout.options):
        step.apply(context, module)
        on_stage(step.name, module)
    return module
