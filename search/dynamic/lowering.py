"""The passes that make a model's weights and state integers, and those that go before."""

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from qopt.dialects.context import make_context
from qopt.passes.state.initialize_variables import InitializeVariablesPass
from qopt.passes.state.integer_state import IntegerStatePass
from qopt.passes.state.separate_accesses import SeparateAccessesPass
from qopt.passes.support.keep_float import mark_float, matching_ops
from qopt.passes.weights.compress_weights import CompressWeightsPass
from qopt.search.options import Options
from qopt.search.summary import OnStage


def prepare(module: ModuleOp, options: Options) -> None:
    """Makes the float model one that LiteRT runs rightly, and marks what is to stay float."""
    for step in (InitializeVariablesPass(), SeparateAccessesPass()):
        step.apply(make_context(), module)
    mark_float(matching_ops(module, options.keep_float or ""))


def lower(module: ModuleOp, options: Options, on_stage: OnStage | None) -> None:
    steps: list[ModulePass] = [IntegerStatePass(options.state_bits)] if options.state_bits else []
    if options.weights != "float32":
        activations = "dynamic" if options.activations == "dynamic" else "float"
        uses_gptq = options.config.uses("rounding")
        steps.append(CompressWeightsPass(activations, options.weights, uses_gptq, options.keep_float or ""))
    if options.state_bits or options.state_as_variables:
        steps.append(SeparateAccessesPass())
    for step in steps:
        step.apply(make_context(), module)
        if on_stage:
            on_stage(step.name, module)
