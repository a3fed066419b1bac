"""The version that an operator needs: the highest at which one of the features that it uses was added."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

from qopt.dialects.tfl import schema
from qopt.formats.flatbuffer.layout import Table

# A rule is features joined by `+`, and the version that brought them. A feature is a name in _FEATURES, an option
# that is set, `rank>N`, or a type: of the data operand, of operand N (`INT4@1`), or of the first result (`INT4@out`).
_RULES = {
    "ABS": "INT8=2 UINT8=2 INT16=3 INT16+plain=4 INT32=5",
    "ADD": "INT8=2 INT16+rescales=3 INT64=4 INT16+plain=5 FLOAT16=6",
    "ARG_MAX ARG_MIN": "INT8=2 BOOL=3",
    "AVERAGE_POOL_2D MAX_POOL_2D LOGISTIC TANH RELU6 RSQRT MEAN REDUCE_MAX REDUCE_MIN MIRROR_PAD": "INT8=2 INT16=3",
    "BATCH_MATMUL": "INT8=2 INT16=3 hybrid+asymmetric_quantize_inputs=4 INT4@1=5 UINT4@1=5 INT2@1=5 blockwise=5",
    "BATCH_TO_SPACE_ND SPACE_TO_BATCH_ND": "INT8=2 not_4d=3 INT16=4",
    "BROADCAST_TO": "always=2 INT8=3 INT16=3 FLOAT8=4 FLOAT16=5",
    "CAST": "UINT32=2 UINT32@out=2 INT8=3 INT8@out=3 UINT16=4 UINT16@out=4 FLOAT16=5 FLOAT16@out=5 FLOAT64=5 "
    "FLOAT64@out=5 INT4=6 BFLOAT16=7 BFLOAT16@out=7 INT2=8 INT2@out=8 UINT4=8 UINT4@out=8 FLOAT8=9 FLOAT8@out=9 "
    "unpacks=10",
    "CONCATENATION": "INT8=2 INT16=3 UINT32=4 INT4=5 FLOAT16=6 FLOAT8=7",
    "CONV_2D": "hybrid=2 INT8=3 INT16=4 hybrid+per_channel=5 grouped=6 INT4@1=7 INT16+quantized_bias_type=8",
    "COS SIN": "FLOAT16=2",
    "DEPTHWISE_CONV_2D": "dilated=2 INT8=3 hybrid=4 INT16=5 hybrid+per_channel=6 INT4@1=7",
    "DEPTH_TO_SPACE SPACE_TO_DEPTH L2_NORMALIZATION LESS_EQUAL LOG_SOFTMAX SQUARED_DIFFERENCE SUM": "INT8=2",
    "DEQUANTIZE": "INT8=2 INT16=3 FLOAT16=3 INT8+per_channel=5 INT4=6 INT2=7 UINT4=8 FLOAT8=9 blockwise=10",
    "DIV": "broadcasts_5d=2",
    "DYNAMIC_UPDATE_SLICE": "INT64@2=2 FLOAT16=3 INT16=4 INT4=5 BFLOAT16=6",
    "EMBEDDING_LOOKUP": "INT4=4 per_channel=4 INT2=5",
    "EQUAL": "INT8=2 STRING=3 INT16=5",
    "EXP LOG SQRT REDUCE_PROD FLOOR_MOD": "INT8=2 INT16=2",
    "FAKE_QUANT": "narrow_range=2",
    "FILL": "BOOL=2 STRING=2 INT8=3 INT16=3 FLOAT16=4 FLOAT8=5",
    "FLOOR_DIV": "FLOAT32=2 INT8=3 INT16=3",
    "FULLY_CONNECTED": "weights_format=2 hybrid=3 INT8=4 keep_num_dims=5 INT16=7 sparse=8 "
    "hybrid+asymmetric_quantize_inputs=9 INT4@1=10 INT16+quantized_bias_type=11 hybrid+per_channel=12 "
    "INT16+INT4@1=13 INT2@1=14 quant_spec=15 block_shape=16",
    "GATHER": "INT8=2 BOOL=3 INT16=4 batch_dims=5 INT16@1=6 INT4=7 FLOAT8=8",
    "GATHER_ND": "STRING=2 INT16=3 INT16@1=4 BOOL=5 FLOAT8=6",
    "GELU": "INT8=2 UINT8=2 FLOAT16=3",
    "GREATER": "INT8=2 FLOAT16=3",
    "GREATER_EQUAL LESS": "INT8=2 INT16=3",
    "LEAKY_RELU": "INT16=2",
    "LSTM": "kernel_type=2 FLOAT32+INT8@2=3 FLOAT32+INT8@2+asymmetric_quantize_inputs=4 INT16+INT8@2=5",
    "MAXIMUM MINIMUM": "INT8=2 broadcasts_5d=3 INT16=4",
    "MUL": "INT8=2 scales_up=3 INT16=4 INT64=5 COMPLEX64=6 INT16+plain=7 UINT32=7 FLOAT16=8",
    "NOT_EQUAL": "INT8=2 STRING=3 INT16=4",
    "PACK": "INT8=2 INT16=3 UINT32=4 FLOAT8=5",
    "PAD PADV2": "INT8=2 INT16=3 rank>4=4 BOOL=5 FLOAT8=6",
    "QUANTIZE": "INT16@out=2 per_channel_result=3 INT4=4 INT4@out=4 UINT4=5 UINT4@out=5",
    "RANGE": "INT64=2",
    "RELU": "INT8=2 UINT8=2 INT16=3",
    "RESIZE_BILINEAR": "INT8=2 half_pixel_centers=3 INT16=4",
    "RESIZE_NEAREST_NEIGHBOR": "INT8=2 half_pixel_centers=3 align_corners=3 INT16=4",
    "REVERSE_V2": "BOOL=2 INT8=3 FLOAT8=4",
    "RNN UNIDIRECTIONAL_SEQUENCE_RNN BIDIRECTIONAL_SEQUENCE_RNN": "hybrid=2 hybrid+asymmetric_quantize_inputs=3",
    "BIDIRECTIONAL_SEQUENCE_LSTM": "FLOAT32+INT8@2=2 FLOAT32+INT8@2+asymmetric_quantize_inputs=3",
    "SELECT": "INT8=2 rank>4=3 UINT32=4",
    "SELECT_V2": "UINT32=2",
    "SIGN": "INT32=2",
    "SLICE": "INT8=2 STRING=3 INT16=4 rank>4=5 UINT32=6 INT4=7 FLOAT16=8",
    "SOFTMAX": "INT8=2 INT16=3 FLOAT16=4",
    "SPARSE_TO_DENSE": "INT64@2=2 INT8@2=3 UINT8@2=3",
    "SPLIT": "INT8=2 INT32=3 INT16=4 FLOAT8=5",
    "SPLIT_V": "INT8=2 FLOAT8=3",
    "SQUEEZE": "STRING=2",
    "STRIDED_SLICE": "INT8=2 BOOL=3 rank>4=4 STRING=5 ellipsis_mask=6 new_axis_mask=6 UINT32=7 offset=8",
    "SUB": "INT8=2 broadcasts_5d=3 INT64=4 INT16+rescales=5",
    "SVDF": "hybrid=2 INT8=3 hybrid+asymmetric_quantize_inputs=4",
    "TILE": "STRING=2 INT8=3",
    "TOPK_V2": "INT8=2 INT16=3 INT16@1=3",
    "TRANSPOSE": "INT8=2 BOOL=3 rank>4=4 INT16=5 rank>5=6 INT4=7 rank>6=8 BFLOAT16=8 FLOAT16=9",
    "TRANSPOSE_CONV": "INT8@1=2 four_inputs=3 fused_activation_function=4 INT16@2+quantized_bias_type=5",
    "UNIDIRECTIONAL_SEQUENCE_LSTM": "FLOAT32+INT8@2=2 FLOAT32+INT8@2+asymmetric_quantize_inputs=3 "
    "diagonal_recurrent_tensors=4 INT16+INT8@2=5",
    "UNPACK": "INT8=2 UINT8=2 BOOL=3 INT16=4 FLOAT16=5 BFLOAT16=5 FLOAT8=6",
    "WHERE": "not_bool=2",
}
_DATA_IS_SECOND = ("SPLIT", "FILL", "EMBEDDING_LOOKUP")
_MISSING: Table = {"type": None, "shape": ()}


class _Use(NamedTuple):
    """One operator. `weights` is its second input if it has one, else its first."""

    data: Table
    weights: Table
    result: Table
    inputs: Sequence[Table | None]
    options: Table


def _is(tensor: Table | None, *types: str) -> bool:
    return schema.enum_names("TensorType").get((tensor or _MISSING)["type"]) in types


def _scales(tensor: Table) -> Sequence[float]:
    return tensor.get("quantization", _MISSING).get("scale", ())


def _details(tensor: Table) -> Table:
    return tensor.get("quantization", _MISSING).get("details", {})


def _scales_up(use: _Use) -> bool:
    lhs, rhs, result = _scales(use.data), _scales(use.weights), _scales(use.result)
    return bool(lhs and rhs and result) and lhs[0] * rhs[0] >= result[0]


_PACKED = ("INT2", "INT4", "UINT4")
_FEATURES: dict[str, Callable[[_Use], object]] = {
    "always": lambda use: True,
    "plain": lambda use: not _scales(use.data),
    "hybrid": lambda use: _is(use.data, "FLOAT32") and _is(use.weights, "INT8", "INT4"),
    "per_channel": lambda use: len(_scales(use.weights)) > 1,
    "per_channel_result": lambda use: len(_scales(use.result)) > 1,
    "blockwise": lambda use: _details(use.weights),
    "block_shape": lambda use: _details(use.weights).get("block_shape"),
    "sparse": lambda use: "sparsity" in use.weights,
    "rescales": lambda use: not use.options.get("pot_scale_int16"),
    "scales_up": _scales_up,
    "dilated": lambda use: (use.options["dilation_w_factor"], use.options["dilation_h_factor"]) != (1, 1),
    "grouped": lambda use: use.data["shape"][3:] > use.weights["shape"][3:],
    "broadcasts_5d": lambda use: use.data["shape"] != use.weights["shape"] and len(use.result["shape"]) > 4,
    "not_4d": lambda use: len(use.data["shape"]) != 4,
    "not_bool": lambda use: not _is(use.data, "BOOL"),
    "four_inputs": lambda use: len(use.inputs) == 4,
    "unpacks": lambda use: _is(use.data, *_PACKED) and not _is(use.result, "FLOAT32", *_PACKED),
}


def _feature(text: str) -> Callable[[_Use], object]:
    if text in _FEATURES:
        return _FEATURES[text]
    if text.startswith("rank>"):
        rank = int(text.removeprefix("rank>"))
        return lambda use: len(use.data["shape"]) > rank
    if text.islower() and "@" not in text:
        return lambda use: use.options.get(text)
    name, _, place = text.partition("@")
    codes = {code for member, code in schema.enum_values("TensorType").items() if member.partition("_")[0] == name}
    if place.isdigit():
        index = int(place)
        return lambda use: index < len(use.inputs) and (use.inputs[index] or _MISSING)["type"] in codes
    return (lambda use: use.result["type"] in codes) if place else (lambda use: use.data["type"] in codes)


@cache
def _rules(builtin: str) -> list[tuple[int, list[Callable[[_Use], object]]]]:
    """Highest version first."""
    text = next((text for builtins, text in _RULES.items() if builtin in builtins.split()), "")
    rules = (rule.partition("=") for rule in reversed(text.split()))
    return [(int(version), list(map(_feature, features.split("+")))) for features, _, version in rules]


def operator_version(builtin: str, inputs: Sequence[Table | None], outputs: Sequence[Table], options: Table) -> int:
    if not (rules := _rules(builtin)) or not inputs or not outputs:
        return 1
    first, second = inputs[0] or _MISSING, inputs[min(1, len(inputs) - 1)] or _MISSING
    use = _Use(second if builtin in _DATA_IS_SECOND else first, second, outputs[0], inputs, options)
    for version, features in rules:
        if features[0](use) and all(feature(use) for feature in features[1:]):
            return version
    return 1
