"""An operator's options, to and from its op's properties."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

from xdsl.ir import Attribute

from qopt.dialects.tfl import TflOp, schema
from qopt.dialects.tfl.attributes import to_python
from qopt.dialects.tfl.builtins import OPTION_UNIONS, options_table
from qopt.dialects.tfl.properties import Property
from qopt.formats.flatbuffer.decoder import CorruptModel
from qopt.formats.flatbuffer.layout import Table
from qopt.formats.flatbuffer.tensor_types import code_of, element_of


@cache
def _place(builtin: str) -> tuple[str, int, Table]:
    """The field of an operator that holds the options, the tag that it then has, and their defaults."""
    field, table = options_table(builtin) or ("", "")
    if not table:
        return "builtin_options", 0, {}
    defaults = {name: field.default for name, field in schema.fields(table).items()}
    if "pot_scale_int16" in defaults:  # With no options at all, kernels see zeros.
        defaults["pot_scale_int16"] = False
    return field, schema.enum_values(OPTION_UNIONS[field])[table], defaults


def options_of(operator: Table, builtin: str) -> Table:
    """As in the runtimes, options that are meant for another operator count as missing."""
    field, tag, defaults = _place(builtin)
    return operator[field] if operator[field] is not None and operator[field + "_type"] == tag else defaults


def place_options(operator: Table, builtin: str, options: Table) -> None:
    field, tag, _ = _place(builtin)
    operator[field + "_type"], operator[field] = tag, options


@cache
def _in_schema(op_class: type[TflOp]) -> list[tuple[str, str, Property]]:
    return [(name, spec.field.name, spec) for name, spec in op_class.property_specs().items() if spec.field]


def read_properties(op_class: type[TflOp], options: Table, function_name: Callable[[int], str]) -> dict[str, Attribute]:
    properties = {}
    for name, field, spec in _in_schema(op_class):
        value = options[field]
        if spec.holds == "symbol":
            properties[name] = spec.attribute(
                map(function_name, value) if type(value) is tuple else function_name(value)
            )
        elif spec.holds == "type":
            properties[name] = element_of(value)
        elif spec.enum and value not in schema.enum_names(spec.enum):
            raise CorruptModel(f"a {op_class.builtin_name()} has the unknown {field} {value}")
        elif spec.enum:
            properties[name] = spec.attribute(schema.enum_names(spec.enum)[value])
        else:
            properties[name] = spec.attribute("" if value is None else value)
    return properties


def write_options(op: TflOp, subgraph_index: Callable[[str], int]) -> Table:
    options: Table = {}
    for name, field, spec in _in_schema(type(op)):
        value: Any = to_python(op.properties[name]) if name in op.properties else op.option(name)
        if spec.enum:
            value = schema.enum_values(spec.enum)[value]
        elif spec.holds == "symbol" and value is not None:
            value = tuple(map(subgraph_index, value)) if type(value) is tuple else subgraph_index(value)
        elif spec.holds == "type":
            value = code_of(value)
        options[field] = value
    return options


def implied_options(builtin: str, inputs: Sequence[Table | None], outputs: Sequence[Table], kept: Table) -> Table:
    """The options that follow from an operator's tensors. `kept` has those that it was imported with."""
    defaults, types = _place(builtin)[2], schema.enum_values("TensorType")
    options: Table = {
        name: kept[name]
        for name in ("new_shape", "quant_spec", "validate_indices")
        if name in kept and name in defaults
    }
    for name in ("output_type", "out_type", "idx_out_type"):
        if name in defaults:
            options[name] = outputs[-1]["type"]
    is_int16 = bool(outputs) and outputs[0]["type"] == types["INT16"]
    if "pot_scale_int16" in defaults and is_int16:
        options["pot_scale_int16"] = kept.get("pot_scale_int16", False)
    if "quantized_bias_type" in defaults:
        bias = inputs[-1] if len(inputs) == (4 if builtin == "TRANSPOSE_CONV" else 3) else None
        if bias is None:
            options["quantized_bias_type"] = kept.get("quantized_bias_type")
        elif "quantized_bias_type" in kept or (is_int16 and bias["type"] == types["INT32"]):
            options["quantized_bias_type"] = bias["type"]
    return options


def options_to_keep(options: Table, outputs: Sequence[Table]) -> Table:
    """Those options that are no property, where `implied_options` would not give them back."""
    kept = {
        name: options[name] for name in ("quantized_bias_type", "quant_spec", "validate_indices") if options.get(name)
    }
    if options.get("pot_scale_int16") and outputs and outputs[0]["type"] == schema.enum_values("TensorType")["INT16"]:
        kept["pot_scale_int16"] = True
    return kept
