"""Signatures, metadata, associated files, outside buffers and .circle."""

import io
import struct
import zipfile

import numpy as np
import pytest
from model_files import (
    TYPES,
    data_of,
    export,
    load,
    metadata_of,
    model,
    named,
    one_op,
    operator,
    pack,
    plain,
    quantization,
    round_trip,
    schema,
    signature,
    start,
    stateful_model,
    step,
    subgraph,
    table,
    tensor,
    text_of,
    unpack,
)

from qopt.dialects.errors import QoptError
from qopt.formats.flatbuffer import circle, container, is_model, read_model, write_model


def weighted(size=5000, **fields):
    weights = tensor("w", (size,), data=np.arange(size, dtype=np.float32))
    tensors = [tensor("y", (size,)), weights, tensor("unused"), tensor("sum", (size,)), tensor("x", (size,))]
    ops = [operator("ADD", [4, 1], [3], table("AddOptions")), operator("ABS", [3], [0])]
    return model(subgraph(tensors, [4], [0], ops), **fields)


def test_identifiers():
    assert [is_model(b"\0\0\0\0" + tag) for tag in (b"TFL3", b"CIR0", b"func", b"")] == [True, True, False, False]


def test_export_is_aligned_and_repeatable():
    data = export(stateful_model())
    assert export(data) == data == export(text_of(data))
    root = schema.Model.GetRootAs(data)
    arrays = [root.Buffers(i).DataAsNumpy() for i in range(1, root.BuffersLength())]
    base = np.frombuffer(data, np.uint8).ctypes.data
    assert {(array.ctypes.data - base) % 16 for array in arrays} == {0}
    assert root.Buffers(0).DataIsNone()


def test_weights_are_not_copied():
    data = pack(weighted())
    assert [len(chunk) for chunk in write_model(read_model(data)) if getattr(chunk, "obj", None) is data] == [20000]


def test_signatures_follow_their_tensors():
    first = subgraph([tensor("y"), tensor("x")], [1], [0, 0], [operator("NEG", [1], [0])], "negate")
    second = subgraph([tensor("b"), tensor("a")], [1], [0], [operator("ABS", [1], [0])], "rectify")
    signatures = [
        signature("neg", 0, {"in": 1}, {"out": 0, "twin": 0}),
        signature("abs", 1, {"p": 1}, {"q": 0}),
        signature("magnitude", 1, {"r": 1}, {"q": 0}),
    ]
    interpreter = start(export(text_of(model(first, second, signatureDefs=signatures))))
    value = np.float32([1, -2])
    calls = {"neg": "in", "abs": "p", "magnitude": "r"}
    results = {key: interpreter.get_signature_runner(key)(**{name: value}) for key, name in calls.items()}
    assert {key: {name: array.tolist() for name, array in result.items()} for key, result in results.items()} == {
        "neg": {"out": [-1, 2], "twin": [-1, 2]},
        "abs": {"q": [1, 2]},
        "magnitude": {"q": [1, 2]},
    }


def test_signature_of_an_inner_tensor_is_refused():
    with pytest.raises(QoptError, match="signature 's' gives the name 'mid' to tensor 3"):
        load(weighted(signatureDefs=[signature("s", 0, {"x": 4}, {"mid": 3})]))


def test_description_and_metadata():
    entries = {"binary": bytes(range(256)), "a name": b"text", "empty": b""}
    copy = round_trip(weighted(2, description="café", metadata=entries))
    assert (copy.description.decode(), metadata_of(copy)) == ("café", entries | {"empty": None})


def planned():
    plan = struct.pack("<8i", 1, 0, 5, 100, -1, 999, 200, 300)
    stale = {
        "OfflineMemoryAllocation": plan,
        "model_control_dependencies": b"\1\1\1\0\1",
        "min_runtime_version": b"1.5",
    }
    return weighted(2, metadata=stale | {"note": b"kept"})


def test_memory_plan_follows_its_tensors():
    copy = round_trip(planned())
    assert len(metadata_of(copy)) == 4
    _, _, count, *offsets = np.frombuffer(metadata_of(copy)["OfflineMemoryAllocation"], np.int32)
    names = [each.name for each in copy.subgraphs[0].tensors]
    assert (count, dict(zip(names, offsets, strict=True))) == (4, {b"x": 300, b"w": -1, b"sum": 200, b"y": 100})


@pytest.mark.parametrize(
    ("old", "new", "left"),
    [("tfl.abs", "tfl.neg", {"note"}), ("tensor<2x", "tensor<1x2x", {"note", "min_runtime_version"})],
)
def test_an_edit_drops_what_it_makes_stale(old, new, left):
    text = text_of(planned()).replace(old, new).replace("dense<[0.000000e+00, 1.000000e+00]>", "dense<1.0>")
    assert set(metadata_of(unpack(export(text)))) == left


def test_compressed_model_is_refused():
    with pytest.raises(QoptError, match="compressed for TFLite Micro"):
        load(weighted(2, metadata={"COMPRESSION_METADATA": b"x"}))


def with_zip(data, files):
    stream = io.BytesIO(data)
    with zipfile.ZipFile(stream, "a", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return stream.getvalue()


def test_associated_files():
    files = {"labels.txt": b"yes\nno\n", "dir/\u00e9.bin": bytes(range(256))}
    data = export(text_of(with_zip(pack(weighted(2)), files)))
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        assert {name: archive.read(name) for name in archive.namelist()} == files
    directory = int.from_bytes(data[-6:-2], "little")
    assert data[directory : directory + 4] == b"PK\1\2"
    assert step(start(data), [1, -5]) == [[1, 4]]


def test_bad_zips(monkeypatch):
    data = with_zip(pack(weighted(2)), {"a": bytes(1000)})
    with pytest.raises(QoptError, match="zip of associated files cannot be read"):
        load(data.replace(b"PK\3\4", b"????"))
    monkeypatch.setattr(container, "MAX_ASSOCIATED_BYTES", 999)
    with pytest.raises(QoptError, match="associated files exceed"):
        load(data)


def test_buffers_outside_the_flatbuffer(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(container, "MAX_INLINE_BYTES", 4)
        data = export(weighted(2))
    copy = unpack(data)
    buffer = copy.buffers[named(copy, "w").buffer]
    assert (buffer.data, buffer.offset % 16, buffer.size) == (None, 0, 8)
    assert step(start(data), [1, -5]) == [[1, 4]]
    assert export(text_of(data)) == data
    edited = unpack(export(text_of(data).replace("tfl.abs", "tfl.neg")))
    assert (data_of(edited, named(edited, "w")), metadata_of(edited)) == (bytes(np.float32([0, 1])), {})
    with pytest.raises(QoptError, match="has data up to byte"):
        load(data[: buffer.offset + 4])


@pytest.fixture(scope="module")
def one():
    return pytest.importorskip("circle_schema.v0_10.circle.Model")


def one_enum(name):
    members = vars(getattr(pytest.importorskip(f"circle_schema.v0_10.circle.{name}"), name))
    return {member: value for member, value in members.items() if member[0] != "_"}


def test_circle_is_what_its_own_schema_reads(one):
    original = export(stateful_model())
    data = export(original, circle=True)
    assert one.Model.ModelBufferHasIdentifier(data, 0)
    as_circle, as_tflite = one.ModelT.InitFromPackedBuf(data, 0), unpack(original)
    for first, second in zip(as_circle.subgraphs, as_tflite.subgraphs, strict=True):
        assert plain(first.operators) == plain(second.operators)
    assert export(data) == original


def test_circle_numbers_uint4_and_blockwise_apart(one):
    params = quantization(None, None, detailsType=2, details=table("BlockwiseQuantization", scales=1, zeroPoints=-1))
    tensors = [tensor("w", (2,), "UINT4", b"\x21", quantization=params), tensor("s", (1,), "FLOAT16", bytes(2))]
    made = model(subgraph(tensors, [], [0]))
    made.subgraphs[0].debugMetadataIndex = 4
    data = export(made, circle=True)
    (graph,) = one.ModelT.InitFromPackedBuf(data, 0).subgraphs
    assert (graph.tensors[0].type, graph.debugMetadataIndex) == (one_enum("TensorType")["UINT4"], 4)
    assert type(graph.tensors[0].quantization.details).__name__ == "BlockwiseQuantizationT"
    assert export(data) == export(made)


def test_names_of_what_only_circle_has():
    assert {code: name for name, code in one_enum("BuiltinOperator").items() if code < 0} == circle.OWN_OPERATORS
    assert {code: name for name, code in one_enum("TensorType").items() if code < -1} == circle.OWN_TYPES


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda m: vars(m.operatorCodes[0]).update(builtinCode=-6, deprecatedBuiltinCode=-6), "operator RMS_NORM"),
        (lambda m: vars(m.operatorCodes[0]).update(builtinCode=0, deprecatedBuiltinCode=-2), "INSTANCE_NORM"),
        (lambda m: vars(m.subgraphs[0].tensors[0]).update(type=-2), "tensor 'x' has the type GGML_Q4_0"),
        (lambda m: vars(m.subgraphs[0].tensors[0]).update(externalBuffer=1), "compression type"),
        (lambda m: vars(m.subgraphs[0].tensors[0].quantization).update(detailsType=2), "MXQuantization"),
        (lambda m: vars(m.subgraphs[0].operators[0].builtinOptions).update(weightsFormat=127), "SHUFFLED16x1FLOAT32"),
    ],
)
def test_what_only_circle_has_is_named(edit, message):
    inputs = [tensor("x", quantization=quantization(None, None)), tensor("w")]
    made = one_op("FULLY_CONNECTED", inputs, [tensor("y")], table("FullyConnectedOptions"))
    edit(made)
    with pytest.raises(QoptError, match=message):
        load(pack(made, b"CIR0"))


def test_what_circle_lacks_is_named():
    made = one_op("FULLY_CONNECTED", [tensor("x"), tensor("w")], [tensor("y")], table("FullyConnectedOptions"))
    made.subgraphs[0].operators[0].builtinOptions.quantSpec = [1]
    with pytest.raises(QoptError, match="quant_spec"):
        export(made, circle=True)
    made.subgraphs[0].tensors[1].type = TYPES.INT2
    with pytest.raises(QoptError, match="tensor 'w' has the type INT2"):
        export(made, circle=True)
    details = table("MultiAxisQuantization", scales=-1, zeroPoints=-1, quantizedDimensions=[0])
    made.subgraphs[0].tensors[0].quantization = quantization(None, None, detailsType=3, details=details)
    with pytest.raises(QoptError, match="tensor 'x' has blocks along several axes"):
        export(made, circle=True)
