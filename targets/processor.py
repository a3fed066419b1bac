"""What ops cost on a processor, by figures that were fitted to measurements of one op at a time."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from xdsl.ir import Operation

from qopt.dialects.errors import QoptError
from qopt.dialects.tfl import TflOp
from qopt.targets.workload import Workload, workload

Polynomial = dict[str, float]
"""A coefficient for each product of a workload's counts, as in `{"": 300, "rows channels depth": 1.5}`."""

_TABULATED = frozenset(("logistic", "tanh"))


@dataclass(frozen=True)
class Processor:
    """A core with a set of kernels. `figures` is a JSON file; `docs/devices.md` describes it."""

    name: str
    figures: Path

    @cached_property
    def _tables(self) -> dict[str, Any]:
        try:
            return json.loads(Path(self.figures).read_bytes())  # From bytes, it takes UTF-16 and byte-order marks too.
        except ValueError as error:
            raise QoptError(f"a processor's figures must be JSON: {error}", place=str(self.figures)) from None

    @property
    def unit(self) -> str:
        return self._tables["unit"]

    @property
    def margin(self) -> float:
        """The share by which another form of an op must seem cheaper, where the figures are rough."""
        return self._tables.get("margin", 0.0)

    @property
    def step_cost(self) -> float:
        """What an invocation costs besides its ops."""
        return self._tables.get("step", 0.0)

    @property
    def has_arena(self) -> bool:
        return "persistent" in self._tables

    def cost(self, op: Operation, bits: int | None = None) -> float:
        """Of one run of `op`. With `bits`, of a float op once it has that width and its cheapest form."""
        if not (isinstance(op, TflOp) and op.builtin_name()):
            return 0.0
        work = workload(op, bits)
        forms = [work] if bits is None else self._forms(work)
        return min(map(self.cost_of, forms))

    def cost_of(self, work: Workload) -> float:
        return self._figure("cost", work)

    def persistent_bytes(self, work: Workload) -> float:
        """What an op keeps in the arena for good, its tensors aside."""
        return self._figure("persistent", work)

    def scratch_bytes(self, work: Workload) -> float:
        """What it borrows from the arena while it runs."""
        return self._figure("scratch", work)

    def most_scratch_bytes(self, work: Workload) -> float:
        """The same, on the greediest chip of the family."""
        return max(self.scratch_bytes(work), self._figure("most_scratch", work))

    def code_bytes(self, operators: Iterable[str]) -> int:
        """The interpreter, and the kernels of these operators."""
        sizes = self._tables.get("code", {})
        return sum(sizes.get(name, 0) for name in ("", *operators))

    def _forms(self, work: Workload) -> list[Workload]:
        if work.operator in _TABULATED and work.type == "i8" and "table i8" in self._tables["cost"]:
            return [work, work._replace(operator="table")]
        if work.operator == "fully_connected" and work.type == "i16":
            window = {"taps": 1, "height": 1, "inside": work.counts["rows"]}
            return [work._replace(operator="conv_2d", counts=work.counts | window)]
        return [work]

    def _figure(self, table: str, work: Workload) -> float:
        key = table, work.operator, work.type, work.variant
        if key not in self._terms:
            self._terms[key] = [(weight, term.split()) for term, weight in self._polynomial(table, work).items()]
        total, count = 0.0, work.counts.get
        for term, names in self._terms[key]:
            for name in names:
                term *= count(name, 0)
            total += term
        return total

    @cached_property
    def _terms(self) -> dict[tuple[str, ...], list[tuple[float, list[str]]]]:
        return {}

    def _polynomial(self, table: str, work: Workload) -> Polynomial:
        """A kernel that was not measured is taken to be like the nearest that was."""
        polynomials: dict[str, Polynomial] = self._tables.get(table, {})
        nearest = work, work._replace(variant=""), work._replace(type="i8"), work._replace(type="i8", variant="")
        return next(
            (polynomials[near.kernel] for near in nearest if near.kernel in polynomials), polynomials.get("", {})
        )


def measured(name: str, description: str) -> Processor:
    """One of the processors whose figures come with qopt."""
    return Processor(description, Path(__file__).with_name("figures") / f"{name}.json")
