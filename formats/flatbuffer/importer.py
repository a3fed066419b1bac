"""A model as a module: a function for each subgraph, with its names, signatures and metadata."""

from collections.abc import Sequence

from xdsl.dialects.builtin import FunctionType, ModuleOp, StringAttr, UnitAttr
from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, Region

from qopt.dialects.errors import QoptError
from qopt.dialects.tfl import interface
from qopt.dialects.tfl.attributes import to_attribute
from qopt.dialects.tfl.interface import Port
from qopt.formats.flatbuffer import extras
from qopt.formats.flatbuffer.buffers import BufferReader
from qopt.formats.flatbuffer.container import read_file
from qopt.formats.flatbuffer.decoder import CorruptModel, item_at
from qopt.formats.flatbuffer.layout import Chunk, Table
from qopt.formats.flatbuffer.metadata import read_metadata
from qopt.formats.flatbuffer.names import unique_names
from qopt.formats.flatbuffer.operator_reader import OperatorReader, read_operator_code
from qopt.formats.flatbuffer.tensor_reader import TensorReader


def import_model(data: Chunk) -> ModuleOp:
    model, files = read_file(data)
    subgraphs = model["subgraphs"]
    if not subgraphs:
        raise CorruptModel("it has no subgraphs")
    buffers = BufferReader(model["buffers"])
    attributes = read_metadata(model, buffers, files)
    tensors = [TensorReader(subgraph["tensors"], buffers) for subgraph in subgraphs]
    signatures: list[list[Table]] = [[] for _ in subgraphs]
    for signature in model["signature_defs"]:
        item_at(signatures, signature["subgraph_index"], "subgraph").append(signature)
    functions = list(map(_declare, _function_names(model), subgraphs, tensors))
    codes = list(map(read_operator_code, model["operator_codes"]))
    complete = []
    for index, (function, subgraph) in enumerate(zip(functions, subgraphs, strict=True)):
        OperatorReader(subgraph, tensors[index], codes, functions).fill(function.body.block)
        complete.append(_describe(function, subgraph, tensors[index], signatures[index], is_first=index == 0))
    if signatures[0] and all(complete):
        attributes["tf_saved_model.semantics"] = UnitAttr()
    return ModuleOp(list(functions), attributes)


def _function_names(model: Table) -> list[str]:
    """The first subgraph is `main`, unless it is one signature of several and no other has that name."""
    names = [subgraph["name"] or f"fn_{index}" for index, subgraph in enumerate(model["subgraphs"])]
    if len(model["signature_defs"]) <= 1 or "main" in names:
        names[0] = "main"
    return unique_names(names)


def _declare(name: str, subgraph: Table, tensors: TensorReader) -> FuncOp:
    block = Block()
    for position, index in enumerate(subgraph["inputs"]):
        block.insert_arg(tensors.type(tensors[index]), position, interface.name_location(tensors[index]["name"]))
    written = {*subgraph["inputs"], *(index for op in subgraph["operators"] for index in op["outputs"])}
    results = [(tensors.type if i in written else tensors.constant_type)(tensors[i]) for i in subgraph["outputs"]]
    function = FuncOp.create(
        properties={"sym_name": StringAttr(name), "function_type": FunctionType.from_lists(block.arg_types, results)},
        regions=[Region(block)],
        location=interface.name_location(subgraph["name"] or ""),
    )
    if subgraph["debug_metadata_index"] >= 0:
        function.attributes[extras.DEBUG_INDEX] = to_attribute(subgraph["debug_metadata_index"])
    return function


def _describe(
    function: FuncOp, subgraph: Table, tensors: TensorReader, signatures: list[Table], is_first: bool
) -> bool:
    """Names a function's inputs and outputs. Says whether its signatures, if any, cover them all."""
    is_entry = is_first or bool(signatures)
    if not is_entry:
        function.sym_visibility = StringAttr("private")
    if signatures:
        interface.set_signature_keys(function, [signature["signature_key"] or "" for signature in signatures])
    sides = {}
    for side in ("inputs", "outputs"):
        names = [_signature_names(signature, side, subgraph[side]) for signature in signatures]
        sides[side] = [
            Port(tensors[index]["name"] if is_entry else None, _aliases([name[position] for name in names]))
            for position, index in enumerate(subgraph[side])
        ]
    for port, index, argument in zip(sides["inputs"], subgraph["inputs"], function.args, strict=True):
        found = tensors.extras(tensors[index], argument.type) | (
            {"is_variable": True} if tensors[index]["is_variable"] else {}
        )
        if found:
            port.attributes[extras.ARGUMENT] = to_attribute(found, 64)
    interface.set_inputs(function, sides["inputs"])
    interface.set_outputs(function, sides["outputs"])
    return not signatures or all(port.signature_names for ports in sides.values() for port in ports)


def _aliases(names: Sequence[str]) -> tuple[str, ...]:
    """One name where every signature uses the same, else one for each signature, empty where it has none."""
    return () if not any(names) else tuple(names[:1] if len(set(names)) == 1 else names)


def _signature_names(signature: Table, side: str, indices: Sequence[int]) -> list[str]:
    """What a signature calls each input or output. A tensor that is returned twice may have two names."""
    free: dict[int, list[int]] = {}
    for position, index in reversed(list(enumerate(indices))):
        free.setdefault(index, []).append(position)
    names = [""] * len(indices)
    for entry in signature[side]:
        if not free.get(entry["tensor_index"]):
            raise QoptError(
                f"signature '{signature['signature_key']}' gives the name '{entry['name']}' to tensor "
                f"{entry['tensor_index']}, which is not among its subgraph's {side}; convert the model again"
            )
        names[free[entry["tensor_index"]].pop()] = entry["name"] or ""
    return names
