"""Writes a plan into the IR, as statistics and constants, and has `-integer-pipeline` make a model of it."""

from collections.abc import Collection
from functools import cached_property

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from qopt.dialects.context import make_context
from qopt.passes.analysis.graph import Copy
from qopt.passes.calibration.simulation import with_fast_layers
from qopt.passes.integer_pipeline import IntegerPipelinePass
from qopt.passes.scales.merge_layers import MergeLayersPass
from qopt.passes.scales.plan import Plan
from qopt.passes.scales.recorded import write_statistics
from qopt.search.doubling import double
from qopt.search.finishing import Finished
from qopt.search.summary import OnStage
from qopt.search.variant import Variant
from qopt.search.weights import WeightRounder


class Builder:
    """Builds plans for one variant. Each `doubled` layer gets a second, for what its weights lose in rounding."""

    def __init__(self, variant: Variant, doubled: Collection[Operation] = ()) -> None:
        self.variant, self.doubled, self._rounder = variant, doubled, WeightRounder(variant, doubled)

    def build(self, plan: Plan, on_stage: OnStage | None = None) -> ModuleOp:
        variant, options = self.variant, self.variant.options
        copy = Copy.of(variant.module)
        plan = plan.widened(group for group, total in variant.partial_sums.items() if plan.op_bits(total.add) == 16)
        self._rounder.write(plan, copy)
        # With nothing chosen, the statistics are those that `-calibrate` writes.
        is_chosen = variant.config.methods or options.without or plan.ranges or plan.wide or plan.narrow
        recorded = plan.to_statistics() if is_chosen else variant.groups.recorded
        recorded = {copy.values[value]: record for value, record in recorded.items()}
        for op in self.doubled:
            double(copy.ops[op], recorded)
        write_statistics(recorded)
        if on_stage:
            on_stage("calibrated", copy.module)

        weight_bits = 4 if options.weights == "int4" else 8
        pipeline = IntegerPipelinePass(options.target, 8, weight_bits, options.io, options.state_as_variables)
        context = make_context()
        for step in pipeline.quantizing_passes():
            step.apply(context, copy.module)
            if on_stage:  # Once layers are merged, every tensor has its parameters.
                on_stage("annotated" if type(step) is MergeLayersPass else step.name, copy.module)
        return copy.module


class Candidate:
    """An integer model, as yet not fitted to its device."""

    def __init__(self, builder: Builder, plan: Plan) -> None:
        self.builder, self.plan, self.module = builder, plan, builder.build(plan)

    @property
    def is_tuned(self) -> bool:
        return bool(self.builder.variant.config.methods)

    @cached_property
    def finished(self) -> Finished:
        return Finished(self.module, self.builder.variant.options.device)

    @cached_property
    def stand_in(self) -> bytes:
        """A file that gives the same values but for rounding, and is quicker to run."""
        return with_fast_layers(self.module)
