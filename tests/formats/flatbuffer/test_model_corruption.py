"""A damaged file gets one error, and costs little."""

import contextlib
import random
import struct
import tracemalloc

import numpy as np
import pytest
from model_files import export, load, model, one_op, operator, pack, stateful_model, subgraph, table, tensor, text_of

from qopt.dialects.errors import QoptError
from qopt.formats.flatbuffer import encoder, layout, read_model

_EXTREMES = (0, 1, 2, 4, 0x7F, 0xFF, 0xFFFF, 0x7FFFFFFF, 0x80000000, 0xFFFFFFFE, 0xFFFFFFFF)


def mutate(data, rng):
    data = bytearray(data)
    for _ in range(rng.choice((1, 1, 2, 8))):
        place = rng.randrange(len(data) - 4)
        if rng.random() < 0.5:
            struct.pack_into("<I", data, place & ~3, rng.choice(_EXTREMES))
        else:
            data[place] = rng.choice((rng.randrange(24), data[place] ^ 1 << rng.randrange(8)))
    return bytes(data)


def test_every_truncation_is_refused():
    data = export(stateful_model())
    needed = len(data.rstrip(b"\0"))
    for length in range(0, needed, 7):
        with pytest.raises(QoptError, match=r"truncated or corrupt|not a model"):
            read_model(data[:length])


@pytest.mark.parametrize("circle", [False, True])
def test_mutants_are_read_or_refused(circle):
    data, rng, survivors = export(stateful_model(), circle), random.Random(circle), 0
    tracemalloc.start()
    try:
        for _ in range(150):
            with contextlib.suppress(QoptError):
                export(text_of(mutate(data, rng)))
                survivors += 1
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert 0 < survivors < 150
    assert peak < 50 << 20


def test_small_file_that_describes_a_vast_model():
    graph = {"tensors": [{"shape": (1,) * 8}] * 3000}
    data = b"".join(encoder.encode({"subgraphs": [graph] * 3000}, layout.TFLITE))
    with pytest.raises(QoptError, match="far more than a file of its size"):
        read_model(data)


def unary(x=None, inputs=(0,), outputs=(1,), builtin="ABS", options=None):
    ops = [operator(builtin, list(inputs), list(outputs), options)]
    return model(subgraph([x or tensor("x", data=np.float32([1, 2])), tensor("y")], [], [1], ops))


def retyped(code):
    made = tensor("x")
    made.type = code
    return made


@pytest.mark.parametrize(
    ("made", "message"),
    [
        (model(), "no subgraphs"),
        (unary(inputs=[5]), "refers to tensor 5, but has 2"),
        (unary(inputs=[-2]), "refers to tensor -2"),
        (unary(tensor("x", buffer=9)), "refers to buffer 9"),
        (unary(tensor("x", (1 << 30, 1 << 30), data=bytes(8))), "tensor 'x' has too little data"),
        (unary(tensor("x", (1 << 24, 2))), "tensor 'x' of shape .* would take 134,217,728 bytes, over"),
        (one_op("ABS", [tensor("x", (1 << 30,))], [tensor("y", (1 << 30,))]), "limit of 2,147,483,648"),
        (unary(tensor("x", (1,) * 65)), "more than 64 dimensions"),
        (unary(tensor("x", (-7,), data=bytes(8))), "dimension of -7"),
        (unary(retyped(99)), "unknown type 99"),
        (unary(tensor("x", type="RESOURCE")), "nothing gives tensor 'x' its value"),
        (unary(tensor("x", type="RESOURCE", data=b"ab")), "has data, though"),
        (unary(tensor("x", type="STRING", data=struct.pack("<4i", 2, 16, 99, 16))), "does not hold 2 strings"),
        (unary(tensor("x", sparsity=table("SparsityParameters"))), "sparse tensor has no dimensions"),
        (unary(outputs=[0]), "tensor 'x' is written after"),
        (unary(inputs=[0, 0]), "the ABS for tensor 'y' takes 1 operand, not 2"),
        (unary(builtin="MUL", options=table("MulOptions", fusedActivationFunction=9)), "unknown fused_activation"),
        (unary(builtin="WHILE", options=table("WhileOptions", condSubgraphIndex=3)), "refers to subgraph 3"),
        (unary(builtin="WHILE", options=table("WhileOptions")), "unequal numbers of tensors"),
        (
            one_op("ABS", [tensor("x", quantization=table("QuantizationParameters", min=[0]))], [tensor("y")]),
            "1 minima but 0 maxima",
        ),
    ],
)
def test_nonsense_is_named(made, message):
    with pytest.raises(QoptError, match=f"truncated or corrupt: .*{message}"):
        load(pack(made))
