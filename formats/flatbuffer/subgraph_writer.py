"""A function or a region, as one subgraph."""

from collections.abc import Sequence
from typing import Protocol, cast

import numpy as np
from xdsl.dialects.builtin import i32
from xdsl.dialects.func import CallOp, FuncOp
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue

from qopt.dialects import tfl
from qopt.dialects.errors import QoptError
from qopt.dialects.quantfork import StatsOp
from qopt.dialects.tensors import element_type, is_absent, shape_of, tensor_type
from qopt.dialects.tf_type import ResourceType
from qopt.dialects.tfl import TflOp, schema
from qopt.dialects.tfl.attributes import to_attribute, to_python
from qopt.dialects.tfl.interface import is_entry, location_names, result_names
from qopt.dialects.tfl.properties import INTERMEDIATES
from qopt.dialects.traits import StateOperands, trait
from qopt.formats.flatbuffer import extras, runnable
from qopt.formats.flatbuffer.buffers import BufferWriter
from qopt.formats.flatbuffer.clamps import clamps
from qopt.formats.flatbuffer.composites import write_attributes
from qopt.formats.flatbuffer.layout import Chunk, Table
from qopt.formats.flatbuffer.micro_guard import add_guard, micro_misreads
from qopt.formats.flatbuffer.operator_writer import OperatorWriter
from qopt.formats.flatbuffer.options import write_options
from qopt.formats.flatbuffer.regions import CONSTANTS, TF_IF, captured_values, forwarding_calls
from qopt.formats.flatbuffer.tensor_writer import TensorWriter

MAX_CALL_DEPTH = 100


class Model(Protocol):
    """What a subgraph asks of the model that it is part of."""

    buffers: BufferWriter
    operators: OperatorWriter
    loop_bodies: set[int]

    def function(self, name: str) -> FuncOp: ...
    def subgraph_index(self, function_name: str) -> int: ...
    def forward(self, call: CallOp) -> int: ...
    def inline(self, call: CallOp, into: "SubgraphWriter") -> FuncOp: ...
    def outline(self, name: str, block: Block, captured: Sequence[SSAValue], returns_captured: bool) -> int: ...


class SubgraphWriter:
    """Its inputs are the block's arguments, then the `captured` values; a loop's body hands those on unchanged."""

    def __init__(
        self, model: Model, name: str, block: Block, captured: Sequence[SSAValue] = (), returns_captured: bool = False
    ) -> None:
        self.model = model
        self.name = name
        self.block = block
        self.captured = captured
        self.returns_captured = returns_captured
        self.tensors = TensorWriter(model.buffers)
        self.indices: dict[SSAValue, int] = {}
        self.states: dict[SSAValue, int] = {}
        self.output_types: list[Attribute] = []
        self.needs_guard = False
        self.table: Table = {"name": name or None, "inputs": [], "outputs": [], "operators": []}

    def write(self, argument_extras: Sequence[Table | None] = ()) -> None:
        for position, value in enumerate((*self.block.args, *self.captured)):
            names = location_names(self.block.args[position].location) if position < len(self.block.args) else ()
            kept = argument_extras[position] if argument_extras else None
            self.indices[value] = self.tensors.add(value.type, names[0] if names else f"arg{position}", kept)
            self.table["inputs"].append(self.indices[value])
        if isinstance(function := self.block.parent_op(), FuncOp) and is_entry(function):
            self._clamp(self.block.args)
        returned = [*self._write_block(self.block, depth=0), *(self.captured if self.returns_captured else ())]
        self.table["outputs"] = [self._output(value) for value in returned]
        self.output_types = [value.type for value in returned]
        if self.needs_guard:
            add_guard(self.tensors)

    def _write_block(self, block: Block, depth: int) -> Sequence[SSAValue]:
        """Gives what the block returns."""
        end = cast(Operation, block.last_op)
        for op in block.ops:
            if op.name not in CONSTANTS and op is not end and type(op) is not tfl.NoValueOp:
                try:
                    self._write_op(op, depth)
                except QoptError as error:
                    error.op = error.op or op
                    raise
        return end.operands

    def _write_op(self, op: Operation, depth: int) -> None:
        if isinstance(op, tfl.WhileOp | tfl.IfOp):
            self._write_control_flow(op)
        elif isinstance(op, tfl.ControlNodeOp):  # The order of a model's operators says all that its controls do.
            given = [self._index(value) for value in self._write_block(op.regions[0].block, depth)]
            self.indices.update(zip(op.results[:-1], given, strict=True))
        elif isinstance(op, TflOp) and len(op.regions) == op.spec.regions:
            self._write_operator(op)
        elif isinstance(op, StatsOp):
            index = self.indices[op.results[0]] = self._index(op.operands[0])
            self.tensors.record_range(index, op)
        elif isinstance(op, CallOp):
            self._inline(op, depth)
        elif op.name == TF_IF:
            names = (to_python(op.get_attr_or_prop(arm)) for arm in ("then_branch", "else_branch"))
            self._write_branching(op, "IF", op.operands, list(map(self.model.subgraph_index, names)))
        else:
            raise _no_operator(op)

    def _index(self, value: SSAValue) -> int:
        """Constants, and handles from outside a region, are written where they are first used."""
        if (index := self.indices.get(value)) is not None:
            return index
        if is_absent(value):
            return -1
        if isinstance(value.owner, tfl.VarHandleOp):
            self._write_operator(value.owner)
        else:
            self.indices[value] = self._constant(value)
        return self.indices[value]

    def _constant(self, value: SSAValue, is_state: bool = False, is_returned: bool = False) -> int:
        op = value.owner
        if not isinstance(op, Operation) or op.name not in CONSTANTS:
            raise QoptError("a value is used before it is defined; put its op first")
        try:
            return self.tensors.add_constant(op, is_state, is_returned)
        except QoptError as error:
            error.op = op
            raise

    def _output(self, value: SSAValue) -> int:
        if isinstance(value.owner, Operation) and value.owner.name in CONSTANTS:
            index = self._constant(value, is_returned=True) if value not in self.indices else self.indices[value]
            return self.indices.setdefault(value, index)
        if (index := self._index(value)) < 0:
            raise QoptError("a subgraph cannot return `none`; remove that result", self.block.last_op)
        return index

    def _state(self, value: SSAValue) -> int:
        """An ordinary constant gives each op that updates it a tensor of its own."""
        source = value.owner.operands[0] if isinstance(value.owner, StatsOp) else value
        op = source.owner
        if isinstance(op, Operation) and op.name in CONSTANTS and extras.IS_VARIABLE not in op.attributes:
            index = self.states[value] = self.states[source] = self._constant(source, is_state=True)
            return index
        if (index := self._index(value)) >= 0:
            self.tensors.tables[index]["is_variable"] = True
        return index

    def _results(self, op: Operation) -> list[int]:
        names = result_names(op) or [op.name] * len(op.results)
        indices = []
        for result, name, kept in zip(op.results, names, extras.of_results(op), strict=True):
            self.indices[result] = index = self.tensors.add(result.type, name, kept)
            indices.append(index)
        return indices

    def _write_operator(self, op: TflOp) -> None:
        runnable.check_operator(op)
        self.needs_guard |= micro_misreads(op)
        builtin, kept = "CUSTOM" if isinstance(op, tfl.NumericVerifyOp) else op.builtin_name(), extras.of_operator(op)
        if builtin is None:
            raise _no_operator(op)
        state = updates.operands if (updates := trait(op, StateOperands)) else ()
        inputs = [self._state(value) if i in state else self._index(value) for i, value in enumerate(op.operands)]
        operator: Table = {"inputs": inputs, "outputs": self._results(op)}
        options = write_options(op, self.model.subgraph_index)
        if builtin == "CALL_ONCE":
            runnable.check_initializer(op, self.model.function(op.option("session_init_function")))
            options["init_subgraph_index"] = self.model.subgraph_index(op.option("session_init_function"))
        elif builtin == "CUSTOM":
            kept["custom_code"], operator["custom_options"] = _custom_fields(op)
        elif builtin == "STABLEHLO_COMPOSITE":
            given = op.properties.get("composite_attributes")
            options["composite_attributes"] = write_attributes(given, kept.get("composite_attributes"))
        elif builtin in ("QUANTIZE", "DEQUANTIZE"):
            self.tensors.set_concrete_shape(operator["outputs"][0], self.tensors.tables[inputs[0]]["shape"])
        elif isinstance(op, tfl.BasicLSTMOp):
            options["kernel_type"] = schema.enum_values("LSTMKernelType")["BASIC"]
        if state or kept:
            operator["intermediates"] = self._intermediates(op, kept)
        self._append(operator, builtin, options, kept)
        self._clamp(op.results)

    def _clamp(self, values: Sequence[SSAValue]) -> None:
        for value in values:
            for builtin, bound in clamps(value):
                inputs = [self.indices[value], self.tensors.add_constant(bound)]
                self.indices[value] = self.tensors.add(value.type, "clamped")
                self._append({"inputs": inputs, "outputs": [self.indices[value]]}, builtin, {}, {})

    def _intermediates(self, op: Operation, kept: Table) -> list[int] | None:
        types = kept.get("intermediates") or [op.properties[name] for name in INTERMEDIATES if name in op.properties]
        names = INTERMEDIATES if len(types) == len(INTERMEDIATES) else ["intermediate"] * len(types)
        return list(map(self.tensors.add, types, names)) or None

    def name_output(self, position: int, name: str) -> None:
        """A tensor has one name, so an output whose tensor is already called something else becomes a copy."""
        index = self.table["outputs"][position]
        if self.tensors.exact_names.setdefault(index, name) != name:
            self.tensors.exact_names.setdefault(self._copy_output(position), name)

    def copy_moved_inputs(self) -> None:
        """LiteRT hands a loop's values on in place, so it would overwrite one that the body moves to another place."""
        places = {index: position for position, index in enumerate(self.table["inputs"])}
        for position, index in enumerate(self.table["outputs"]):
            if places.get(index, position) != position:
                self._copy_output(position)

    def _copy_output(self, position: int) -> int:
        """RESHAPE is the plainest copy that all runtimes have. A handle cannot be copied, and stays as it is."""
        index, type_ = self.table["outputs"][position], self.output_types[position]
        if type(element_type(type_)) is ResourceType:
            return index
        shape, name = shape_of(type_), self.tensors.tables[index]["name"]
        if shape is not None and -1 not in shape:
            dimensions = self.tensors.add_constant(tfl.ConstOp.of(np.array(shape, np.int32)))
        else:
            dimensions = self.tensors.add(tensor_type([-1 if shape is None else len(shape)], i32), "shape")
            self._append({"inputs": [index], "outputs": [dimensions]}, "SHAPE", {}, {})
        copy = self.table["outputs"][position] = self.tensors.add(type_, name)
        self._append({"inputs": [index, dimensions], "outputs": [copy]}, "RESHAPE", {}, {})
        return copy

    def _append(self, operator: Table, builtin: str, options: Table, kept: Table) -> None:
        self.model.operators.complete(operator, builtin, options, kept, self.tensors.tables)
        self.table["operators"].append(operator)

    def _inline(self, call: CallOp, depth: int) -> None:
        if depth >= MAX_CALL_DEPTH:
            raise QoptError(f"calls are recursive or nest over {MAX_CALL_DEPTH} deep; loop with tfl.while")
        block = self.model.inline(call, self).body.block
        self.indices.update(zip(block.args, [self._index(value) for value in call.operands], strict=True))
        returned = [self._index(value) for value in self._write_block(block, depth + 1)]
        self.indices.update(zip(call.results, returned, strict=True))

    def _write_control_flow(self, op: TflOp) -> None:
        runnable.check_control_flow(op)
        is_loop = isinstance(op, tfl.WhileOp)
        if calls := forwarding_calls(op):
            captured = [] if is_loop else list(calls[0].operands)
            subgraphs = list(map(self.model.forward, calls))
        else:
            captured, stem = captured_values(op), (result_names(op) or [op.name])[0]
            subgraphs = [
                self.model.outline(f"{stem}_{part}", _block_of(region), captured, returns_captured=part == "body")
                for part, region in zip(("cond", "body") if is_loop else ("then", "else"), op.regions, strict=True)
            ]
        if is_loop:
            self.model.loop_bodies.add(subgraphs[1])
        builtin = "WHILE" if is_loop else "IF"
        self._write_branching(op, builtin, [*op.operands, *captured], subgraphs, captured if is_loop else ())

    def _write_branching(
        self,
        op: Operation,
        builtin: str,
        operands: Sequence[SSAValue],
        subgraphs: Sequence[int],
        handed_on: Sequence[SSAValue] = (),
    ) -> None:
        inputs = [self._index(value) for value in operands]
        outputs = self._results(op) + [self.tensors.add(value.type, "captured") for value in handed_on]
        parts = ("cond", "body") if builtin == "WHILE" else ("then", "else")
        options = {f"{part}_subgraph_index": index for part, index in zip(parts, subgraphs, strict=True)}
        self._append({"inputs": inputs, "outputs": outputs}, builtin, options, extras.of_operator(op))


def _block_of(region: Region) -> Block:
    """The `else` of a `tfl.if` with no results may be empty."""
    return region.block if region.blocks else Block([tfl.YieldOp.create()])


def _custom_fields(op: TflOp) -> tuple[str, Chunk | None]:
    if isinstance(op, tfl.CustomOp):
        return op.option("custom_code"), op.option("custom_option") or None
    settings = {"tolerance": 0.1, "log_if_failed": False} | {name: op.option(name) for name in op.properties}
    return "NumericVerify", write_attributes(to_attribute(settings), None)


def _no_operator(op: Operation) -> QoptError:
    return QoptError(f"'{op.name}' has no operator in a model; lower it to tfl ops first, or write text", op)
