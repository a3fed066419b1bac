"""How a model's outputs come from its inputs, which shows what is state where names do not."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cache, cached_property
from math import prod

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from qopt.dialects.tensors import shape_of
from qopt.dialects.tfl import AddOp, DequantizeOp, MulOp, QuantizeOp, SubOp
from qopt.passes.analysis.dataflow import find_senders
from qopt.passes.analysis.graph import defined_by, is_conduit, is_mover
from qopt.passes.support import edit
from qopt.runtime.state_pairs import Link


class Links:
    """Between some inputs and the values that are returned. It does its work only when asked."""

    def __init__(self, module: ModuleOp, inputs: list[SSAValue]) -> None:
        self._module, self._bits = module, {value: 1 << index for index, value in enumerate(inputs)}
        self._carried = cache(self._find_carried)

    def between(self, source: SSAValue, result: SSAValue) -> Link:
        sources = self._sources.get(result, 0)
        if not sources & self._bits[source]:
            return Link.NONE
        if sources == self._bits[source]:
            return Link.ALONE
        moved, gated = self._carried(source)
        return Link.SHIFTED if result in moved else Link.GATED if result in gated else Link.COMPUTED

    def carriers(self, source: SSAValue) -> list[SSAValue]:
        """The values whose link to `source` is gated or shifted."""
        moved, gated = self._carried(source)
        return [value for value in moved | gated if self.between(source, value) >= Link.GATED]

    @cached_property
    def _receivers(self) -> dict[SSAValue, list[SSAValue]]:
        found = defaultdict(list)
        for receiver, senders in find_senders(self._module).items():
            for sender in senders:
                found[sender].append(receiver)
        return found

    @cached_property
    def _sources(self) -> dict[SSAValue, int]:
        """For each value, a bit for each input that it is computed from."""
        values = [value for op in edit.ops_in(self._module) for value in defined_by(op)]
        sources, is_settled = dict.fromkeys(values, 0) | self._bits, False
        while not is_settled:
            before = sources.copy()
            for value in values:
                for following in self._following(value, lambda op: not is_conduit(op)):
                    sources[following] |= sources[value]
            is_settled = sources == before
        return sources

    def _find_carried(self, source: SSAValue) -> tuple[set[SSAValue], set[SSAValue]]:
        """The values that hold its elements, and those that hold them scaled and then added to."""
        scaled = self._after(self._reach([source], _is_elementwise), MulOp)
        return self._reach([source], _moves), self._after(scaled, AddOp, SubOp)

    def _after(self, values: set[SSAValue], *kinds: type[Operation]) -> set[SSAValue]:
        results = [result for value in values for result in _results(value, lambda op: type(op) in kinds)]
        return self._reach(results, _is_elementwise)

    def _reach(self, values: Iterable[SSAValue], passes: Callable[[Operation], bool]) -> set[SSAValue]:
        found = set(values)
        pending = list(found)
        for value in pending:
            for following in self._following(value, passes):
                if following not in found:
                    found.add(following)
                    pending.append(following)
        return found

    def _following(self, value: SSAValue, passes: Callable[[Operation], bool]) -> Iterable[SSAValue]:
        return *self._receivers.get(value, ()), *_results(value, passes)


def _results(value: SSAValue, passes: Callable[[Operation], bool]) -> Iterator[SSAValue]:
    return (result for op in edit.users(value) if passes(op) for result in op.results)


def _moves(op: Operation) -> bool:
    return is_mover(op) or isinstance(op, QuantizeOp | DequantizeOp)


def _is_elementwise(op: Operation) -> bool:
    """A sum, a product or a change of shape. Taking a tensor apart, as a complex mask does, is not."""
    if _moves(op):
        return len({abs(prod(shape_of(value.type) or ())) for value in (op.operands[0], *op.results)}) == 1
    return isinstance(op, AddOp | SubOp | MulOp)
