"""The properties of each op: the fields of its options in the schema, give or take what LiteRT's dialect changes."""

from functools import cache
from typing import Any, Literal, NamedTuple

from xdsl.dialects import builtin
from xdsl.dialects.builtin import DenseArrayBase, SymbolRefAttr
from xdsl.ir import Attribute

from qopt.dialects.tfl import schema
from qopt.dialects.tfl.attributes import KernelTypeAttr, MirrorPadAttr, to_attribute
from qopt.dialects.tfl.builtins import builtin_names, options_table

INTERMEDIATES = (
    *(f"input_to_{gate}_intermediate" for gate in ("input", "forget", "cell", "output")),
    "effective_hidden_scale_intermediate",
)

# The generated module says of an enum field only that it is a byte.
_ENUMS = {
    "fused_activation_function": "ActivationFunctionType",
    "padding": "Padding",
    "weights_format": "FullyConnectedOptionsWeightsFormat",
    "mode": MirrorPadAttr.enum,
    "kernel_type": KernelTypeAttr.enum,
}
_ENUM_ATTRIBUTES = {kind.enum: kind for kind in (MirrorPadAttr, KernelTypeAttr)}

_OWN_SYNTAX = ("CALL_ONCE", "IF", "WHILE")
# Fields that are no property, as they follow from an op's types or regions.
_IMPLIED = {
    "in_data_type", "out_data_type", "output_type", "out_type", "idx_out_type", "new_shape", "pot_scale_int16",
    "quantized_bias_type", "quant_spec", "composite_attributes_format",
}  # fmt: skip
_OPTIONAL = {
    "adj_x", "adj_y", "approximate", "asymmetric_quantize_inputs", "batch_dims", "cell_clip", "container",
    "diagonal_recurrent_tensors", "exclusive", "half_pixel_centers", "kernel_type", "proj_clip", "reverse", "seed",
    "seed2", "shared_name", "squeeze_dims",
}  # fmt: skip


class Property(NamedTuple):
    """`field` is the property's place in the schema, if it has one, and `enum` the enum that it names a member of.

    Where a file holds the index of a subgraph or the number of a type, the property holds a symbol or a type.
    """

    required: bool
    field: schema.Field | None = None
    enum: str | None = None
    holds: Literal["value", "symbol", "type"] = "value"

    @property
    def default(self) -> Any:
        """What a runtime assumes where the property is missing."""
        if self.field is None or self.holds != "value":
            return None
        if self.enum:
            return schema.enum_names(self.enum)[self.field.default]
        return "" if self.field.kind == "string" else self.field.default

    def attribute(self, value: Any) -> Attribute:
        """A Python value, as the kind of attribute that this property holds."""
        if self.field is None or self.field.kind == "bytes" or isinstance(value, Attribute):
            return to_attribute(value)
        if self.holds == "symbol":
            return SymbolRefAttr(value) if isinstance(value, str) else to_attribute(map(SymbolRefAttr, value))
        if self.enum:
            return _ENUM_ATTRIBUTES.get(self.enum, builtin.StringAttr)(value)
        convert, is_long = {"?": bool, "f": float, "s": str}.get(self.field.type, int), self.field.type == "q"
        if self.field.kind != "vector":
            return to_attribute(convert(value), 64 if is_long else 32)
        return DenseArrayBase.from_list(builtin.i64, list(value)) if is_long else to_attribute(map(convert, value), 64)


@cache
def schema_properties(op_name: str) -> dict[str, Property]:
    """The properties that an op has by way of its builtin operator."""
    builtin_name = builtin_names().get(op_name)
    table = options_table(builtin_name) if builtin_name and builtin_name not in _OWN_SYNTAX else None
    if table is None:
        return {}
    fields = (field for field in schema.fields(table[1]).values() if field.name not in _IMPLIED)
    properties = dict(_property(field, op_name.startswith("tfl.")) for field in fields)
    if op_name in ("tfl.lstm", "tfl.unidirectional_sequence_lstm"):
        properties |= dict.fromkeys(INTERMEDIATES, Property(required=False))
    if op_name == "tfl.basic_lstm":
        del properties["asymmetric_quantize_inputs"]
    return properties


def _property(field: schema.Field, in_tfl: bool) -> tuple[str, Property]:
    name = field.name
    if "subgraph" in name or name == "called_computations":
        return name.partition("_subgraph")[0], Property(field.kind == "scalar", field, holds="symbol")
    if name.endswith("_dtype"):
        return name, Property(True, field, holds="type")
    return name, Property(in_tfl and name not in _OPTIONAL, field, _ENUMS.get(name) if in_tfl else None)
