"""`-state-as-variables`: state that the caller feeds back moves into the model."""

from dataclasses import dataclass, field
from typing import cast

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from qopt.dialects.errors import QoptError, suggestion
from qopt.dialects.tensors import element_type, shape_of
from qopt.dialects.tfl import CallOnceOp, interface
from qopt.passes.analysis.flow import entry_functions, function_name
from qopt.passes.state.initial_state import InitialState
from qopt.passes.support import edit
from qopt.passes.support.builder import Trace

Place = tuple[str, int]
"""The name of a function, and a position among its inputs or outputs."""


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


def _check(pair: str, taken: SSAValue, given: SSAValue) -> None:
    shapes = [[abs(size) for size in shape_of(value.type) or ()] for value in (taken, given)]
    if element_type(taken.type) != element_type(given.type) or shapes[0] != shapes[1]:
        message = f"state '{pair}' comes in as {taken.type} but goes out as {given.type}; give both ends one type"
        raise QoptError(message, edit.producer(given))


def _after_initializers(function: FuncOp) -> Operation:
    """Moves each `tfl.call_once` to the top of the function, and returns the first op after them."""
    block = function.body.block
    for call in reversed([op for op in block.ops if type(op) is CallOnceOp]):
        call.detach()
        edit.insert_after(block, call)
    return next(op for op in block.ops if type(op) is not CallOnceOp)


def move_state_into_variables(module: ModuleOp, pairs: list[tuple[Place, Place]]) -> None:
    """Each pair is an input and the output that feeds it."""
    functions = {function_name(function): function for function in entry_functions(module)}
    initial_state, sources = InitialState(module), dict(pairs)
    for (reader, taken), (writer, given) in sources.items():
        argument = functions[reader].args[taken]
        name = initial_state.new_variable(interface.inputs(functions[reader])[taken].name or "state", argument.type)
        start = Trace(_after_initializers(functions[reader]))
        edit.replace_uses(argument, start.variable(name).read(argument.type).value)
        end = Trace(cast(Operation, functions[writer].body.block.last_op))
        end.variable(name).assign(end(interface.returned_values(functions[writer])[given]))
    for places, remove in ((sources.keys(), interface.remove_input), (sources.values(), interface.remove_output)):
        for function, index in sorted(set(places), reverse=True):
            remove(functions[function], index)


@dataclass(frozen=True)
class StateAsVariablesPass(ModulePass):
    """Turns each input and the output that feeds it into one variable, which starts at zero and has the input's name.

    Expects both ends to have one type, float or quantized. The other inputs and outputs keep their order and names.
    """

    name = "state-as-variables"

    pairs: tuple[str, ...] = field(
        default=(), metadata={"help": "IN=OUT,... by tensor name, name in a signature, or position."}
    )

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        functions = entry_functions(op)
        pairs: list[tuple[Place, Place]] = []
        for pair in self.pairs:
            if "=" not in pair:
                raise QoptError(f"state '{pair}' needs the form IN=OUT", op)
            target, source = pair.split("=", 1)
            (reader, taken), (writer, given) = _find(functions, "input", target), _find(functions, "output", source)
            _check(pair, reader.args[taken], interface.returned_values(writer)[given])
            pairs.append(((function_name(reader), taken), (function_name(writer), given)))

        move_state_into_variables(op, pairs)
