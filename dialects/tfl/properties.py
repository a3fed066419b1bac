"""The properties of each op: the fields of its options in the schema, give or take what LiteRT's dialect changes."""

from collections.abc import Callable
from functools import cache
from typing import Any, Literal, NamedTuple

from xdsl.dialects import builtin
from xdsl.dialects.builtin import (
    ArrayAttr,
    BytesAttr,
    DenseArrayBase,
    FloatAttr,
    IntegerAttr,
    IntegerType,
    StringAttr,
    SymbolRefAttr,
)
from xdsl.ir import Attribute, TypeAttribute

from qopt.dialects.opaque import OpaqueAttr
from qopt.dialects.tfl import schema
from qopt.dialects.tfl.attributes import ConstBytesAttr, KernelTypeAttr, MirrorPadAttr, to_attribute, to_python
from qopt.dialects.tfl.builtins import builtin_names, members, option_fields, options_table
from qopt.dialects.tfl.sparsity import SparsityAttr

INTERMEDIATES = (
    *(f"input_to_{gate}_intermediate" for gate in ("input", "forget", "cell", "output")),
    "effective_hidden_scale_intermediate",
)

# The generated module says of an enum field only that it is a byte.
ENUMS = {
    "fused_activation_function": "ActivationFunctionType",
    "padding": "Padding",
    "weights_format": "FullyConnectedOptionsWeightsFormat",
    "mode": MirrorPadAttr.enum,
    "kernel_type": KernelTypeAttr.enum,
}
_ENUM_ATTRIBUTES = {kind.enum: kind for kind in (MirrorPadAttr, KernelTypeAttr)}

_OWN_SYNTAX = ("CALL_ONCE", "IF", "WHILE")
# Fields that are no property, most of them because they follow from an op's types.
_IMPLIED = {
    "in_data_type", "out_data_type", "output_type", "out_type", "idx_out_type", "new_shape", "pot_scale_int16",
    "quantized_bias_type", "quant_spec", "validate_indices", "composite_attributes_format",
}  # fmt: skip
_OPTIONAL = {
    "adj_x", "adj_y", "approximate", "asymmetric_quantize_inputs", "batch_dims", "cell_clip", "container",
    "diagonal_recurrent_tensors", "exclusive", "half_pixel_centers", "kernel_type", "proj_clip", "reverse", "seed",
    "seed2", "shared_name", "squeeze_dims",
}  # fmt: skip

Constraint = tuple[str, Callable[[Any], bool]]
"""What an attribute must be, in words and as a test."""


def _integer_of(bits: int) -> Callable[[Any], bool]:
    return lambda attr: type(attr) is IntegerAttr and type(attr.type) is IntegerType and attr.type.width.data == bits


_STRING: Constraint = "a string", lambda attr: type(attr) in (StringAttr, BytesAttr)
# By the kind or scalar format of a field, or by the name of a property that has no field.
_CONSTRAINTS: dict[str, Constraint] = {
    "?": ("true or false", _integer_of(1)),
    "i": ("an i32", _integer_of(32)),
    "q": ("an i64", _integer_of(64)),
    "f": ("an f32", lambda attr: type(attr) is FloatAttr and type(attr.type) is builtin.Float32Type),
    "vector": (
        "an array of numbers",
        lambda attr: (
            type(attr) in (ArrayAttr, DenseArrayBase) and all(isinstance(x, int | float) for x in to_python(attr))
        ),
    ),
    "symbol": ("a symbol", lambda attr: all(type(x) is SymbolRefAttr for x in getattr(attr, "data", [attr]))),
    "type": ("a type", lambda attr: isinstance(attr, TypeAttribute)),
    "qtype": ("a tensor type", lambda attr: type(attr) in (builtin.TensorType, builtin.UnrankedTensorType)),
    "s_param": ("a #tfl.sparsity_parameter", lambda attr: type(attr) is SparsityAttr),
    "custom_option": ("a #tfl.const_bytes", lambda attr: type(attr) is ConstBytesAttr),
    **dict.fromkeys(("string", "bytes", "custom_code", "session_init_function"), _STRING),
    **dict.fromkeys(
        ("value", "compressed_data"),
        ("a constant tensor", lambda attr: isinstance(attr, builtin.DenseIntOrFPElementsAttr | OpaqueAttr)),
    ),
}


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
            return next(name for name, value in members(self.enum).items() if value == self.field.default)
        return "" if self.field.kind == "string" else self.field.default

    def attribute(self, value: Any) -> Attribute:
        """A Python value, as the kind of attribute that this property holds."""
        if self.field is None or self.field.kind == "bytes" or isinstance(value, Attribute):
            return to_attribute(value)
        if self.holds == "symbol":
            return SymbolRefAttr(value) if isinstance(value, str) else to_attribute(map(SymbolRefAttr, value))
        if self.enum:
            return _ENUM_ATTRIBUTES.get(self.enum, StringAttr)(value)
        convert, is_long = {"?": bool, "f": float, "s": str}.get(self.field.type, int), self.field.type == "q"
        if self.field.kind != "vector":
            return to_attribute(convert(value), 64 if is_long else 32)
        return DenseArrayBase.from_list(builtin.i64, list(value)) if is_long else to_attribute(map(convert, value), 64)

    def constraint(self, name: str) -> Constraint:
        if self.holds != "value":
            return _CONSTRAINTS[self.holds]
        if self.enum in _ENUM_ATTRIBUTES:
            kind = _ENUM_ATTRIBUTES[self.enum]
            return f"a #{kind.name}", lambda attr: type(attr) is kind
        if self.enum:
            names = members(self.enum)
            return f"one of {', '.join(names)}", lambda attr: type(attr) is StringAttr and attr.data in names
        if self.field is None:
            return _CONSTRAINTS.get("qtype" if name in INTERMEDIATES else name, ("anything", lambda _: True))
        return _CONSTRAINTS.get(self.field.kind) or _CONSTRAINTS.get(self.field.type, _CONSTRAINTS["i"])


@cache
def schema_properties(op_name: str) -> dict[str, Property]:
    """The properties that an op has by way of its builtin operator."""
    builtin_name = builtin_names().get(op_name)
    table = options_table(builtin_name) if builtin_name and builtin_name not in _OWN_SYNTAX else None
    if table is None:
        return {}
    fields = (field for field in option_fields(table[1]) if field.name not in _IMPLIED)
    properties = dict(_property(field, op_name.startswith("tfl.")) for field in fields)
    if op_name in ("tfl.lstm", "tfl.unidirectional_sequence_lstm"):
        properties |= dict.fromkeys(INTERMEDIATES, Property(required=False))
    if op_name in ("tfl.reduce_all", "tfl.reduce_any"):
        properties["keep_dims"] = properties["keep_dims"]._replace(required=False)
    if op_name == "tfl.basic_lstm":
        del properties["asymmetric_quantize_inputs"]
    return properties


def _property(field: schema.Field, in_tfl: bool) -> tuple[str, Property]:
    name = field.name
    if "subgraph" in name or name == "called_computations":
        return name.partition("_subgraph")[0], Property(field.kind == "scalar", field, holds="symbol")
    if name.endswith("_dtype"):
        return name, Property(True, field, holds="type")
    return name, Property(in_tfl and name not in _OPTIONAL, field, ENUMS.get(name) if in_tfl else None)
