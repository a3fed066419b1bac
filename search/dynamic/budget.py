"""Chooses each matrix's encoding, within a budget if there is one, and rounds it.

Under a budget, all are first rounded to four bits, and what that costs is measured. Each then gets the encoding that
makes the sum of the costs least.
"""

from collections import Counter
from collections.abc import Callable, Mapping
from functools import cache

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from qopt.dialects.errors import QoptError
from qopt.formats.flatbuffer import write_model
from qopt.passes.analysis.matrices import Matrix
from qopt.runtime.progress import Progress
from qopt.runtime.workers import Workers
from qopt.search.dynamic.encodings import INT8, Encoding, Offer, cheapest_within, four_bit_encodings
from qopt.search.dynamic.rounding import Group, round_matrices
from qopt.search.options import Options

Encodings = dict[Matrix, Encoding]
Costs = Mapping[Matrix, float]

# A row's scale and the like are estimated, so the choice of encodings leaves this share of the budget unspent.
_SLACK = 0.0005


class Weights:
    """A model's matrices, each with its encoding so far and the constant that it has been rounded to."""

    def __init__(self, matrices: list[Matrix], options: Options, workers: Workers, progress: Progress) -> None:
        """Refuses at once a budget that the weights alone exceed."""
        self._options, self._workers, self._progress = options, workers, progress
        self._choices = {matrix: _choices(matrix, options) for matrix in matrices}
        self._encodings: Encodings = {}
        self.constants: dict[Matrix, Operation] = {}
        least = _bytes_of(self._by_size(min))
        if options.max_size and least > options.max_size:
            raise self._too_large("the weights alone take", least)

    @property
    def counts(self) -> dict[str, int]:
        """How many weights have each encoding."""
        counts = Counter[str]()
        for matrix, encoding in self._encodings.items():
            counts[str(encoding)] += matrix.values.size
        return dict(counts.most_common())

    @property
    def has_four_bits(self) -> bool:
        return any(encoding.bits < 8 for encoding in self._encodings.values())

    def settle(self, groups: list[Group], build: Callable[[], ModuleOp], measure: Callable[[], Costs]) -> ModuleOp:
        """Rounds the matrices, and gives what `build` makes of them. `measure` says what each constant costs."""
        first = {matrix: choices[0] for matrix, choices in self._choices.items()}
        self._round(groups, first)
        if not (budget := self._options.max_size):
            return build()

        @cache
        def offers() -> dict[Matrix, list[Offer]]:
            self._round(groups, first)
            return self._offers(groups, measure())

        smallest, widest = self._by_size(min), self._by_size(max)
        overhead = file_size(build()) - _bytes_of(first)
        room = int(budget * (1 - _SLACK)) - overhead
        while True:
            if room <= _bytes_of(smallest):
                chosen = smallest
            elif room >= _bytes_of(widest):
                chosen = widest
            else:
                chosen = cheapest_within(room, offers())
            self._round(groups, chosen)
            size = file_size(module := build())
            if size <= budget:
                return module
            if chosen == smallest:
                raise self._too_large("the smallest model takes", size)
            room = _bytes_of(chosen) - (size - budget)

    def _round(self, groups: list[Group], encodings: Encodings) -> None:
        changed = {matrix: new for matrix, new in encodings.items() if self._encodings.get(matrix) != new}
        self.constants |= round_matrices(groups, changed, self._options.config, self._workers, self._progress)
        self._encodings = encodings

    def _offers(self, groups: list[Group], costs: Costs) -> dict[Matrix, list[Offer]]:
        offers = {}
        for group in groups:
            for matrix in group.matrices:
                choices = self._choices[matrix]
                errors = group.relative_errors(matrix, choices)
                offers[matrix] = [
                    Offer(encoding, encoding.size(matrix.values.shape), costs[matrix] * error)
                    for encoding, error in zip(choices, errors, strict=True)
                ]
        return offers

    def _by_size(self, pick: Callable[..., Encoding]) -> Encodings:
        return {
            matrix: pick(choices, key=lambda encoding: encoding.size(matrix.values.shape))
            for matrix, choices in self._choices.items()
        }

    def _too_large(self, what: str, size: int) -> QoptError:
        is_fixed = self._options.fixed_weights and self._options.weights != "int4"
        remedy = "leave out --weights, or allow more" if is_fixed else "allow more"
        limit = f"--max-size is {self._options.max_size:,}"
        return QoptError(f"nothing was written, as {what} {size:,} bytes, and {limit}; {remedy}")


def file_size(module: ModuleOp) -> int:
    return sum(map(len, write_model(module)))


def _choices(matrix: Matrix, options: Options) -> list[Encoding]:
    """The first is tried first."""
    narrow = four_bit_encodings(matrix.values.shape[1], has_blocks=options.activations == "dynamic")
    if options.max_size and not options.fixed_weights:
        return [*narrow, INT8]
    if options.weights == "int8":
        return [INT8]
    return narrow if options.max_size else narrow[:1]


def _bytes_of(encodings: Encodings) -> int:
    return sum(encoding.size(matrix.values.shape) for matrix, encoding in encodings.items())
