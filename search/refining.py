"""Rewrites to try on the best 8-bit candidate, which change a few ops where the error is.

Each rewritten graph is observed afresh and built, and is kept if it then does better.
"""

from collections.abc import Callable
from math import sqrt

from xdsl.dialects.builtin import ModuleOp

from qopt.dialects.context import make_context
from qopt.dialects.tfl import constant_value
from qopt.passes.analysis.graph import Copy
from qopt.passes.analysis.layers import channels
from qopt.passes.calibration.preparation import float_ops
from qopt.passes.calibration.taps import Observations
from qopt.passes.cleanup.tidy import erase_dead_ops
from qopt.passes.restructure.carry_remainders import CarryRemaindersPass, remainder_terms
from qopt.passes.restructure.fold_into_layers import FoldIntoLayersPass
from qopt.passes.restructure.stage_normalizations import find_normalizations
from qopt.passes.scales.plan import integer_widths
from qopt.passes.state.separate_accesses import SeparateAccessesPass
from qopt.passes.support import edit
from qopt.passes.support.builder import Trace
from qopt.search.candidates import Builder, Candidate
from qopt.search.dithering import dithered
from qopt.search.range_chooser import RangeChooser
from qopt.search.variant import Variant


class Refiner:
    def __init__(
        self, ranges: RangeChooser, observe: Callable[[ModuleOp], Observations], score: Callable[[Candidate], float]
    ) -> None:
        self._ranges, self._observe, self._score = ranges, observe, score

    def refined(self, start: Candidate) -> Candidate:
        config, best = start.builder.variant.config, start
        # The gain of dithering is foreseen from the shares, which are steadier than one score.
        steps = {
            "norms": (self._with_norms_fused, 0),
            "carry": (self._with_remainders, config.worth_slower_db),
            "dither": (self._with_dither, 0),
        }
        for method, (rewrite, lead) in steps.items():
            if method in config.methods and (other := rewrite(best)) and self._score(other) > self._score(best) + lead:
                best = other
        return best

    def _with_norms_fused(self, start: Candidate) -> Candidate | None:
        """L2_NORMALIZATION sums its squares in 32 bits, where a mean of squares rounds each. It has no epsilon."""
        variant = start.builder.variant
        # An NPU's compiler would leave the op to the CPU.
        if variant.options.device.compiler or not any(find_normalizations(variant.module)):
            return None
        module, is_changed = Copy.of(variant.module).module, False
        for product, x, mean, _ in find_normalizations(module):
            axes, traced, size = constant_value(mean.axis), Trace(product)(x), channels(x)
            if size and axes is not None and axes.ravel().tolist() in ([-1], [len(traced.dims) - 1]):
                edit.replace(product, (traced.apply("l2_normalization") * sqrt(size)).value)
                is_changed = True
        erase_dead_ops(module)
        FoldIntoLayersPass().apply(make_context(), module)
        return self._searched(module, start) if is_changed else None

    def _with_remainders(self, start: Candidate) -> Candidate | None:
        variant = start.builder.variant
        if variant.options.device.check:  # Such a target may limit the number of variables.
            return None
        module = Copy.of(variant.module).module
        for step in (CarryRemaindersPass(), SeparateAccessesPass()):
            step.apply(make_context(), module)
        return self._searched(module, start) if remainder_terms(module) else None

    def _with_dither(self, start: Candidate) -> Candidate | None:
        """The ranges stay as they are, as the offsets are parts of a level."""
        plan, old = start.plan, start.builder.variant
        copy = dithered(old, plan, self._ranges.shares(old, plan))
        variant = copy and self._variant_of(copy.module, start)
        if not copy or not variant:
            return None
        groups = {variant.groups.of.get(copy.values[value]): group for value, group in old.groups.of.items()}
        ranges = {new: plan.range(group, 8) for new, group in groups.items() if new and variant.is_free(new, 8)}
        return Candidate(Builder(variant), variant.first_plan().with_ranges(ranges, 8))

    def _searched(self, module: ModuleOp, start: Candidate) -> Candidate | None:
        variant = self._variant_of(module, start)
        return variant and Candidate(Builder(variant), self._ranges.best_plan(variant))

    def _variant_of(self, module: ModuleOp, start: Candidate) -> Variant | None:
        """None if the target lacks an op that the rewrite needs. Its channels are equalized already."""
        old = start.builder.variant
        added = {op.name for op in float_ops(module)} - {op.name for op in float_ops(old.module)}
        if any(op.name in added and 8 not in integer_widths(op, old.options.device) for op in float_ops(module)):
            return None
        return Variant(module, self._observe(module), old.options, old.config)
