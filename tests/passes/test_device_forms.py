"""Each rewrite keeps an op's values on the real runtimes, and leaves no form that the target avoids."""

import numpy as np
import pytest
from integer_models import Graph, assert_same_values, operators, rewritten
from xdsl.dialects.builtin import i1, i32

from qopt.dialects.errors import QoptError
from qopt.dialects.tensors import tensor_type
from qopt.passes.devices import integers, layers
from qopt.passes.devices.avoid_forms import AvoidFormsPass, suits
from qopt.passes.devices.deinterleave import DeinterleavePass
from qopt.passes.devices.estimates import estimate
from qopt.passes.devices.fit_to_device import FitToDevicePass
from qopt.passes.devices.rewriting import replace_by_best
from qopt.targets import MICRO, TARGETS, find_target


def dense(g, shape, channels, axis=0, **options):
    operands = [g.input(*shape), *g.weights((channels, shape[-1]), axis)]
    return g.op("fully_connected", operands, (*shape[:-1], channels), keep_num_dims=len(shape) != 2, **options)


def unit(g):
    return g.element(0.5, -128) if g.bits == 8 else g.element(1)


def update(g, whole, part, start):
    return g.op("dynamic_update_slice", [g.input(*whole), g.input(*part), start], whole)


def deconvolution(g, given, filters, shape, **options):
    return g.window("transpose_conv", g.input(*given), filters, shape, **options)


BOTH_WIDTHS = {
    "dense by channel": lambda g: dense(g, (2, 7), 5, fused_activation_function="RELU"),
    "dense of a vector": lambda g: dense(g, (8,), 3, axis=None),
    "dense of rank 5": lambda g: dense(g, (2, 1, 2, 3, 8), 3, axis=None),
    "grouped": lambda g: g.window("conv_2d", g.input(1, 4, 4, 24), (12, 3, 3, 2), (1, 2, 2, 12)),
    "small groups": lambda g: g.window("conv_2d", g.input(1, 4, 6, 6), (6, 3, 3, 2), (1, 2, 4, 6)),
    "large groups": lambda g: g.window("conv_2d", g.input(1, 3, 3, 96), (24, 3, 3, 8), (1, 1, 1, 24)),
    "small transpose": lambda g: g.op("transpose", [g.input(2, 3, 2, 3, 2), g.ints([4, 1, 3, 0, 2])], (2, 3, 3, 2, 2)),
    "groups of one": lambda g: g.window("conv_2d", g.input(1, 4, 4, 3), (6, 3, 3, 1), (1, 2, 2, 6)),
    "transpose": lambda g: g.op("transpose", [g.input(2, 3, 4, 5, 2), g.ints([4, 2, 0, 3, 1])], (2, 4, 2, 5, 3)),
    "pad": lambda g: g.op(
        "pad", [g.input(2, 1, 2, 3, 2), g.ints([[1, 0], [0, 0], [0, 2], [0, 0], [1, 1]])], (3, 1, 4, 3, 4)
    ),
    "maximum": lambda g: np.maximum(g.input(2, 1, 3, 1, 2), g.input(1, 2, 1, 4, 1)),
    "batch_matmul": lambda g: g.op(
        "batch_matmul", [g.input(2, 1, 2, 3, 2), g.input(1, 3, 1, 2, 4)], (2, 3, 2, 3, 4), g.element(16)
    ),
    "clipped deconvolution": lambda g: deconvolution(
        g, (1, 2, 3, 4), (2, 3, 3, 4), (1, 4, 6, 2), stride=(2, 2), padding="SAME", fused_activation_function="RELU"
    ),
    "reverse": lambda g: g.op("reverse_v2", [g.input(3, 4), g.ints([1])], (3, 4)),
    "update of all": lambda g: update(g, (3, 4), (3, 4), g.ints([0, 0])),
    "update at a fixed place": lambda g: update(g, (5, 4), (2, 2), g.ints([1, 7])),
    "update of a row": lambda g: update(g, (4, 3), (1, 3), g.input(2, element=i32)),
    "update of a block": lambda g: update(g, (5, 4), (2, 3), g.input(2, element=i32)),
}
INT8 = {
    "dense of rank 3": lambda g: dense(g, (1, 2, 8), 3, axis=None),
    "idle transpose": lambda g: g.op("transpose", [g.input(3, 4), g.ints([0, 1])], (3, 4)),
    "long transpose": lambda g: g.input(2, 9400).swapaxes(0, 1),
    "twice broadcast": lambda g: np.minimum(g.input(2, 1, 1), g.input(2, 3, 4)),
    "short filter": lambda g: deconvolution(g, (1, 2, 2, 4), (2, 1, 2, 4), (1, 4, 6, 2), stride=(2, 3), padding="SAME"),
    "long filter": lambda g: deconvolution(g, (1, 1, 2, 4), (2, 5, 3, 4), (1, 1, 2, 2), padding="SAME"),
    "strided row": lambda g: g.window(
        "conv_2d", g.input(1, 1, 11, 4), (3, 1, 5, 4), (1, 1, 6, 3), stride=(1, 2), padding="SAME"
    ),
    "row of one channel": lambda g: g.window(
        "depthwise_conv_2d", g.input(1, 1, 9, 1), (1, 1, 3, 4), (1, 1, 7, 4), 3, depth_multiplier=4
    ),
    "int4 depthwise": lambda g: g.window(
        "depthwise_conv_2d", g.input(1, 4, 4, 3), (1, 3, 3, 3), (1, 2, 2, 3), 3, 4, depth_multiplier=1
    ),
    "softmax of rank 3": lambda g: g.op("softmax", [g.input(1, 2, 9)], (1, 2, 9), unit(g), beta=1.0),
    "reduce_min": lambda g: g.input(3, 5).reduce("reduce_min", 1),
    "reduce_all": lambda g: g.input(9, 3, element=i1).reduce("reduce_all", 1),
    "sub of indices": lambda g: g.input(4, element=i32) - g.input(4, element=i32),
}
INT16 = {
    "long sum": lambda g: g.window(
        "conv_2d",
        g.input(1, 5, 5, 200),
        (2, 3, 3, 200),
        (1, 3, 3, 2),
        stride=(2, 2),
        padding="SAME",
        element=g.element(400),
    ),
    "pack": lambda g: g.trace.pack([g.input(2, 3) for _ in range(12)], 1),
    "unpack": lambda g: g.input(2, 3, 4).unpack(1),
    "relu": lambda g: g.op("relu", [g.input(2, 3)], (2, 3), g.element(3)),
    "softmax of one": lambda g: g.op("softmax", [g.input(3, 1)], (3, 1), unit(g), beta=1.0),
}
AVOIDED = [
    pytest.param(build, bits, id=f"{name}, int{bits}")
    for bits, cases in ((8, BOTH_WIDTHS | INT8), (16, BOTH_WIDTHS | INT16))
    for name, build in cases.items()
]


@pytest.mark.parametrize(("build", "bits"), AVOIDED)
def test_avoided_form(build, bits):
    original = (g := Graph(bits)).module(build(g))
    changed = rewritten(original, AvoidFormsPass("micro"))
    assert not all(suits(op, MICRO) for op in original.walk())
    assert all(suits(op, MICRO) for op in changed.walk())
    assert_same_values(original, changed)


def test_sums_that_could_overflow_keep_a_wide_bias():
    def bias_bits(depth):
        changed = rewritten((g := Graph(16)).module(dense(g, (1, depth), 2)), AvoidFormsPass("micro"))
        [convolution] = [op for op in changed.walk() if op.name == "tfl.conv_2d"]
        return convolution.bias.type.element_type.data.storage.bits

    assert (bias_bits(400), bias_bits(2000)) == (32, 64)


def ring_buffer(g, name, x, length):
    variable, channels = g.trace.variable(name), x.dims[3]
    kept = variable.read(tensor_type((1, length - 1, 1, channels), x.element))
    window = g.trace.concatenate([kept, x], 1)
    variable.assign(window.part(1, 1, length))
    return window


def mixed_filters(g):
    window = ring_buffer(g, "ring", g.input(1, 1, 1, 16), 9)
    parts = window.part(3, 0, 8).part(1, 4, 9), window.part(3, 8, 16)
    filtered = [g.window("depthwise_conv_2d", x, x.dims, (1, 1, 1, 8), 3, depth_multiplier=1) for x in parts]
    return g.trace.concatenate(filtered, 3)


def gate(g):
    logistic = g.op("logistic", [g.input(1, 64)], (1, 64), unit(g))
    one = integers.constant(g.trace, 127, g.element(0.5, -128).data)
    return [logistic, g.op("sub", [one, logistic], (1, 64), unit(g))]


def mean(g, shape, axes, result, element):
    return g.op("mean", [g.input(*shape), g.ints(axes)], result, element, keep_dims=True)


def softmax(g, length, peak):
    return g.op("softmax", [g.input(3, length, element=g.element(peak))], (3, length), unit(g), beta=2.0)


FASTER = {
    "short softmax": ("cmsis-nn", lambda g: softmax(g, 10, 4), set()),
    "softmax with a long tail": ("micro", lambda g: softmax(g, 64, 40), set()),
    "interleaving": ("cmsis-nn-m55", lambda g: g.trace.pack([g.input(2, 150) for _ in range(3)], 2), {"PACK"}),
    "tables": ("cmsis-nn", gate, {"LOGISTIC", "SUB"}),
    "tanh": ("esp-nn", lambda g: g.op("tanh", [g.input(2, 40)], (2, 40), g.element(1, 0)), {"TANH"}),
    "mean as a pool": ("cmsis-nn", lambda g: mean(g, (1, 6, 6, 16), [1, 2], (1, 1, 1, 16), g.element()), {"MEAN"}),
    "finer mean": ("cmsis-nn", lambda g: mean(g, (1, 6, 6, 16), [1, 2], (1, 1, 1, 16), g.element(1)), {"MEAN"}),
    "large mean": ("cmsis-nn", lambda g: mean(g, (1, 9, 9, 128), [1, 2], (1, 1, 1, 128), g.element(1)), {"MEAN"}),
    "mean of rows": ("cmsis-nn", lambda g: mean(g, (3, 64), [-1], (3, 1), g.element(1)), {"MEAN"}),
    "sub": ("cmsis-nn-m55", lambda g: g.input(4, 64) - g.input(4, 64), {"SUB"}),
    "broadcast": ("cmsis-nn-m55", lambda g: g.input(16, 64) + g.input(64), set()),
    "requantize": ("cmsis-nn-m55", lambda g: integers.requantized(g.input(256), g.element(6).data), {"QUANTIZE"}),
    "requantized sum": (
        "cmsis-nn",
        lambda g: integers.requantized(g.input(9) + g.input(9), g.element(6).data) * g.input(9),
        {"QUANTIZE"},
    ),
    "one window": (
        "cmsis-nn-m4",
        lambda g: g.window("conv_2d", g.input(1, 5, 1, 40), (32, 5, 1, 40), (1, 1, 1, 32)),
        {"CONV_2D"},
    ),
    "few channels": (
        "cmsis-nn",
        lambda g: g.window("conv_2d", g.input(1, 16, 16, 3), (16, 3, 3, 3), (1, 16, 16, 16), padding="SAME"),
        set(),
    ),
    "mixed filters": ("esphome", mixed_filters, {"SLICE"}),
    "ring buffer": (
        "cmsis-nn",
        lambda g: ring_buffer(g, "ring", g.input(1, 1, 1, 24), 60).reshape([1, 1440]),
        {"SLICE"},
    ),
}


@pytest.mark.parametrize("name", FASTER)
def test_faster_form(name):
    target, build, gone = FASTER[name]
    original = (g := Graph()).module(build(g))
    changed = rewritten(original, FitToDevicePass(target))
    assert not gone & set(operators(changed))
    for before, after in zip(
        *(estimate(module, 0, find_target(target)) for module in (original, changed)), strict=True
    ):
        assert after.cost < before.cost
    assert_same_values(original, changed)


@pytest.mark.parametrize("bits", [8, 16])
def test_an_npu_takes_a_mean_in_columns(bits):
    g = Graph(bits)
    x, element = g.input(1, 7, 7, 64), g.element(1)
    original = g.module(g.op("mean", [x + x, g.ints([1, 2])], (1, 64), element, keep_dims=False))
    changed = rewritten(original, FitToDevicePass("ethos-u85"))
    assert [op.results[0].type.get_shape() for op in changed.walk() if "conv" in op.name] == [(1, 1, 4, 16)]
    assert_same_values(original, changed)


@pytest.mark.parametrize("seed", range(12))
def test_interleaved_parts_keep_their_values(seed):
    g = Graph((8, 16)[seed % 2], seed)
    count, length = int(g.random.integers(2, 5)), int(g.random.integers(150, 400))
    whole = g.input(2, length, count)
    places = g.random.permutation([(row, lane) for row in range(2) for lane in range(count)]).tolist()
    parts = [whole.block(g.ints([row, 1, lane]), (1, length - 2, 1)) for row, lane in places]
    original = g.module([*parts[count:], g.trace.concatenate(parts[:count], 2)])
    changed = rewritten(original, DeinterleavePass("cmsis-nn-m55"))
    assert operators(changed).count("TRANSPOSE") >= 2
    assert_same_values(original, changed)


@pytest.mark.parametrize("seed", range(24))
def test_a_transposed_convolution_by_phases_keeps_its_values(seed):
    g = Graph((8, 16)[seed % 2], seed)
    sizes, taps, strides = (g.random.integers(1, most + 1, 2) for most in (4, 6, 3))
    padding = ("SAME", "VALID")[seed // 2 % 2]
    result = sizes * strides if padding == "SAME" else (sizes - 1) * strides + taps
    shapes = (2, *sizes.tolist(), 5), (3, *taps.tolist(), 5), (2, *result.tolist(), 3)
    original = g.module(deconvolution(g, *shapes, stride=strides.tolist(), padding=padding))
    changed = rewritten(original)
    [op] = [op for op in changed.walk() if op.name == "tfl.transpose_conv"]
    assert replace_by_best(op, [layers.transpose_conv_by_phases], MICRO)
    assert_same_values(original, changed)


def test_a_mean_of_next_to_nothing_becomes_no_layer():
    original = (g := Graph(16)).module(mean(g, (3, 64), [-1], (3, 1), g.element(1e-6)))
    assert "FULLY_CONNECTED" not in operators(rewritten(original, FitToDevicePass("cmsis-nn")))


def test_compact_forms_add_no_tables():
    original = (g := Graph()).module(gate(g))
    assert operators(rewritten(original, FitToDevicePass("cmsis-nn", compact=True))) == ["LOGISTIC", "SUB"]


def test_stand_ins_for_operators_that_a_target_lacks():
    g = Graph()
    first, second = g.input(2, 1, 6).unpack(0)
    original = g.module(g.op("tanh", [first - second], (1, 6), g.element(1, 0)))
    changed = rewritten(original, AvoidFormsPass("esphome"))
    assert set(operators(changed)) <= TARGETS["esphome"].operators
    assert_same_values(original, changed)


def test_an_operator_with_no_stand_in_is_named():
    original = (g := Graph()).module(g.input(2, 3).swapaxes(0, 1))
    with pytest.raises(QoptError, match="needs TRANSPOSE, which the target lacks"):
        rewritten(original, AvoidFormsPass("micro:ADD+RESHAPE"))


def random_chain(g):
    """Vectors in many shapes, with variables between them."""
    random, pool = g.random, [g.input(1, 2, 6), g.input(12)]
    shapes = (12,), (1, 12), (2, 6), (1, 1, 12), (1, 3, 1, 4), (1, 1, 1, 12)

    def pick(shape=None):
        return integers.reshaped(pool[random.integers(len(pool))], shape or shapes[random.integers(len(shapes))])

    def delayed(x):
        variable = g.trace.variable(f"v{len(pool)}")
        earlier = variable.read(x.value.type)
        variable.assign(x)
        return earlier

    steps = (
        lambda x: np.maximum(x, pick(x.dims)),
        lambda x: np.minimum(x, pick(x.dims)),
        lambda x: g.trace.concatenate([x, pick(x.dims)], 0).part(0, 1, 1 + x.dims[0]),
        lambda x: g.trace.pack([x, pick(x.dims)], 0).unpack(0)[1] if len(x.dims) < 4 else x,
        delayed,
    )
    for _ in range(8):
        pool.append(steps[random.integers(len(steps))](pick()))
    return [pool[-1].reshape([3, 4]), pool[-2].reshape([12]), pool[-1].reshape([3, 4])]


@pytest.mark.parametrize("seed", range(30))
def test_random_chains_keep_their_values(seed):
    original = (g := Graph((8, 16)[seed % 2], seed)).module(random_chain(g))
    assert_same_values(original, rewritten(original, FitToDevicePass(("all", "cmsis-nn", "esp-nn")[seed % 3])))
