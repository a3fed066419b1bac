"""The search.

Minimum and maximum on the graph as it came is the first candidate. Each variant of the restructured graph gives
another: its ranges are searched by simulation, and its weights are rounded for the data. If none beats the first, one
without headroom is added, since headroom only costs on the data itself. All are run on a sample of the data, and the
one whose worst output is best wins. If widths are mixed and it misses the goal, groups are widened to 16 bits, those
that remove most error for their cost first, until it does not. At int16, the layers whose weights cost most are
doubled. At 8 bits, the winner is refined.
"""

from bisect import bisect_left
from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import chain

from xdsl.dialects.builtin import ModuleOp

from qopt.passes.analysis.layers import Layer
from qopt.passes.calibration.calibration import Calibration
from qopt.passes.calibration.observing import Observing
from qopt.passes.calibration.taps import Observations
from qopt.passes.scales.groups import Group
from qopt.passes.scales.plan import Plan
from qopt.runtime.evaluator import whole
from qopt.runtime.objective import decibels
from qopt.runtime.pool import Queue
from qopt.runtime.workers import Pending, wait_all
from qopt.search import doubling
from qopt.search.candidates import Builder, Candidate
from qopt.search.config import REFINEMENTS, SearchConfig
from qopt.search.equalization import equalized
from qopt.search.graphs import expand
from qopt.search.options import Options
from qopt.search.range_chooser import RangeChooser
from qopt.search.refining import Refiner
from qopt.search.samples import Samples, choose_samples
from qopt.search.variant import Variant
from qopt.search.widths import cheapest_first, choose_widths


class Search:
    """`module` is the one that `calibration` runs, and is left as it is."""

    def __init__(self, module: ModuleOp, calibration: Calibration, options: Options) -> None:
        self.calibration, self.options, self._config = calibration, options, options.config
        self.expanded, self._restructured = expand(module, calibration, options)
        self._stream_seconds = seconds = self._config.judging_seconds if "headroom" not in options.without else 0
        observing = Observing(calibration, self.expanded, options.widths, self._restructured, seconds)
        self._plain = self._plain_candidate(observing.plain)
        if self._restructured is None and len(options.widths) == 1 and not options.limits:
            _ = self._plain.finished  # It is all but sure to be the result, and the long stream is still running.
        self.observed = observing.finish()
        if self.observed.plain is not observing.plain:
            self._plain = self._plain_candidate(self.observed.plain)

    def best(self, goal: float) -> Candidate:
        """The cheapest candidate found that reaches `goal`, in dB, or else the most accurate."""
        ranked = self._ranked
        if self.options.activations == "int16" and self._config.uses("double"):
            return self._with_doubled_layers(ranked, goal)
        if self.options.activations != "mixed" or self.score(self._narrow) >= goal:
            return self._narrow
        # Even if minimum and maximum wins at 8 bits, only a tuned variant has well-rounded weights to offer at 16.
        start = next((each for each in ranked if each.is_tuned), ranked[0])
        wider = self._widen(start, goal + self._config.margin_db)
        if len(wider.plan.wide) == len(wider.plan.groups.all):  # There is no more to offer, so no score is needed.
            return wider
        reached = self.score(wider, on_long_stream=True)
        # The long stream can only lower a score, so it seldom has to be run for the narrow candidate.
        is_better = reached > self.score(self._narrow) or reached > self.score(self._narrow, on_long_stream=True)
        return wider if is_better else self._narrow

    def best_within(self, fits: Callable[[Candidate], bool]) -> Candidate | None:
        """The most accurate candidate found that `fits`, if any does."""
        narrow = next(filter(fits, [self._narrow, *self._ranked]), None)
        if narrow is None or self.options.activations != "mixed":
            return narrow
        start = next((each for each in self._ranked if each.is_tuned and fits(each)), narrow)
        shares = self.shares(start)
        plan = self._ranges.with_wide_ranges(start.builder.variant, start.plan, shares)
        order, found = list(cheapest_first(plan, shares)), {narrow: self._start_scoring(narrow, on_long_stream=True)}

        def is_too_many(count: int) -> bool:
            candidate = Candidate(start.builder, plan.widened(order[:count]))
            if not fits(candidate):
                return True
            found[candidate] = self._start_scoring(candidate, on_long_stream=True)
            return False

        bisect_left(range(1, len(order) + 1), True, key=is_too_many)
        return max(found, key=lambda candidate: found[candidate]())

    def shares(self, candidate: Candidate) -> dict[Group, float]:
        """The error that rounding each group causes on its own."""
        return self._ranges.shares(candidate.builder.variant, candidate.plan)

    @cached_property
    def _ranges(self) -> RangeChooser:
        return RangeChooser(self.samples, self.calibration)

    @cached_property
    def samples(self) -> Samples:
        has_variables = self.calibration.schedule.has_variables
        return choose_samples(self.expanded, self.observed, has_variables, 16 in self.options.widths, self._config)

    @cached_property
    def _ranked(self) -> list[Candidate]:
        """The candidates at the widths that the options dictate, the best first."""
        config = self._config
        candidates = [self._plain]
        if self._restructured is None:
            return candidates
        self.calibration.evaluator.prepare(chain(*self.samples.screening, *self.samples.refining))
        self.calibration.evaluator.prepare(chain(*self.samples.judging), Queue.BACKGROUND)
        if self.options.activations == "int16" and not config.alternatives:
            # Once activations are wide the weights set the error, and equalizing makes theirs larger.
            config = config.without(frozenset({"equalize"}))
        candidates += self._tune(self._restructured, [config, *map(config.without, config.alternatives)])
        if self.score(self._plain) > max(map(self.score, candidates[1:])) and config.uses("headroom"):
            candidates += self._tune(self._restructured, [config.without(frozenset({"headroom"}))])
        return sorted(candidates, key=self._worth, reverse=True)

    @cached_property
    def _narrow(self) -> Candidate:
        """The best at those widths, once it is refined. Any widening starts from one that is not."""
        best, options = self._ranked[0], self.options
        refines = options.activations == "int8" or (options.activations == "mixed" and self._config.refines_mixed)
        if not refines or options.pin or not self._config.methods & REFINEMENTS:
            return best
        start = next(each for each in self._ranked if each.is_tuned)
        refined = Refiner(self._ranges, self._observe_again, self.score).refined(start)
        return refined if refined is not start and self.score(refined) > self.score(best) else best

    def _observe_again(self, module: ModuleOp) -> Observations:
        observing = Observing(self.calibration, self.expanded, self.options.widths, module, self._stream_seconds)
        return observing.finish().tuned

    def _plain_candidate(self, statistics: Observations) -> Candidate:
        variant = Variant(self.expanded, statistics, self.options, self._config.without(self._config.methods))
        return Candidate(Builder(variant), variant.first_plan())

    def _worth(self, candidate: Candidate) -> float:
        config = candidate.builder.variant.config
        is_slower = config.methods and self._config.uses("merge") and not config.uses("merge")
        return self.score(candidate) - (self._config.worth_slower_db if is_slower else 0)

    def _tune(self, module: ModuleOp, configs: list[SearchConfig]) -> Iterator[Candidate]:
        """A candidate for each of these that makes a difference to the graph or its groups."""
        kinds = set()
        for config in configs:
            variant = Variant(module, self.observed.tuned, self.options, config)
            variant = equalized(variant) if config.uses("equalize") else variant
            kind = variant.module is module, len(variant.sums), len(variant.groups.all)
            if kind not in kinds:
                kinds.add(kind)
                plan = self._ranges.best_plan(variant)
                self._start_scoring(self._plain)  # Workers are idle while weights are rounded.
                yield Candidate(Builder(variant), plan)

    def _with_doubled_layers(self, ranked: list[Candidate], goal: float) -> Candidate:
        start = next(each for each in ranked if each.is_tuned)
        variant, config, reached = start.builder.variant, self._config, self.score(ranked[0])
        layers = [layer for op in variant.groups.ops if (layer := Layer.of(op)) and start.plan.op_bits(op) == 16]
        total = sum(layer.weights.size for layer in layers)
        budget = total if reached < goal else max(config.doubled_share * total, config.least_doubled)
        layers = [layer for layer in layers if layer.weights.size <= budget][: self.samples.screening_runs]
        evaluator, trial = self.calibration.evaluator, self.samples.screening[0]
        errors = wait_all(doubling.start_rounding_error(variant.module, layer, evaluator, trial) for layer in layers)
        least = 10 ** (-(reached + config.negligible_db) / 10)
        if chosen := doubling.layers_to_double(list(zip(layers, errors, strict=True)), budget, least):
            doubled = Candidate(Builder(variant, chosen), start.plan)
            if self.score(doubled) > reached + config.worth_slower_db:
                return doubled
        return ranked[0]

    def _widen(self, start: Candidate, goal: float) -> Candidate:
        variant, shares = start.builder.variant, self.shares(start)
        plan = self._ranges.with_wide_ranges(variant, start.plan, shares)
        self.calibration.progress.start("choosing widths", 3 + self._config.widenings)
        candidates: dict[frozenset[Group], Candidate] = {}

        def score(plan: Plan) -> float:
            self.calibration.progress.advance(1)
            candidates[plan.wide] = Candidate(start.builder, plan)
            return self.score(candidates[plan.wide], on_long_stream=True)

        chosen = choose_widths(plan, shares, goal, score, self._config)
        return candidates.get(chosen.wide) or Candidate(start.builder, chosen)

    def score(self, candidate: Candidate, on_long_stream: bool = False) -> float:
        return self._start_scoring(candidate, on_long_stream)()

    def _start_scoring(self, candidate: Candidate, on_long_stream: bool = False) -> Pending[float]:
        """The worst output's figure. Slow state gathers rounding errors, so widths also answer to any long stream."""
        trials, long_stream = self.samples.judging, self.observed.long_stream
        if long_stream and on_long_stream:
            trials = [*trials, whole([long_stream.episode])]
        calibration, runtime = self.calibration, self.options.device.runtimes[0]
        pending = calibration.evaluator.start_all(candidate.stand_in, trials, runtime, calibration.workers.count)
        return lambda: decibels(max(error for errors in pending() for error in errors.values()))
