"""Which ops can run when a function does."""

from collections.abc import Iterable, Iterator

from xdsl.dialects.builtin import SymbolRefAttr
from xdsl.ir import Operation

from qopt.passes.analysis.flow import function_name
from qopt.passes.support import edit


def reachable_ops(module: Operation, roots: Iterable[Operation]) -> Iterator[Operation]:
    """The ops of these functions, and of all that they call. What `tfl.call_once` runs does not count."""
    unvisited = {function_name(function): function for function in edit.functions(module)}
    pending = list(roots)
    for function in pending:
        for op in edit.ops_in(function):
            yield op
            for attribute in (*op.properties.values(), *op.attributes.values()):
                if type(attribute) is SymbolRefAttr and attribute.root_reference.data in unvisited:
                    pending.append(unvisited.pop(attribute.root_reference.data))
