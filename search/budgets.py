"""Finds the most accurate model that keeps to limits on its size, its arena and the cost of a step."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp

from qopt.dialects.errors import QoptError
from qopt.passes.calibration.calibration import Calibration
from qopt.search.candidates import Candidate
from qopt.search.finishing import Finished
from qopt.search.options import Options
from qopt.search.tuning import Search
from qopt.targets import Form

_WHAT = {"size": "bytes of file", "arena": "bytes of arena", "instructions": "instructions", "cycles": "cycles"}


class Choice(NamedTuple):
    search: Search
    candidate: Candidate
    finished: Finished


def _use(finished: Finished, resource: str) -> int:
    """On the worst of the target's processors."""
    if resource == "size":
        return len(finished.model)
    if resource == "arena":
        return max(estimate.arena_to_reserve or estimate.arena_bytes or 0 for estimate in finished.estimates)
    return max(estimate.cost for estimate in finished.estimates if estimate.unit == resource)


class Budget:
    """Remembers the models that did not fit, to tell the user what would."""

    def __init__(self, options: Options) -> None:
        self._options, self._limits = options, options.limits
        self._too_large: list[Choice] = []

    def choices(self, module: ModuleOp, calibration: Calibration) -> Iterator[Choice]:
        """The best models that fit, of which there is at least one."""
        options = self._options
        search = Search(module, calibration, options)
        best = self._best(search)
        may_use_int4 = not options.fixed_weights and Form.INT4_WEIGHTS not in options.device.avoids
        if best is None and may_use_int4 and "size" in self._limits and options.activations != "int16":
            best = self._best(Search(module, calibration, replace(options, weights="int4")))
        if best is None:
            raise self._refusal()
        yield best
        # A search at 16 bits throughout makes other choices than one that widens, and often better ones.
        has_room = options.activations == "mixed" and best.candidate.plan.wide and best.search is search
        if has_room and (wide := self._best(Search(module, calibration, replace(options, activations="int16")))):
            yield wide

    def _best(self, search: Search) -> Choice | None:
        fitting: dict[Candidate, Choice] = {}

        def fits(candidate: Candidate) -> bool:
            for compact in (False, True):
                choice = Choice(search, candidate, Finished(candidate.module, self._options.device, compact))
                if self._excess(choice) <= 1:
                    fitting[candidate] = choice
                    return True
                self._too_large.append(choice)
            return False

        best = search.best_within(fits)
        return best and fitting[best]

    def _excess(self, choice: Choice) -> float:
        return max(_use(choice.finished, resource) / limit for resource, limit in self._limits.items())

    def _refusal(self) -> QoptError:
        accurate = [each for each in self._too_large if each.search.score(each.candidate) >= self._options.floor]
        nearest = min(accurate or self._too_large, key=self._excess)
        uses = {resource: _use(nearest.finished, resource) for resource in self._limits}
        over = {resource: use for resource, use in uses.items() if use > self._limits[resource]}
        needs = " and ".join(f"{use:,} {_WHAT[resource]}" for resource, use in over.items())
        flags = " ".join(f"--max-{resource}={use}" for resource, use in over.items())
        # With a metric, the search's score is in no unit that users know.
        score = nearest.search.score(nearest.candidate)
        figure = "" if self._options.objective.metric else f", at about {score:.0f} dB,"
        return QoptError(
            f"nothing was written, as no model fits: the nearest{figure} needs {needs}; allow that with {flags}"
        )
