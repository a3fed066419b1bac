"""Types, shapes, quantization and data of tensors."""

import struct

import numpy as np
import pytest
from model_files import (
    TYPES,
    data_of,
    export,
    load,
    model,
    named,
    one_op,
    operator,
    plain,
    quantization,
    round_trip,
    start,
    step,
    subgraph,
    table,
    tensor,
    text_of,
    unpack,
)

from qopt.dialects.errors import QoptError

BITS = {"BOOL": 8, "BFLOAT16": 16, "FLOAT8_E4M3FN": 8, "FLOAT8_E5M2": 8}
NUMBERS = [name for name in vars(TYPES) if name.isupper() and name not in ("STRING", "RESOURCE", "VARIANT")]


def returning(*tensors):
    return model(subgraph(list(tensors), [0] if tensors[0].data is None else [], [0]))


@pytest.mark.parametrize("kind", NUMBERS)
def test_constant_of_each_type(kind):
    bits = BITS.get(kind) or int(kind.lstrip("UINTFLOACMPEX"))
    data = bytes([1, 0, 1, 1] if kind == "BOOL" else np.random.default_rng(0).integers(0, 120, bits // 2, np.uint8))
    copy = round_trip(returning(tensor("c", (2, 2), kind, data)))
    assert (named(copy, "c").type, data_of(copy, named(copy, "c"))) == (getattr(TYPES, kind), data)


@pytest.mark.parametrize(
    ("kind", "data", "values"),
    [("INT4", b"\x7f\x08", "[-1, 7, -8]"), ("UINT4", b"\x7f\x08", "[15, 7, 8]"), ("INT2", b"\x27", "[-1, 1, -2]")],
)
def test_packed_integers_are_low_bits_first(kind, data, values):
    made = returning(tensor("c", (3,), kind, data))
    assert f"dense<{values}>" in text_of(made)
    copy = round_trip(made)
    assert data_of(copy, named(copy, "c")) == data


@pytest.mark.parametrize(("shape", "strings"), [((2, 2), [b"a", b"", b'"\xff>', b"\\"]), ((), [b"only"])])
def test_strings(shape, strings):
    offsets = np.cumsum([4 * len(strings) + 8, *map(len, strings)])
    data = struct.pack(f"<{len(strings) + 2}i", len(strings), *offsets) + b"".join(strings)
    copy = round_trip(returning(tensor("c", shape, "STRING", data)))
    assert data_of(copy, named(copy, "c")) == data


@pytest.mark.parametrize(
    ("kind", "params", "text"),
    [
        ("UINT8", quantization([0.5], [128]), "u8:f32, 5.000000e-01:128>"),
        ("INT8", quantization([0.5, 0.25], [0, 1], quantizedDimension=1), "i8:f32:1, {5.000000e-01,2.500000e-01:1}"),
        ("INT4", quantization([0.5], [-8]), "i4:f32"),
        ("INT16", quantization([0.5], [0]), "i16:f32"),
        ("INT32", quantization([0.5], [0]), "i32:f32"),
        ("INT64", quantization([0.5], [0]), "i64:f32"),
        ("INT32", quantization([0.0], [0]), "tensor<3x2xi32>"),
        ("FLOAT32", quantization(None, None, min=[-1], max=[2]), "layerStats = dense<[-1.000000e+00, 2.000000e+00]>"),
        ("FLOAT32", quantization(None, None, min=[-1, 0], max=[1, 2], quantizedDimension=1), "axisStats"),
    ],
)
def test_quantization(kind, params, text):
    made = returning(tensor("x", (3, 2), kind, quantization=params))
    assert text in text_of(made)
    assert plain(named(round_trip(made), "x").quantization) == plain(params)


def test_only_weights_get_a_narrow_range():
    def weights(name, values):
        return tensor(name, (1, 2), "INT8", np.int8(values), quantization=quantization([0.5], [0]))

    for values, narrow in (([-127, 1], 1), ([-128, 1], 0)):
        made = one_op("FULLY_CONNECTED", [weights("x", [1, 2]), weights("w", values)], [tensor("y", (1, 1))])
        assert ["<-127:127>" in line for line in text_of(made).splitlines() if "qconst" in line] == [False, narrow]


@pytest.mark.parametrize(
    ("params", "message"),
    [
        (quantization([0.5], [128]), "zero point 128 is outside"),
        (quantization([0.5], [-300]), "zero point -300 is outside"),
        (quantization([0.5, 0.5], [0]), "2 scales but 1 zero points"),
        (quantization([0.5] * 4, [0] * 4), "expected 3 scales"),
        (quantization([0.5] * 2, [0] * 2, quantizedDimension=2), "axis 2"),
        (quantization([-1.0], [0]), "must be positive"),
        (quantization([np.nan], [0]), "must be positive"),
        (quantization(None, None, detailsType=1, details=table("CustomQuantization", custom=[1])), "custom quantiz"),
    ],
)
def test_bad_quantization_names_the_tensor(params, message):
    with pytest.raises(QoptError, match=f"tensor 'culprit' .*{message}"):
        load(returning(tensor("culprit", (3, 2), "INT8", quantization=params)))


def test_bias_with_the_axis_of_its_weights():
    params = quantization([0.5, 0.25], [0, 0], quantizedDimension=3)
    copy = round_trip(returning(tensor("bias", (2,), "INT32", bytes(8), quantization=params)))
    assert named(copy, "bias").quantization.quantizedDimension == 0


def test_blockwise_weights_keep_their_scales():
    details = table("BlockwiseQuantization", scales=3, zeroPoints=-1, blockSize=32)
    weights = tensor("w", (2, 32), "INT4", bytes(range(32)), quantization=quantization(None, None, detailsType=2))
    weights.quantization.details = details
    scales = tensor("scales", (2, 1), "FLOAT16", np.float16([0.5, 2]))
    op = operator("FULLY_CONNECTED", [0, 1, -1], [2], table("FullyConnectedOptions"))
    made = model(subgraph([tensor("x", (1, 32)), weights, tensor("y", (1, 2)), scales], [0], [2], [op]))
    copy = round_trip(made)
    after = named(copy, "w").quantization.details
    assert (after.blockSize, after.zeroPoints, copy.subgraphs[0].tensors[after.scales].name) == (32, -1, b"scales")
    assert data_of(copy, named(copy, "scales")) == bytes(scales.data)
    assert data_of(copy, named(copy, "w")) == bytes(range(32))


@pytest.mark.parametrize(("columns", "kind"), [(3, "Uint8Vector"), (300, "Uint16Vector"), (70000, "Int32Vector")])
def test_sparse_constant(columns, kind):
    tag = ("Int32Vector", "Uint16Vector", "Uint8Vector").index(kind) + 1
    stored = table("DimensionMetadata", format=1, arraySegmentsType=tag, arrayIndicesType=tag)
    stored.arraySegments, stored.arrayIndices = table(kind, values=[0, 1, 2]), table(kind, values=[0, columns - 1])
    rows = table("DimensionMetadata", denseSize=2)
    sparsity = table("SparsityParameters", traversalOrder=[0, 1], dimMetadata=[rows, stored])
    made = one_op("DENSIFY", [tensor("c", (2, columns), data=np.float32([5, 7]), sparsity=sparsity)], [tensor("y")])
    ((first, second),) = step(start(export(text_of(made))))
    assert (first[0], second[-1], sum(first + second)) == (5, 7, 12)


@pytest.mark.parametrize(
    ("shape", "signature", "has_rank", "text"),
    [
        ([1, 2], [-1, 2], True, "tensor<?x2xf32>"),
        ([4, 2], [-1, 2], True, "tensor<?x2xf32>"),
        ([], None, True, "tensor<f32>"),
        ([], None, False, "tensor<*xf32>"),
    ],
)
def test_shapes(shape, signature, has_rank, text):
    tensors = [tensor(name, shape, shapeSignature=signature) for name in "xy"]
    for each in tensors:
        each.hasRank = has_rank
    made = one_op("ABS", tensors[:1], tensors[1:])
    assert text in text_of(made)
    assert plain(round_trip(made).subgraphs[0].tensors) == [
        {k: v for k, v in plain(t).items() if k != "data"} for t in tensors
    ]


def test_concrete_shape_that_no_longer_fits_is_dropped():
    text = text_of(returning(tensor("x", (4, 2), shapeSignature=[-1, 2])))
    assert list(named(unpack(export(text.replace("?x2x", "?x3x"))), "x").shape) == [1, 3]


def test_variant_keeps_its_subtypes():
    subtypes = [table("VariantSubType", shape=[3], type=TYPES.INT32, hasRank=True)]
    copy = round_trip(returning(tensor("list", (), "VARIANT", variantTensors=subtypes)))
    assert plain(named(copy, "list").variantTensors) == plain(subtypes)


@pytest.mark.parametrize("names", [["a,b", " c", 'é\n"', "d"], ["same"] * 4, [None] * 4])
def test_names_are_kept_as_they_are(names):
    ops = [operator("ABS", [index], [index + 1]) for index in range(3)]
    copy = round_trip(model(subgraph(list(map(tensor, names)), [0], [3], ops)))
    assert [plain(each.name) for each in copy.subgraphs[0].tensors] == names


@pytest.mark.parametrize("size", [2, 5000])
def test_equal_data_is_stored_once_and_other_data_is_not(size):
    same, other = np.zeros(size, np.float32), np.zeros(size, np.float32)
    other[size // 2] = 1
    constants = [
        tensor(name, (size,), data=data) for name, data in zip("abcd", (same, other, same, other), strict=True)
    ]
    copy = unpack(export(one_op("ADD_N", constants, [tensor("y", (size,))])))
    assert [named(copy, name).buffer for name in "abcd"] == [1, 2, 1, 2]
    assert data_of(copy, named(copy, "d")) == bytes(other)


def test_data_in_another_file_is_refused():
    with pytest.raises(QoptError, match="tensor 'w' keeps its data in another file"):
        load(returning(tensor("w", externalBuffer=1)))
