"""What a model remembers from one step to the next, in any of its forms."""

from collections.abc import Sequence
from math import prod
from typing import Literal, NamedTuple, cast

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue, Use

from qopt.calibration.running.runner import Protocol
from qopt.dialects.quant import params_of
from qopt.dialects.tensors import element_type, is_absent, numpy_dtype, shape_of
from qopt.dialects.tfl import CallOnceOp, interface
from qopt.dialects.traits import StateOperands, trait
from qopt.formats.flatbuffer.exporter import Export
from qopt.passes.analysis.flow import function_name
from qopt.passes.analysis.reach import reachable_ops
from qopt.passes.analysis.variables import find_variables
from qopt.passes.support import edit


class PairEnds(NamedTuple):
    """Where a state pair is: the names of two functions, and positions among their inputs and outputs."""

    name: str
    reader: str
    input: int
    writer: str
    output: int


class State(NamedTuple):
    name: str
    kind: Literal["variable", "pair", "fused"]
    reads: list[SSAValue]
    writes: list[Use]
    """Those of its initial value included. A fused op writes in place, so its state has none."""
    initial_writes: Sequence[Use] = ()
    keeps_float: bool = False

    @property
    def values(self) -> list[SSAValue]:
        return [*self.reads, *(edit.value_of(use) for use in self.writes)]

    @property
    def elements(self) -> int:
        return max(abs(prod(shape_of(value.type) or ())) for value in self.values)

    @property
    def dtype(self) -> str:
        type_ = self.values[0].type
        params = params_of(type_)
        return (params.storage.dtype if params else numpy_dtype(element_type(type_))).name


def pair_ends(export: Export, protocol: Protocol) -> list[PairEnds]:
    """`protocol` was read from `export`."""
    functions = {subgraph: function for function, subgraph in export.subgraphs.items() if interface.is_entry(function)}
    inputs, outputs = {}, {}
    for entry in protocol.entries if protocol.pairs else ():
        function = functions[entry.subgraph]
        sides = (inputs, entry.inputs, function.args), (outputs, entry.outputs, interface.returned_values(function))
        for found, ports, values in sides:
            indices = [export.tensors[value][1] for value in values]
            found.update((port.name, (function_name(function), indices.index(port.index))) for port in ports)
    return [PairEnds(name, *inputs[name], *outputs[source]) for name, source in protocol.pairs.items()]


def find_states(module: ModuleOp, pairs: Sequence[PairEnds] = ()) -> list[State]:
    functions = {function_name(function): cast(FuncOp, function) for function in edit.functions(module)}
    ops = edit.ops_in(module)
    initializers = [functions[op.option("session_init_function")] for op in ops if type(op) is CallOnceOp]
    run_once = set(reachable_ops(module, initializers))
    states = [
        State(
            pair.name,
            "pair",
            [functions[pair.reader].args[pair.input]],
            [_returned(functions[pair.writer])[pair.output]],
        )
        for pair in pairs
    ]
    for variable in find_variables(module):
        writes = [edit.operand_uses(assign)[1] for assign in variable.assigns]
        initial = [use for use in writes if use.operation in run_once]
        keeps_float = any(edit.KEEP_FLOAT in op.attributes for op in map(edit.producer, variable.handles) if op)
        if variable.reads or writes:
            reads: list[SSAValue] = [read.results[0] for read in variable.reads]
            states.append(State(variable.name, "variable", reads, writes, initial, keeps_float))
    for op in ops:
        for index in operands.operands if (operands := trait(op, StateOperands)) else ():
            if index < len(op.operands) and not is_absent(value := op.operands[index]):
                states.append(State(interface.tensor_name(value) or f"{op.name} state {index}", "fused", [value], []))
    return states


def _returned(function: FuncOp) -> Sequence[Use]:
    return edit.operand_uses(cast(Operation, function.body.block.last_op))
