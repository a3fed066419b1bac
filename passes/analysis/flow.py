"""Where values flow unchanged: into and out of functions, loops and branches."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, cast

from xdsl.dialects.builtin import ModuleOp, SymbolRefAttr
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, Region, SSAValue, Use

from qopt.dialects.tfl import IfOp, TflOp, WhileOp, interface
from qopt.passes.support.edit import functions, operand_uses, ops_in

Flows = dict[Use, list[SSAValue]]

# For each op that runs functions: how many operands it keeps to itself, and the attributes that name the functions.
_CALLS = {
    "func.call": (0, ("callee",)),
    "tf.PartitionedCall": (0, ("f",)),
    "tf.StatefulPartitionedCall": (0, ("f",)),
    "tf.If": (1, ("then_branch", "else_branch")),
    "tf.While": (0, ("cond", "body")),
    "stablehlo.composite": (0, ("decomposition",)),
}


def find_flows(module: Operation) -> Flows:
    """For each operand that is only handed on, the arguments and results that receive it.

    A loop's operands, and what its body yields, reach the arguments of both regions and the loop's results.
    A call of a function that has no body hands nothing on, and nor does the return of one that nothing calls.
    """
    bodies: dict[Operation | None, dict[str, Region]] = defaultdict(dict)
    for function in functions(module):
        bodies[function.parent_op()][function_name(function)] = function.regions[0]
    flows: Flows = {}
    for op in ops_in(module):
        if op.regions or op.name in _CALLS:
            for sources, targets in _links(op, bodies[enclosing_module(op)]):
                for use, target in zip(sources, targets, strict=False):
                    flows.setdefault(use, []).append(target)
    return flows


def enclosing_module(op: Operation) -> Operation | None:
    """The innermost module around `op`, within which names of functions and variables hold."""
    parent = op.parent_op()
    while parent is not None and type(parent) is not ModuleOp:
        parent = parent.parent_op()
    return parent


def function_name(function: Operation) -> str:
    return cast(Any, function.properties["sym_name"]).data


def entry_functions(module: ModuleOp) -> list[FuncOp]:
    """The functions that users can run: the main one, and those that have a signature."""
    main = interface.main_function(module)
    return [f for f in cast(list[FuncOp], functions(module)) if f is main or interface.signature_keys(f)]


def called_functions(module: Operation) -> set[str]:
    """The names of the functions that an op refers to, and whose types therefore cannot change alone."""
    return {
        attr.root_reference.data
        for op in ops_in(module)
        if op.name in _CALLS or not isinstance(op, TflOp)
        for attr in (*op.properties.values(), *op.attributes.values())
        if type(attr) is SymbolRefAttr
    }


def _links(op: Operation, bodies: dict[str, Region]) -> Iterator[tuple[Sequence[Use], Sequence[SSAValue]]]:
    if type(op) is IfOp:
        yield from ((given, op.results) for region in op.regions for given in _exits(region))
    elif type(op) is WhileOp:
        yield from _loop_links(op, op.regions)
    elif op.name in _CALLS:
        kept, names = _CALLS[op.name]
        callees = _callees(op, names, bodies)
        if "cond" in names:
            yield from _loop_links(op, callees)
            return
        for body in callees:
            yield operand_uses(op)[kept:], _arguments(body)
            yield from ((given, op.results) for given in _exits(body))


def _loop_links(op: Operation, regions: Sequence[Region]) -> Iterator[tuple[Sequence[Use], Sequence[SSAValue]]]:
    if regions:
        condition, body = regions
        for given in (operand_uses(op), *_exits(body)):
            yield from ((given, targets) for targets in (_arguments(condition), _arguments(body), op.results))


def _callees(op: Operation, names: Sequence[str], bodies: dict[str, Region]) -> list[Region]:
    """The bodies of the functions that these attributes name, or none unless all are known."""
    references = [op.get_attr_or_prop(name) for name in names]
    symbols = [reference.root_reference.data for reference in references if type(reference) is SymbolRefAttr]
    found = [bodies[symbol] for symbol in symbols if symbol in bodies]
    return found if len(found) == len(names) else []


def _arguments(region: Region) -> Sequence[SSAValue]:
    return region.first_block.args if region.first_block else ()


def _exits(region: Region) -> list[Sequence[Use]]:
    ends = [block.last_op for block in region.blocks]
    return [operand_uses(end) for end in ends if end is not None and not end.successors]
