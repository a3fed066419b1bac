"""Which ops can run when a function does."""

from collections.abc import Iterable, Sequence

from xdsl.dialects.builtin import SymbolRefAttr
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation

from qopt.dialects.tfl import CallOnceOp
from qopt.passes.analysis.flow import function_name
from qopt.passes.support import edit


def callees(module: Operation, roots: Iterable[Operation]) -> list[FuncOp]:
    """The functions that these ops run, and those that they run in turn. What `tfl.call_once` runs does not count."""
    unvisited = {function_name(function): function for function in edit.functions(module)}
    found, pending = [], list(roots)
    for root in pending:
        for op in (root, *edit.ops_in(root)):
            for attribute in (*op.properties.values(), *op.attributes.values()):
                if type(attribute) is SymbolRefAttr and attribute.root_reference.data in unvisited:
                    found.append(unvisited.pop(attribute.root_reference.data))
                    pending.append(found[-1])
    return found


def reachable_ops(module: Operation, roots: Sequence[Operation]) -> list[Operation]:
    """The ops within these, and within all that they call."""
    return [op for root in (*roots, *callees(module, roots)) for op in edit.ops_in(root)]


def initializers(module: Operation) -> list[FuncOp]:
    """The functions that `tfl.call_once` runs."""
    names = {op.session_init_function.data for op in edit.ops_in(module) if type(op) is CallOnceOp}
    return [function for function in edit.functions(module) if function_name(function) in names]
