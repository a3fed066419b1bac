"""The names that a model's users see: of tensors, of a function's inputs and outputs, and of its signatures."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, cast

from xdsl.dialects.builtin import (
    ArrayAttr,
    DictionaryAttr,
    FusedLoc,
    LocationAttr,
    ModuleOp,
    NameLoc,
    NoneAttr,
    StringAttr,
    UnknownLoc,
)
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Attribute, BlockArgument, Operation, OpResult, SSAValue

from qopt.dialects.errors import QoptError
from qopt.dialects.shortcuts import unchecked
from qopt.dialects.tfl.attributes import to_attribute, to_python

_ENTRY_FUNCTION = "tf.entry_function"
_EXPORTED_NAMES = "tf_saved_model.exported_names"
_INDEX_PATH = "tf_saved_model.index_path"
_EXACT_NAME = "tfl.name"
_ATTRIBUTES_OF = {"inputs": "arg_attrs", "outputs": "res_attrs"}
_NOTHING = NoneAttr()

PortType = Literal["integer", "float32", "uint8"]
"""What the inputs and outputs of a quantized model hold."""


@dataclass
class Port:
    """An input or output of a function.

    `name` is its tensor's, or None if the function does not say. `signature_names` has the name that all the
    function's signatures give it, or else one for each signature. `attributes` are any others that it has.
    """

    name: str | None = None
    signature_names: tuple[str, ...] = ()
    attributes: dict[str, Attribute] = field(default_factory=dict)

    def signature_name(self, signature: int = 0) -> str | None:
        names = self.signature_names
        return names[min(signature, len(names) - 1)] or None if names else None


def is_entry(function: FuncOp) -> bool:
    """Whether users call the function, and not just other functions."""
    return function.sym_visibility is None or function.sym_visibility.data == "public"


def main_function(module: ModuleOp) -> FuncOp:
    """The function that a model runs by default: `main`, or else the first entry function."""
    functions = [op for op in module.ops if isinstance(op, FuncOp) and op.body.blocks]
    if not functions:
        raise QoptError("the module has no function to run; define @main", module)
    return min(functions, key=lambda function: (function.sym_name.data != "main", not is_entry(function)))


def signature_keys(function: FuncOp) -> tuple[str, ...]:
    """The signatures that run the function, such as `serving_default`."""
    return _strings(function.attributes.get(_EXPORTED_NAMES))


def set_signature_keys(function: FuncOp, keys: Sequence[str]) -> None:
    function.attributes[_EXPORTED_NAMES] = to_attribute(keys)


def inputs(function: FuncOp) -> list[Port]:
    return _ports(function, "inputs", len(function.function_type.inputs))


def outputs(function: FuncOp) -> list[Port]:
    return _ports(function, "outputs", len(function.function_type.outputs))


def set_inputs(function: FuncOp, ports: Sequence[Port]) -> None:
    _set_ports(function, "inputs", ports)


def set_outputs(function: FuncOp, ports: Sequence[Port]) -> None:
    _set_ports(function, "outputs", ports)


def add_input(function: FuncOp, type_: Attribute, port: Port) -> BlockArgument:
    """Adds a last input."""
    set_inputs(function, [*inputs(function), port])
    argument = function.body.block.insert_arg(type_, len(function.args))
    function.update_function_type()
    return argument


def remove_input(function: FuncOp, index: int) -> None:
    """Removes an input that has no uses."""
    set_inputs(function, [port for position, port in enumerate(inputs(function)) if position != index])
    function.body.block.erase_arg(function.args[index])
    function.update_function_type()


def add_output(function: FuncOp, value: SSAValue, port: Port) -> None:
    """Adds a last output."""
    _set_returned(function, [*returned_values(function), value], [*outputs(function), port])


def remove_output(function: FuncOp, index: int) -> None:
    values, ports = list(returned_values(function)), outputs(function)
    del values[index], ports[index]
    _set_returned(function, values, ports)


def returned_values(function: FuncOp) -> Sequence[SSAValue]:
    return cast(ReturnOp, function.body.block.last_op).operands


def _set_returned(function: FuncOp, values: Sequence[SSAValue], ports: Sequence[Port]) -> None:
    cast(ReturnOp, function.body.block.last_op).operands = values
    set_outputs(function, ports)
    function.update_function_type()


def _strings(attr: Attribute | None) -> tuple[str, ...]:
    return tuple(map(str, to_python(attr))) if isinstance(attr, ArrayAttr) else ()


def _listed_names(function: FuncOp) -> dict[str, Attribute]:
    listed = function.attributes.get(_ENTRY_FUNCTION)
    return dict(listed.data) if isinstance(listed, DictionaryAttr) else {}


def _ports(function: FuncOp, side: str, count: int) -> list[Port]:
    listed = to_python(_listed_names(function).get(side))
    names = [name.strip() for name in listed.split(",")] if isinstance(listed, str) and (listed or count == 1) else []
    if names and len(names) != count:
        raise QoptError(f"{_ENTRY_FUNCTION} names {len(names)} {side}, but the function has {count}", function)
    given = cast(ArrayAttr[DictionaryAttr] | None, function.properties.get(_ATTRIBUTES_OF[side]))
    ports = []
    for index in range(count):
        attributes = dict(given.data[index].data) if given and index < len(given) else {}
        exact = to_python(attributes.pop(_EXACT_NAME, None))
        name = exact if isinstance(exact, str) else names[index] if names else None
        ports.append(Port(name, _strings(attributes.pop(_INDEX_PATH, None)), attributes))
    return ports


def _set_ports(function: FuncOp, side: str, ports: Sequence[Port]) -> None:
    listed, names, dictionaries = _listed_names(function), [], []
    for index, port in enumerate(ports):
        attributes = dict(port.attributes)
        if port.signature_names:
            attributes[_INDEX_PATH] = to_attribute(port.signature_names)
        # The list of names has no way to quote a comma.
        names.append(f"{side[:-1]}{index}" if port.name is None else port.name.replace(",", "_").strip())
        if port.name not in (None, names[-1]):
            attributes[_EXACT_NAME] = to_attribute(port.name)
        dictionaries.append(attributes)
    listed.pop(side, None)
    if any(port.name is not None for port in ports):
        listed[side] = StringAttr(",".join(names))
    if listed or _ENTRY_FUNCTION in function.attributes:
        function.attributes[_ENTRY_FUNCTION] = DictionaryAttr(listed)
    function.properties.pop(_ATTRIBUTES_OF[side], None)
    if any(dictionaries):
        function.properties[_ATTRIBUTES_OF[side]] = to_attribute(dictionaries)


def name_location(*names: str) -> LocationAttr:
    """The location of an op whose results are tensors with these names."""
    if len(names) != 1:
        return FusedLoc(ArrayAttr(map(name_location, names)), _NOTHING) if names else UnknownLoc()
    return unchecked(NameLoc, desc=unchecked(StringAttr, data=names[0]), location=_NOTHING)


def location_names(location: Attribute) -> list[str]:
    """The names in a location. For an op of an imported model they are those of its result tensors."""
    if type(location) is NameLoc:
        return [location.desc.data]
    if type(location) is FusedLoc:
        return [name for part in cast(ArrayAttr[Attribute], location.locations) for name in location_names(part)]
    return []


def result_names(op: Operation) -> list[str]:
    """A name for each of the op's results, or none at all if its location has none."""
    names = location_names(op.location)
    return names if len(names) == len(op.results) else [";".join(names)] * len(op.results) if names else []


def tensor_name(value: SSAValue) -> str | None:
    """What the model calls a value: the name of the input or output that it is, else the one in its location."""
    function = value.owner.parent_op()
    if isinstance(function, FuncOp):
        if isinstance(value, BlockArgument) and (name := inputs(function)[value.index].name) is not None:
            return name
        for use in value.uses:
            if isinstance(use.operation, ReturnOp) and (name := outputs(function)[use.index].name) is not None:
                return name
    if isinstance(value, OpResult):
        return names[value.index] if (names := result_names(value.op)) else None
    return next(iter(location_names(cast(BlockArgument, value).location)), None)
