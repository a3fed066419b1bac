"""A module as a model: a subgraph for each function and region, with signatures and metadata."""

import struct
from collections.abc import Sequence
from functools import cached_property

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import CallOp, FuncOp
from xdsl.ir import Block, SSAValue

from qopt.dialects.errors import QoptError
from qopt.dialects.shortcuts import ops_in
from qopt.dialects.tfl import interface
from qopt.dialects.tfl.attributes import to_python
from qopt.formats.flatbuffer import extras, metadata
from qopt.formats.flatbuffer.buffers import BufferWriter
from qopt.formats.flatbuffer.container import is_too_big_for_inline, write_file
from qopt.formats.flatbuffer.layout import Chunk, Table
from qopt.formats.flatbuffer.operator_writer import OperatorWriter
from qopt.formats.flatbuffer.regions import forwarding_calls
from qopt.formats.flatbuffer.subgraph_writer import SubgraphWriter

MAX_INLINED_OPS = 200_000
_SCHEMA_VERSION = 3


class Export:
    """A module's file, and where its values and functions are in it."""

    def __init__(self, module: ModuleOp, circle: bool = False) -> None:
        self._model = _ModelWriter(module)
        self.chunks: list[Chunk] = self._model.write(circle)

    def __bytes__(self) -> bytes:
        return b"".join(self.chunks)

    @cached_property
    def subgraphs(self) -> dict[FuncOp, int]:
        """The index of each function's subgraph; for one that was only inlined, that of its last caller."""
        index_of = {writer: index for index, writer in enumerate(self._model.writers)}
        return {function: index_of[writer] for function, writer in self._model.inlined.items()} | self._model.indices

    @cached_property
    def tensors(self) -> dict[SSAValue, tuple[int, int]]:
        """The subgraph and tensor index of each value that has a tensor. A captured value gives its outer tensor."""
        writers = self._model.writers
        found = {
            value: (subgraph, index)
            for subgraph in reversed(range(len(writers)))
            for value, index in (writers[subgraph].indices | writers[subgraph].states).items()
            if index >= 0
        }
        for call, subgraph in self._model.forwarded:
            table = writers[subgraph].table
            arguments = call.parent.args if call.parent else ()
            for values, side in ((arguments, "inputs"), (call.results, "outputs")):
                found.update((value, (subgraph, index)) for value, index in zip(values, table[side], strict=False))
        return found


class _ModelWriter:
    def __init__(self, module: ModuleOp) -> None:
        self.module = module
        self.functions = {op.sym_name.data: op for op in module.ops if isinstance(op, FuncOp) and op.body.blocks}
        self.buffers = BufferWriter()
        self.operators = OperatorWriter()
        self.writers: list[SubgraphWriter] = []
        self.indices: dict[FuncOp, int] = {}
        self.inlined: dict[FuncOp, SubgraphWriter] = {}
        self.inlined_ops = 0
        self.loop_bodies: set[int] = set()
        self.forwarded: list[tuple[CallOp, int]] = []
        self.signatures: list[Table] = []

    def write(self, circle: bool) -> list[Chunk]:
        for op in self.module.ops:
            if not isinstance(op, FuncOp):
                raise QoptError(f"'{op.name}' has no place in a model, which holds only functions; remove it", op)
        for name in self._standalone_functions():
            self.subgraph_index(name)
        for writer in self.writers:  # Writing one may add more.
            function = writer.block.parent_op()
            try:
                if isinstance(function, FuncOp):
                    self._write_function(function, writer)
                else:
                    writer.write()
            except QoptError as error:
                error.op = error.op or function
                raise
        for index, writer in enumerate(self.writers):
            if index in self.loop_bodies:
                writer.copy_moved_inputs()
            writer.table["tensors"] = writer.tensors.finish()
        try:
            return self._write_file(circle)
        except (struct.error, OverflowError) as error:
            raise QoptError(f"a range or option does not fit its field in a model: {error}") from None

    def _write_file(self, circle: bool) -> list[Chunk]:
        # What comes first here comes last in the file, so the graph ends up in front of the weights.
        model: Table = {
            "buffers": self.buffers.buffers,
            "subgraphs": [writer.table for writer in self.writers],
            "operator_codes": self.operators.codes,
            "signature_defs": self.signatures or None,
            "description": str(to_python(self.module.attributes.get(metadata.DESCRIPTION)) or "") or None,
            "version": _SCHEMA_VERSION,
        }
        entries = metadata.current_metadata(self.module, model)
        if is_too_big_for_inline(model):
            entries[metadata.BUFFER_LOCATION] = b"outside flatbuffers"
        model["metadata"] = metadata.write_metadata(entries, self.buffers)
        files = metadata.named_bytes(self.module, metadata.ASSOCIATED_FILES)
        return write_file(model, files, circle, outside=metadata.BUFFER_LOCATION in entries)

    def _standalone_functions(self) -> list[str]:
        """The main function, then in order all others but the private ones that are only inlined."""
        main = interface.main_function(self.module).sym_name.data
        called, forwarded = set(), set()
        for op in ops_in(self.module) if len(self.functions) > 1 else ():
            if op.regions:
                forwarded.update(call.callee.string_value() for call in forwarding_calls(op) or ())
            elif type(op) is CallOp:
                called.add(op.callee.string_value())
        only_inlined = called - forwarded
        return [main, *(n for n, f in self.functions.items() if n not in only_inlined or interface.is_entry(f))]

    def function(self, name: str) -> FuncOp:
        if name not in self.functions:
            raise QoptError(f"@{name} has no body to put in the model; define it in the module")
        if len(self.functions[name].body.blocks) > 1:
            raise QoptError("a model has no branches between blocks; use tfl.if and tfl.while", self.functions[name])
        return self.functions[name]

    def subgraph_index(self, function_name: str) -> int:
        function = self.function(function_name)
        if function not in self.indices:
            names = interface.location_names(function.location)
            self.indices[function] = self.outline(names[0] if names else function_name, function.body.block, (), False)
        return self.indices[function]

    def forward(self, call: CallOp) -> int:
        self.forwarded.append((call, self.subgraph_index(call.callee.string_value())))
        return self.forwarded[-1][1]

    def inline(self, call: CallOp, into: SubgraphWriter) -> FuncOp:
        function = self.function(call.callee.string_value())
        if function in self.inlined:
            self.inlined_ops += len(function.body.block.ops)
            if self.inlined_ops > MAX_INLINED_OPS:
                raise QoptError(f"inlining calls would copy over {MAX_INLINED_OPS:,} ops; repeat work with tfl.while")
        self.inlined[function] = into
        return function

    def outline(self, name: str, block: Block, captured: Sequence[SSAValue], returns_captured: bool) -> int:
        self.writers.append(SubgraphWriter(self, name, block, captured, returns_captured))
        return len(self.writers) - 1

    def _write_function(self, function: FuncOp, writer: SubgraphWriter) -> None:
        sides = {"inputs": interface.inputs(function), "outputs": interface.outputs(function)}
        writer.write([extras.fields_in(port.attributes.get(extras.ARGUMENT)) for port in sides["inputs"]])
        writer.table["debug_metadata_index"] = to_python(function.attributes.get(extras.DEBUG_INDEX))
        named_inputs = zip(writer.table["inputs"], sides["inputs"], strict=True)
        writer.tensors.exact_names.update((index, port.name) for index, port in named_inputs if port.name is not None)
        for position, port in enumerate(sides["outputs"]):
            if port.name is not None:
                writer.name_output(position, port.name)
        for number, key in enumerate(interface.signature_keys(function)):
            signature: Table = {"signature_key": key, "subgraph_index": self.indices[function]}
            for side, ports in sides.items():
                names = zip((port.signature_name(number) for port in ports), writer.table[side], strict=True)
                signature[side] = [{"name": name, "tensor_index": i} for name, i in sorted(n for n in names if n[0])]
            self.signatures.append(signature)
