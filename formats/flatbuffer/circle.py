"""Where Samsung ONE's `.circle` differs from `.tflite`. The rest of their schemas is the same."""

from functools import cache

from qopt.dialects.errors import QoptError
from qopt.dialects.tfl import schema
from qopt.formats.flatbuffer import CIRCLE_IDENTIFIER
from qopt.formats.flatbuffer.layout import Layout, Table

OWN_OPERATORS = {
    -2: "INSTANCE_NORM", -3: "BCQ_FULLY_CONNECTED", -4: "BCQ_GATHER", -5: "GRU", -6: "RMS_NORM", -7: "ROPE",
    -8: "RUN_MODEL", -9: "ATTENTION",
}  # fmt: skip
OWN_TYPES = {-2: "GGML_Q4_0", -3: "GGML_Q4_1", -4: "GGML_Q8_0", -5: "GGML_Q8_1", -6: "MXFP4", -7: "MXINT8"}
_UINT4 = -1
_MX, _BLOCKWISE = 2, 3
_SHUFFLED_FLOAT_WEIGHTS = 127
_MISSING_TYPES = ("INT2", "FLOAT8_E4M3FN", "FLOAT8_E5M2")


@cache
def _fields(table: str) -> dict[str, schema.Field]:
    fields = dict(schema.fields(table))
    if table == "Tensor":
        fields["compression_type"] = schema.Field(
            "compression_type", fields.pop("external_buffer").slot, "scalar", "b", 0
        )
    if table == "SubGraph":  # A field that ONE has since dropped took the slot before.
        fields["debug_metadata_index"] = fields["debug_metadata_index"]._replace(slot=6)
    return fields


def _union_members(union: str) -> dict[int, str]:
    if union == "QuantizationDetails":
        return {1: "CustomQuantization", _BLOCKWISE: "BlockwiseQuantization"}
    return schema.enum_names(union)


CIRCLE = Layout(CIRCLE_IDENTIFIER, _fields, _union_members)


def _only_circle(subject: str) -> QoptError:
    return QoptError(f"{subject}, which only ONE's .circle has; qopt reads what .circle shares with .tflite")


def _only_tflite(subject: str) -> QoptError:
    return QoptError(f"{subject}, which .circle cannot hold; write a .tflite instead")


def from_circle(model: Table) -> None:
    """Renumbers a decoded `.circle` as a `.tflite`."""
    for code in model["operator_codes"]:
        if (own := min(code["builtin_code"], code["deprecated_builtin_code"])) < 0:
            raise _only_circle(f"the model uses the operator {OWN_OPERATORS.get(own, own)}")
    for subgraph in model["subgraphs"]:
        for tensor in subgraph["tensors"]:
            _tensor_from_circle(tensor)
        for operator in subgraph["operators"]:
            if (operator["builtin_options"] or {}).get("weights_format") == _SHUFFLED_FLOAT_WEIGHTS:
                raise _only_circle("the model uses the weights format SHUFFLED16x1FLOAT32")


def _tensor_from_circle(tensor: Table) -> None:
    subject, quantization = f"tensor '{tensor['name']}'", tensor["quantization"]
    if tensor["type"] == _UINT4:
        tensor["type"] = schema.enum_values("TensorType")["UINT4"]
    if tensor["type"] < 0:
        raise _only_circle(f"{subject} has the type {OWN_TYPES.get(tensor['type'], tensor['type'])}")
    if tensor.pop("compression_type"):
        raise _only_circle(f"{subject} has a compression type")
    if quantization and quantization["details_type"] == _MX:
        raise _only_circle(f"{subject} has MXQuantization")
    if quantization and quantization["details_type"] == _BLOCKWISE:
        quantization["details_type"] = schema.enum_values("QuantizationDetails")["BlockwiseQuantization"]


def to_circle(model: Table) -> None:
    """Renumbers a `.tflite` that is about to be encoded as a `.circle`."""
    for subgraph in model["subgraphs"]:
        for tensor in subgraph["tensors"]:
            _tensor_to_circle(tensor)
        if any(operator.get("builtin_options", {}).get("quant_spec") for operator in subgraph["operators"]):
            raise _only_tflite("a FULLY_CONNECTED has a quant_spec")


def _tensor_to_circle(tensor: Table) -> None:
    subject, quantization = f"tensor '{tensor['name']}'", tensor.get("quantization")
    type_name = schema.enum_names("TensorType")[tensor["type"]]
    if type_name in _MISSING_TYPES:
        raise _only_tflite(f"{subject} has the type {type_name}")
    if type_name == "UINT4":
        tensor["type"] = _UINT4
    if quantization and quantization.get("details"):
        details = schema.enum_names("QuantizationDetails")[quantization["details_type"]]
        if details != "BlockwiseQuantization" or quantization["details"].get("block_shape"):
            raise _only_tflite(f"{subject} has blocks along several axes")
        quantization["details_type"] = _BLOCKWISE
