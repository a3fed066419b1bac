"""What a model remembers from one step to the next, in any of its forms."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.dialects.func import FuncOp
from xdsl.ir import SSAValue, Use

from qopt.dialects.tensors import is_absent
from qopt.dialects.tfl import interface
from qopt.dialects.traits import StateOperands, trait
from qopt.passes.analysis.flow import entry_functions
from qopt.passes.analysis.reach import initializers, reachable_ops
from qopt.passes.analysis.variables import find_variables
from qopt.passes.support import edit
from qopt.passes.support.keep_float import keeps_float
from qopt.targets.cost import elements

STATE = "qopt.state"
"""Names the state that an input takes or an output gives, which the caller feeds from the one to the other."""


@dataclass(eq=False)
class State:
    name: str
    kind: Literal["variable", "pair", "fused", "loop"]
    reads: list[SSAValue] = field(default_factory=list)
    writes: list[Use] = field(default_factory=list)
    """Those of its initial value included. A fused op writes in place, so its state has none."""
    initial_writes: Sequence[Use] = ()
    keeps_float: bool = False

    @property
    def values(self) -> list[SSAValue]:
        return [*self.reads, *(edit.value_of(use) for use in self.writes)]

    @property
    def elements(self) -> int:
        return max(map(elements, self.values))


def find_states(module: ModuleOp) -> list[State]:
    return [*_pairs(module), *_variables(module), *_fused_states(module)]


def returned_uses(function: FuncOp) -> Sequence[Use]:
    end = function.body.block.last_op
    return edit.operand_uses(end) if end else ()


def _pairs(module: ModuleOp) -> list[State]:
    states: dict[str, State] = {}

    def state_of(port: interface.Port) -> State | None:
        name = port.attributes.get(STATE)
        return states.setdefault(name.data, State(name.data, "pair")) if isinstance(name, StringAttr) else None

    for function in entry_functions(module):
        for port, argument in zip(interface.inputs(function), function.args, strict=True):
            if state := state_of(port):
                state.reads.append(argument)
        for port, use in zip(interface.outputs(function), returned_uses(function), strict=True):
            if state := state_of(port):
                state.writes.append(use)
    return list(states.values())


def _variables(module: ModuleOp) -> list[State]:
    variables = [variable for variable in find_variables(module) if variable.reads or variable.assigns]
    if not variables:
        return []
    run_once = set(reachable_ops(module, initializers(module)))
    states = []
    for variable in variables:
        reads: list[SSAValue] = [read.results[0] for read in variable.reads]
        writes = [edit.operand_uses(assign)[1] for assign in variable.assigns]
        initial = [use for use in writes if use.operation in run_once]
        is_float = any(keeps_float(edit.producer(handle)) for handle in variable.handles)
        states.append(State(variable.name, "variable", reads, writes, initial, is_float))
    return states


def _fused_states(module: ModuleOp) -> list[State]:
    states = []
    for op in edit.ops_in(module):
        if in_place := trait(op, StateOperands):
            for index in in_place.operands:
                if index < len(op.operands) and not is_absent(value := op.operands[index]):
                    states.append(State(interface.tensor_name(value) or f"{op.name} state {index}", "fused", [value]))
    return states
