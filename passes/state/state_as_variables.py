"""`-state-as-variables`: state that the caller feeds back moves into the model."""

from dataclasses import dataclass, field
from typing import cast

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import BlockArgument, Operation
from xdsl.passes import ModulePass

from qopt.dialects.errors import QoptError, suggestion
from qopt.dialects.tensors import element_type, shape_of
from qopt.dialects.tfl import CallOnceOp, interface
from qopt.passes.analysis.dataflow import unread_pairs
from qopt.passes.analysis.flow import entry_functions
from qopt.passes.analysis.states import State, find_states, returned_uses
from qopt.passes.state.initial_state import InitialState
from qopt.passes.support import edit
from qopt.passes.support.builder import Trace
from qopt.runtime.state_names import expand_pattern


def _find(functions: list[FuncOp], side: str, name: str) -> tuple[FuncOp, int]:
    known: dict[str, tuple[FuncOp, int]] = {}
    for function in functions:
        for index, port in enumerate((interface.inputs if side == "input" else interface.outputs)(function)):
            for alias in (port.name, *port.signature_names, str(index)):
                known.setdefault(alias or "", (function, index))
    if name not in known:
        hint = suggestion(name, list(known)) or "; give its tensor's name, its name in a signature, or its position"
        raise QoptError(f"there is no {side} '{name}' to use as state{hint}", functions[0])
    return known[name]


def _without_pattern(functions: list[FuncOp], pair: str) -> list[str]:
    target, _, source = pair.partition("=")
    inputs = [port for function in functions for port in interface.inputs(function)]
    aliases, names = [name for port in inputs for name in port.signature_names], [port.name or "" for port in inputs]
    if "*" not in target or target in (*aliases, *names):
        return [pair]
    found = expand_pattern(target, source, aliases) or expand_pattern(target, source, names)
    return list(map("=".join, found.items())) or [pair]


def _named_pair(functions: list[FuncOp], pair: str) -> State:
    if "=" not in pair:
        raise QoptError(f"state '{pair}' needs the form IN=OUT", functions[0])
    target, source = pair.split("=", 1)
    (reader, position), (writer, index) = _find(functions, "input", target), _find(functions, "output", source)
    taken, given = reader.args[position], interface.returned_values(writer)[index]
    shapes = [[abs(size) for size in shape_of(value.type) or ()] for value in (taken, given)]
    if element_type(taken.type) != element_type(given.type) or shapes[0] != shapes[1]:
        message = f"state '{pair}' comes in as {taken.type} but goes out as {given.type}; give both ends one type"
        raise QoptError(message, edit.producer(given))
    return State(interface.inputs(reader)[position].name or "state", "pair", [taken], [returned_uses(writer)[index]])


def _after_initializers(function: FuncOp) -> Operation:
    """Moves each `tfl.call_once` to the top of the function, and returns the first op after them."""
    block = function.body.block
    for call in reversed([op for op in block.ops if type(op) is CallOnceOp]):
        call.detach()
        edit.insert_after(block, call)
    return next(op for op in block.ops if type(op) is not CallOnceOp)


def _move_into_variables(module: ModuleOp, states: list[State], kept: set[State]) -> None:
    """The outputs of the states in `kept` stay."""
    initial_state, inputs, outputs = InitialState(module), set(), set()
    for state in states:
        name = initial_state.new_variable(state.name, state.reads[0].type)
        for argument in cast(list[BlockArgument], state.reads):
            reader = cast(FuncOp, argument.block.parent_op())
            start = Trace(_after_initializers(reader))
            edit.replace_uses(argument, start.variable(name).read(argument.type).value)
            inputs.add((reader, argument.index))
        for use in state.writes:
            end = Trace(use.operation)
            end.variable(name).assign(end(edit.value_of(use)))
            if state not in kept:
                outputs.add((use.operation.parent_op(), use.index))
    for places, remove in ((inputs, interface.remove_input), (outputs, interface.remove_output)):
        for function, index in sorted(places, key=lambda place: -place[1]):
            remove(function, index)


@dataclass(frozen=True)
class StateAsVariablesPass(ModulePass):
    """Turns each input and the output that feeds it into one variable, which starts at zero and has the input's name.

    Expects both ends to have one type, float or quantized. The other inputs and outputs keep their order and names.
    With no `pairs`, it moves those that `-calibrate` has marked, and keeps the output of one that is itself a result.
    """

    name = "state-as-variables"

    pairs: tuple[str, ...] = field(
        default=(), metadata={"help": "IN=OUT,... by tensor name, name in a signature, pattern with *, or position."}
    )

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if self.pairs:
            functions = entry_functions(op)
            pairs = [pair for given in self.pairs for pair in _without_pattern(functions, given)]
            _move_into_variables(op, [_named_pair(functions, pair) for pair in pairs], set())
        else:
            states = [state for state in find_states(op) if state.kind == "pair" and state.reads]
            _move_into_variables(op, states, unread_pairs(op, states))
