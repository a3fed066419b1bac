"""The forms of the float model that a search works on."""

from xdsl.dialects.builtin import ModuleOp

from qopt.dialects.context import make_context
from qopt.passes.analysis.graph import Copy
from qopt.passes.calibration.calibration import Calibration
from qopt.passes.cleanup.cse import CsePass
from qopt.passes.restructure.condition_arithmetic import ConditionArithmeticPass
from qopt.passes.restructure.fold_into_layers import FoldIntoLayersPass
from qopt.passes.restructure.split_layers import SplitLayersPass
from qopt.passes.restructure.stage_normalizations import StageNormalizationsPass
from qopt.passes.spectral.fuse_functions import FuseFunctionsPass
from qopt.passes.state.separate_accesses import SeparateAccessesPass
from qopt.search.options import Options
from qopt.search.pins import values_by_name


def expand(module: ModuleOp, calibration: Calibration, options: Options) -> tuple[ModuleOp, ModuleOp | None]:
    """A copy that the target can run in integers and, unless the effort is low, a restructured one."""
    expanded = Copy.of(module).module
    calibration.expand(expanded, options.widths, options.keep_float or "", options.allow_float)
    restructured = _restructure(expanded, options) if options.config.methods else None
    for graph in filter(None, (expanded, restructured)):
        FuseFunctionsPass(options.target, options.widths).apply(make_context(), graph)
    return expanded, restructured


def _restructure(expanded: ModuleOp, options: Options) -> ModuleOp:
    """A graph that computes the same and is easier to quantize well, unless a pinned tensor would go."""
    module = Copy.of(expanded).module
    if options.config.uses("restructure"):
        steps = [
            ConditionArithmeticPass(),
            FoldIntoLayersPass(),
            SplitLayersPass(),
            CsePass(),
            SeparateAccessesPass(),
        ]
        if 16 in options.widths:  # At 8 bits a second stage would only add ops.
            steps.insert(1, StageNormalizationsPass())
        for step in steps:
            step.apply(make_context(), module)
    keeps_pins = not options.pin or values_by_name(module).keys() >= options.pin.keys()
    return module if keeps_pins else Copy.of(expanded).module
