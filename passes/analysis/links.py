"""How a model's outputs come from its inputs, which shows what is state where names do not."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from math import prod

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from qopt.dialects.tensors import shape_of
from qopt.dialects.tfl import AddOp, DequantizeOp, MulOp, QuantizeOp, SubOp
from qopt.passes.analysis.dataflow import find_senders
from qopt.passes.analysis.graph import is_conduit, is_mover
from qopt.passes.support import edit
from qopt.runtime.state_pairs import Link


def find_links(module: ModuleOp, inputs: list[SSAValue]) -> Callable[[SSAValue, SSAValue], Link]:
    """Gives a function of one of these inputs and a returned value. It does its work only when asked."""

    @cache
    def receivers() -> dict[SSAValue, list[SSAValue]]:
        found = defaultdict(list)
        for receiver, senders in find_senders(module).items():
            for sender in senders:
                found[sender].append(receiver)
        return found

    def reach(values: Iterable[SSAValue], passes: Callable[[Operation], bool]) -> set[SSAValue]:
        found = set(values)
        pending = list(found)
        for value in pending:
            for following in (*receivers().get(value, ()), *_results(value, passes)):
                if following not in found:
                    found.add(following)
                    pending.append(following)
        return found

    def after(values: set[SSAValue], *kinds: type[Operation]) -> set[SSAValue]:
        results = [result for value in values for result in _results(value, lambda op: type(op) in kinds)]
        return reach(results, _is_elementwise)

    @cache
    def computed(source: SSAValue) -> set[SSAValue]:
        return reach([source], lambda op: not is_conduit(op))

    @cache
    def carried(source: SSAValue) -> tuple[set[SSAValue], set[SSAValue]]:
        """The values that hold its elements, and those that hold them scaled and then added to."""
        return reach([source], _moves), after(after(reach([source], _is_elementwise), MulOp), AddOp, SubOp)

    def link(source: SSAValue, result: SSAValue) -> Link:
        if result not in computed(source):
            return Link.NONE
        if not any(result in computed(other) for other in inputs if other is not source):
            return Link.ALONE
        moved, gated = carried(source)
        return Link.SHIFTED if result in moved else Link.GATED if result in gated else Link.COMPUTED

    return link


def _results(value: SSAValue, passes: Callable[[Operation], bool]) -> Iterator[SSAValue]:
    return (result for op in edit.users(value) if passes(op) for result in op.results)


def _moves(op: Operation) -> bool:
    return is_mover(op) or isinstance(op, QuantizeOp | DequantizeOp)


def _is_elementwise(op: Operation) -> bool:
    """A sum, a product or a change of shape. Taking a tensor apart, as a complex mask does, is not."""
    if _moves(op):
        return len({abs(prod(shape_of(value.type) or ())) for value in (op.operands[0], *op.results)}) == 1
    return isinstance(op, AddOp | SubOp | MulOp)
