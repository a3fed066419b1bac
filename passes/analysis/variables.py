"""Every handle, read and assign of each variable in a module."""

from dataclasses import dataclass, field
from typing import cast

from xdsl.ir import Attribute, Operation, SSAValue

from qopt.dialects.tfl import AssignVariableOp, ReadVariableOp, VarHandleOp
from qopt.passes.analysis.flow import Flows, enclosing_module, find_flows
from qopt.passes.support.edit import ops_in, producer, uses, value_of

_Identity = tuple[Operation | None, str, str]
"""A module, a container and a shared name."""
_Handles = dict[_Identity, list[SSAValue]]


@dataclass(eq=False)
class Variable:
    """One variable, or several whose handles meet in one argument or result and which must so share a type."""

    names: list[tuple[str, str]] = field(default_factory=list)
    """The container and shared name of each."""
    handles: list[SSAValue] = field(default_factory=list)
    """The results of its `tfl.var_handle` ops, in the order of the text, then the values that they flow to."""
    reads: list[ReadVariableOp] = field(default_factory=list)
    assigns: list[AssignVariableOp] = field(default_factory=list)
    escapes: list[Operation] = field(default_factory=list)
    """The ops beyond which a handle cannot be followed, and where there may be more reads and assigns."""

    @property
    def contents(self) -> list[Attribute]:
        return [read.output.type for read in self.reads] + [assign.value.type for assign in self.assigns]

    @property
    def name(self) -> str:
        return ", ".join(f"{container}/{name}" if container else name for container, name in self.names)


def find_variables(module: Operation, flows: Flows | None = None) -> list[Variable]:
    """The variables in order of first mention. Handles are followed through calls, loops and branches."""
    by_name: _Handles = {}
    for op in ops_in(module):
        if type(op) is VarHandleOp:
            by_name.setdefault(_identity(op), []).append(op.output)
    if not by_name:
        return []
    flows = find_flows(module) if flows is None else flows
    neighbours: dict[SSAValue, list[SSAValue]] = {}
    for use, targets in flows.items():
        source = value_of(use)
        for target in targets:
            neighbours.setdefault(source, []).append(target)
            neighbours.setdefault(target, []).append(source)
    received = {target for targets in flows.values() for target in targets}

    variables = []
    for name in list(by_name):
        if name in by_name:
            variable = _gather_handles(name, by_name, neighbours)
            _gather_accesses(variable, flows, received)
            variables.append(variable)
    return variables


def _identity(handle: VarHandleOp) -> _Identity:
    return enclosing_module(handle), handle.container.data, handle.shared_name.data


def _gather_handles(name: _Identity, unclaimed: _Handles, neighbours: dict[SSAValue, list[SSAValue]]) -> Variable:
    """The variable called `name`, joined by those in `unclaimed` that its handles meet."""
    variable = Variable([name[1:]], unclaimed.pop(name))
    seen = set(variable.handles)
    for handle in variable.handles:
        for other in neighbours.get(handle, ()):
            found = [other]
            if type(op := producer(other)) is VarHandleOp and _identity(op) in unclaimed:
                variable.names.append(_identity(op)[1:])
                found = unclaimed.pop(_identity(op))
            variable.handles += [value for value in found if value not in seen]
            seen.update(found)
    return variable


def _gather_accesses(variable: Variable, flows: Flows, received: set[SSAValue]) -> None:
    for handle in variable.handles:
        if type(producer(handle)) is not VarHandleOp and handle not in received:
            variable.escapes.append(producer(handle) or cast(Operation, handle.owner.parent_op()))
        for use in reversed(uses(handle)):
            op = use.operation
            if type(op) is ReadVariableOp:
                variable.reads.append(op)
            elif type(op) is AssignVariableOp and use.index == 0:
                variable.assigns.append(op)
            elif use not in flows:
                variable.escapes.append(op)
