"""Operators, their options and their versions."""

import numpy as np
import pytest
from flatbuffers import flexbuffers
from model_files import (
    OPS,
    TYPES,
    builtins_of,
    export,
    load,
    model,
    named,
    one_op,
    operator,
    pack,
    plain,
    quantization,
    round_trip,
    start,
    stateful_model,
    step,
    subgraph,
    table,
    tensor,
    text_of,
    unpack,
)

from qopt.dialects import tfl
from qopt.dialects.errors import QoptError
from qopt.dialects.tfl import schema
from qopt.dialects.tfl.builtins import op_name, options_table

_TESTED_APART = {"CALL_ONCE", "IF", "WHILE", "CUSTOM", "STABLEHLO_COMPOSITE", "PLACEHOLDER_FOR_GREATER_OP_CODES"}
BUILTINS = [name for name in vars(OPS) if name.isupper() and name not in _TESTED_APART]
_FOLLOW_FROM_TYPES = {"inDataType", "outDataType", "outputType", "outType", "idxOutType", "newShape", "potScaleInt16"}


def unusual_options(kind):
    """Options that are all off their defaults. Subgraph 1 stands in wherever one is needed."""
    options = table(kind)
    for member, field in zip(list(vars(options)), schema.fields(kind).values(), strict=True):
        scalar = not field.default if field.type == "?" else 0.5 if field.type == "f" else 1 + (field.default == 1)
        values = {"scalar": scalar, "string": "text", "bytes": [1, 2, 255], "vector": [scalar, scalar]}
        if member not in {*_FOLLOW_FROM_TYPES, "kernelType", "quantizedBiasType"}:
            setattr(options, member, values[field.kind])
    return options


def test_every_options_table_has_an_operator():
    used = {found[1] for name in vars(OPS) if name.isupper() and (found := options_table(name))}
    assert {*schema.enum_values("BuiltinOptions"), *schema.enum_values("BuiltinOptions2")} - used == {"NONE"}


@pytest.mark.parametrize("builtin", BUILTINS)
def test_builtin_keeps_its_options(builtin):
    spec, found = tfl.op_class(op_name(builtin)).spec, options_table(builtin)
    options = unusual_options(found[1]) if found else None
    count = 24 if builtin in ("LSTM", "UNIDIRECTIONAL_SEQUENCE_LSTM") else len(spec.operands)
    inputs = [tensor(f"in{i}") for i in range(count)]
    outputs = [tensor(f"out{i}") for i in range(1 if spec.results is None else spec.results)]
    if "VAR" in builtin:
        (inputs or outputs)[0].type = TYPES.RESOURCE
    made = one_op(builtin, inputs, outputs, options)
    made.subgraphs += (subgraph([], [], []),)
    copy = round_trip(made)
    (op,) = copy.subgraphs[0].operators
    assert builtins_of(copy) == [builtin]
    assert (len(op.inputs), len(op.outputs)) == (len(inputs), len(outputs))
    before, after = plain(options) or {}, plain(op.builtinOptions or op.builtinOptions2) or {}
    assert {name: after.get(name) for name in before.keys() - _FOLLOW_FROM_TYPES} == {
        name: before[name] for name in before.keys() - _FOLLOW_FROM_TYPES
    }


def test_state_and_control_flow_run_the_same():
    original = pack(stateful_model())
    copy = export(text_of(original))
    for data in (original, copy):
        interpreter = start(data)
        assert step(interpreter, [3, -3], True) == [[5, 3]]
        assert step(interpreter, [3, -3], False) == [[11, 3]]
    assert builtins_of(unpack(copy)) == builtins_of(unpack(original))
    assert [graph.name for graph in unpack(copy).subgraphs] == [graph.name for graph in unpack(original).subgraphs]


def test_if_whose_branches_declare_other_shapes():
    made = stateful_model()
    made.subgraphs[4].tensors[0].shapeSignature = [-1]
    assert '"tf.If"' in text_of(made)
    assert step(start(export(text_of(made))), [3, -3], True) == [[5, 3]]


def test_options_that_follow_from_types():
    made = one_op("ARG_MAX", [tensor("x"), tensor("axis", (), "INT32", np.int32([0]))], [tensor("y", (), "INT64")])
    assert round_trip(made).subgraphs[0].operators[0].builtinOptions.outputType == TYPES.INT64


def test_reshape_with_its_shape_in_the_options():
    made = one_op("RESHAPE", [tensor("x", (4,))], [tensor("y", (2, 2))], table("ReshapeOptions", newShape=[2, -1]))
    assert step(start(export(made)), [1, 2, 3, 4]) == [[[1, 2], [3, 4]]]


def test_missing_bias_is_none_and_is_left_out_again():
    options = table("DepthwiseConv2DOptions", strideW=1, strideH=1, depthMultiplier=1)
    shape = (1, 1, 1, 2)
    made = one_op("DEPTHWISE_CONV_2D", [tensor("x", shape), tensor("w", shape)], [tensor("y", shape)], options)
    assert "tfl.no_value" in text_of(made)
    assert list(round_trip(made).subgraphs[0].operators[0].inputs) == [0, 1]


def test_basic_lstm():
    options = table("LSTMOptions", kernelType=1, fusedActivationFunction=4)
    made = one_op("LSTM", [tensor(f"in{i}") for i in range(5)], [tensor(f"out{i}") for i in range(4)], options)
    assert "tfl.basic_lstm" in text_of(made)
    assert plain(round_trip(made).subgraphs[0].operators[0].builtinOptions) == plain(options)


@pytest.mark.parametrize("count", [5, 12])
def test_fused_lstm_keeps_its_state_and_intermediates(count):
    states = [tensor(name, type="INT8", isVariable=True, quantization=quantization([0.5], [3])) for name in "hc"]
    inner = [tensor(f"i{i}", (0,), "INT16", quantization=quantization([2.0**-i], [0])) for i in range(count - 1)]
    inner.append(tensor("range", (0,), quantization=quantization(None, None, min=[-1], max=[2])))
    op = operator("LSTM", [0, *[-1] * 17, 1, 2], [3], table("LSTMOptions"), intermediates=list(range(4, 4 + count)))
    copy = round_trip(model(subgraph([tensor("x"), *states, tensor("y"), *inner], [0], [3], [op])))
    (op,), tensors = copy.subgraphs[0].operators, copy.subgraphs[0].tensors
    assert op.inputs[18] != op.inputs[19]
    assert [(tensors[i].isVariable, tensors[i].buffer) for i in op.inputs[18:20]] == [(True, 0)] * 2
    assert [plain(tensors[i].quantization) for i in op.intermediates] == [plain(each.quantization) for each in inner]


@pytest.mark.parametrize("options", [[0, 255, 34], None])
def test_custom_op_keeps_its_bytes_and_version(options):
    scratch = tensor("scratch", (8,), "UINT8")
    op = operator("CUSTOM", [0, -1, 1], [2], customOptions=options, mutatingVariableInputs=[False, False, True])
    op.code.customCode, op.code.version = "my op", 7
    copy = round_trip(model(subgraph([tensor("x"), scratch, tensor("y")], [0], [2], [op])))
    assert plain(copy.operatorCodes) == [plain(op.code)]
    assert plain(copy.subgraphs[0].operators[0]) == {k: v for k, v in plain(op).items() if k != "code"}
    assert named(copy, "scratch").buffer == 0


def composite(attributes):
    options = table("StableHLOCompositeOptions", name="a.b", decompositionSubgraphIndex=1, version=2)
    options.compositeAttributes = list(attributes)
    made = one_op("STABLEHLO_COMPOSITE", [tensor("x")], [tensor("y")], options)
    made.subgraphs += (subgraph([tensor("a")], [0], [0], name="inner"),)
    return made


@pytest.mark.parametrize(
    "attributes", [flexbuffers.Dumps({"k": 3}), flexbuffers.Dumps({"k": 0.1, "deep": {"a": [1]}}), b"\xff\x09", b""]
)
def test_composite_keeps_its_bytes(attributes):
    made = composite(attributes)
    after = round_trip(made).subgraphs[0].operators[0].builtinOptions2
    assert plain(after) == plain(made.subgraphs[0].operators[0].builtinOptions2)


def test_edited_composite_attributes_are_written():
    text = text_of(composite(flexbuffers.Dumps({"k": 3, "deep": [1]}))).replace("k = 3", "k = 4")
    written = unpack(export(text)).subgraphs[0].operators[0].builtinOptions2.compositeAttributes
    assert flexbuffers.Loads(bytes(written))["k"] == 4


def test_runnable_model_with_stale_shapes_is_read():
    made = one_op("TANH", [tensor("x", (3,))], [tensor("y", (1,))])
    assert "tfl.unverified" in text_of(made)
    assert step(start(export(text_of(made))), [0, 0, 0]) == [[0, 0, 0]]


def typed(name, kind, scales=1):
    shape = (2, 1, 1, 2)
    if kind.startswith("FLOAT"):
        return tensor(name, shape, kind)
    return tensor(name, shape, kind, quantization=quantization([0.5] * scales, [0] * scales))


@pytest.mark.parametrize(
    ("builtin", "types", "scales", "version"),
    [
        ("CONV_2D", "FLOAT32 FLOAT32 FLOAT32 FLOAT32", 1, 1),
        ("CONV_2D", "INT8 INT8 INT32 INT8", 2, 3),
        ("CONV_2D", "INT16 INT8 INT64 INT16", 2, 4),
        ("CONV_2D", "INT16 INT8 INT32 INT16", 2, 8),
        ("CONV_2D", "INT8 INT4 INT32 INT8", 2, 7),
        ("CONV_2D", "FLOAT32 INT8 FLOAT32 FLOAT32", 1, 2),
        ("CONV_2D", "FLOAT32 INT8 FLOAT32 FLOAT32", 2, 5),
        ("DEPTHWISE_CONV_2D", "INT16 INT8 INT64 INT16", 1, 5),
        ("DEPTHWISE_CONV_2D", "FLOAT32 INT8 FLOAT32 FLOAT32", 2, 6),
        ("FULLY_CONNECTED", "INT8 INT8 INT32 INT8", 1, 4),
        ("FULLY_CONNECTED", "INT16 INT8 INT64 INT16", 1, 7),
        ("FULLY_CONNECTED", "INT16 INT8 INT32 INT16", 1, 11),
        ("FULLY_CONNECTED", "INT8 INT4 INT32 INT8", 1, 10),
        ("FULLY_CONNECTED", "INT16 INT4 INT64 INT16", 1, 13),
        ("FULLY_CONNECTED", "FLOAT32 INT8 FLOAT32 FLOAT32", 2, 12),
        ("ADD", "INT8 INT8 INT8", 1, 2),
        ("ADD", "INT16 INT16 INT16", 1, 3),
        ("SUB", "INT16 INT16 INT16", 1, 5),
        ("MUL", "INT16 INT16 INT16", 1, 4),
        ("QUANTIZE", "FLOAT32 INT16", 1, 2),
        ("DEQUANTIZE", "INT4 FLOAT32", 1, 6),
        ("BROADCAST_TO", "FLOAT32 FLOAT32 FLOAT32", 1, 2),
        ("UNIDIRECTIONAL_SEQUENCE_LSTM", "INT16 INT8 INT8 INT16", 1, 5),
    ],
)
def test_operator_version(builtin, types, scales, version):
    tensors = [typed(f"t{i}", kind, scales if i == 1 else 1) for i, kind in enumerate(types.split())]
    assert unpack(export(one_op(builtin, tensors[:-1], tensors[-1:]))).operatorCodes[0].version == version


def test_version_is_the_highest_that_a_user_needs():
    tensors = [typed("a", "INT16"), typed("b", "INT16"), typed("c", "FLOAT32"), typed("d", "FLOAT32")]
    made = model(subgraph(tensors, [0, 2], [1, 3], [operator("TANH", [0], [1]), operator("TANH", [2], [3])]))
    assert [code.version for code in unpack(export(made)).operatorCodes] == [3]


@pytest.mark.parametrize("power_of_two", [False, True])
def test_int16_add_keeps_its_kernel(power_of_two):
    options = table("AddOptions", potScaleInt16=power_of_two)
    made = one_op("ADD", [typed("a", "INT16"), typed("b", "INT16")], [typed("c", "INT16")], options)
    assert round_trip(made).subgraphs[0].operators[0].builtinOptions.potScaleInt16 == power_of_two


def test_unknown_operator():
    made = one_op("ABS", [tensor("x")], [tensor("y")])
    made.operatorCodes[0].builtinCode = 9999
    with pytest.raises(QoptError, match="unknown operator 9999"):
        load(made)
