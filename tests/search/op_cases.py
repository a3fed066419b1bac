"""A small model for each op, in its ordinary and its awkward forms."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from graphs import fused_state, normal, op, weights
from xdsl.dialects.builtin import f32, i32

from qopt.dialects import tfl
from qopt.dialects.tensors import tensor_type


class Case(NamedTuple):
    compute: Callable
    inputs: tuple
    floors: tuple = (27, 40)
    """The least signal to error ratio at 8 and at 16 bits."""


def steps(*shape, seed=0):
    return normal(2, 8, *shape, seed=seed)


def indices(count, *shape):
    return np.random.default_rng(0).integers(0, count, (2, 8, *shape), np.int32)


X, Y, ROW, IMAGE = steps(3, 5), steps(3, 5, seed=1), steps(5, seed=2), steps(1, 4, 6, 4)
POSITIVE, WHOLE, MASK = 0.5 + abs(Y), np.rint(2 * X), Y > 0
CONSTANT = normal(5, seed=3)
UNIT_STRIDES = {"stride_h": 1, "stride_w": 1}


def case(name, *operands, floors=(27, 40), **options):
    """One op. The operands that are arrays of steps become inputs, and other ones constants."""
    is_input = [isinstance(x, np.ndarray) and x.shape[:2] == (2, 8) for x in operands]

    def compute(*inputs):
        given = iter(inputs)
        found = op(name, *(next(given) if fed else x for x, fed in zip(operands, is_input, strict=True)), **options)
        return {f"y{index}": x for index, x in enumerate(found)} if isinstance(found, list) else found

    return Case(compute, tuple(x for x, fed in zip(operands, is_input, strict=True) if fed), floors)


def fused(activation):
    return {"fused_activation_function": activation}


def pool(name, size, shape, padding="VALID", **options):
    window = {"filter_height": size, "filter_width": size, "stride_h": 2, "stride_w": 2, "padding": padding}
    return case(name, IMAGE, shape=shape, **window, **options)


def convolution(name, filters, bias, channels, **options):
    return case(name, IMAGE, filters, bias, shape=(1, 4, 6, channels), padding="SAME", **UNIT_STRIDES, **options)


def deconvolution(bias, **options):
    shape, strides = (1, 8, 12, 3), {"stride_h": 2, "stride_w": 2, "padding": "SAME"}
    return case("transpose_conv", shape, weights(3, 3, 3, 4), IMAGE, bias, shape=shape, **strides, **options)


def top_two(x):
    types = [tensor_type((3, 2), element) for element in (f32, i32)]
    made = tfl.op_class("tfl.topk_v2").build([x.value, x.trace.constant(2, np.int32).value], types)
    return x.trace.insert(made)


LAYERS = {
    "conv_2d": convolution("conv_2d", weights(3, 3, 3, 4), normal(3), 3),
    "conv_2d dilated": convolution("conv_2d", weights(3, 2, 2, 4), normal(3), 3, dilation_w_factor=2, **fused("RELU6")),
    "conv_2d grouped": convolution("conv_2d", weights(6, 3, 3, 2), normal(6), 6),
    "conv_2d of two inputs": convolution("conv_2d", steps(3, 1, 1, 4), normal(3), 3),
    "depthwise_conv_2d": convolution("depthwise_conv_2d", weights(1, 3, 3, 8), normal(8), 8, depth_multiplier=2),
    "transpose_conv": deconvolution(normal(3), **fused("RELU")),
    "transpose_conv without bias": deconvolution(None),
    "fully_connected": case("fully_connected", X, weights(4, 5), normal(4), shape=(3, 4), **fused("RELU")),
    "fully_connected to one": case("fully_connected", IMAGE, weights(1, 96), None, shape=(1, 1), floors=(27, 35)),
    "fully_connected of a long sum": case(
        "fully_connected", 9 + steps(1, 4096), np.ones((2, 4096)), None, shape=(1, 2)
    ),
    "fully_connected zero rows": case("fully_connected", X, np.eye(7, 5), normal(7), shape=(3, 7)),
    "fully_connected huge bias": case("fully_connected", X, weights(4, 5) / 1e6, 1e3 * normal(4), shape=(3, 4)),
    "fully_connected of two inputs": case("fully_connected", X, Y, normal(3), shape=(3, 3)),
    "fully_connected of a constant": case("fully_connected", normal(4, 5), Y, None, shape=(4, 3)),
    "fully_connected run-time bias": case("fully_connected", X, weights(5, 5), ROW, **fused("RELU")),
    "batch_matmul": case("batch_matmul", steps(2, 3, 5), steps(2, 5, 4), shape=(2, 3, 4)),
    "batch_matmul adjoint": case("batch_matmul", steps(2, 5, 3), steps(4, 5), shape=(2, 3, 4), adj_x=True, adj_y=True),
    "batch_matmul by a constant": case("batch_matmul", steps(2, 3, 5), weights(5, 4), shape=(2, 3, 4)),
    "batch_matmul of a constant": case("batch_matmul", weights(4, 3), abs(X), shape=(4, 5)),
    "embedding_lookup": case("embedding_lookup", indices(6, 3), normal(6, 4), shape=(3, 4), dtype="f"),
    "average_pool_2d": pool("average_pool_2d", 3, (1, 2, 3, 4), "SAME"),
    "max_pool_2d": pool("max_pool_2d", 2, (1, 2, 3, 4), **fused("RELU6")),
    "l2_pool_2d": pool("l2_pool_2d", 2, (1, 2, 3, 4)),
    "softmax": case("softmax", X, beta=1.0),
    "softmax sharp": case("softmax", 30 * X, beta=0.5, floors=(18, 40)),
    "softmax flat": case("softmax", X / 1e6, beta=1.0),
    "log_softmax": case("log_softmax", X),
    "l2_normalization": case("l2_normalization", X),
}

_FUNCTIONS = "logistic tanh relu relu6 relu_n1_to_1 relu_0_to_1 hard_swish elu gelu abs exp square neg sin cos"
UNARY = {
    **{name: case(name, 2 * X if name != "exp" else X) for name in _FUNCTIONS.split()},
    **{f"{name} huge": case(name, 1e4 * X, floors=(10, 10)) for name in ("logistic", "tanh", "hard_swish", "elu")},
    **{
        f"{name} tiny": case(name, X / 1e5, floors=(0, 0)) for name in ("logistic", "tanh", "hard_swish", "gelu", "exp")
    },
    **{name: case(name, POSITIVE) for name in ("rsqrt", "log", "sqrt")},
    **{f"{name} near zero": case(name, Y * Y + 1e-2, floors=(8, 25)) for name in ("rsqrt", "log", "sqrt")},
    **{name: case(name, 3 * X, floors=(20, 30)) for name in ("floor", "ceil", "round")},
    "sign": case("sign", WHOLE),
    "gelu approximate": case("gelu", X, approximate=True),
    "leaky_relu": case("leaky_relu", X, alpha=0.2),
    "leaky_relu steep": case("leaky_relu", X, alpha=-2.0),
    "relu of negatives": Case(lambda x: op("relu", x) + x, (-POSITIVE,)),
    "zeros_like": Case(lambda x: op("zeros_like", x) + x, (X,)),
    "cast from bool": case("cast", MASK, dtype="f"),
    "cast from int32": case("cast", indices(100, 3), dtype="f"),
    "cast from large int32": case("cast", indices(10**6, 3) - 1000, dtype="f"),
    "cast from uint8": case("cast", indices(256, 3).astype(np.uint8), dtype="f"),
    "cast to bool": case("cast", WHOLE, dtype=bool),
}

_ARITHMETIC = "add", "sub", "mul", "maximum", "minimum", "squared_difference"
_COMPARISONS = "less", "less_equal", "greater", "greater_equal", "equal", "not_equal"
BINARY = {
    **{name: case(name, X, Y) for name in _ARITHMETIC},
    **{
        f"{name} broadcast": case(name, steps(2, 1, 3, 1, 1), ROW, shape=(2, 1, 3, 1, 5))
        for name in ("sub", "mul", "maximum")
    },
    **{f"{name} of a constant": case(name, CONSTANT, X) for name in ("sub", "mul", "maximum")},
    **{f"{name} unlike": case(name, 1e6 * X, Y / 1e4) for name in _ARITHMETIC},
    **{
        f"{name} clipped": case(name, 4 * X, POSITIVE, floors=(22, 40), **fused("RELU6"))
        for name in ("add", "mul", "div")
    },
    "add of zeros": Case(lambda x, y: x.at_most(-99).at_least(0) + y, (X, Y)),
    "mul by zeros": Case(lambda x, y: x.at_most(-99).at_least(0) * y + y, (X, Y)),
    "sub that cancels": Case(lambda x, y: (x - x) + y, (1e4 * X, Y), floors=(5, 40)),
    "div": case("div", X, POSITIVE),
    "div by either sign": case("div", X, POSITIVE * np.sign(X), floors=(25, 35)),
    "div by a constant": case("div", X, 2 + CONSTANT**2),
    "div of a constant": case("div", 3.0, POSITIVE),
    "div of constants": case("div", CONSTANT, POSITIVE),
    "pow": case("pow", POSITIVE, 1.5),
    "pow of a constant": case("pow", 2.0, X),
    "floor_div": case("floor_div", 4 * X, 1.5, floors=(18, 25)),
    "floor_mod": case("floor_mod", X, 3.0, floors=(8, 15)),
    "prelu": case("prelu", X, CONSTANT),
    "prelu of two inputs": case("prelu", X, ROW),
    "add_n": case("add_n", X, Y, POSITIVE),
    **{name: case(name, WHOLE, np.rint(Y), dtype=bool) for name in _COMPARISONS},
    **{f"{name} huge": case(name, 1e6 * WHOLE, 1e6, dtype=bool) for name in ("less", "equal")},
    **{f"{name} tiny": case(name, WHOLE / 1e5, 0.0, dtype=bool) for name in ("less", "equal")},
}

_REDUCTIONS = "mean", "sum", "reduce_max", "reduce_min"
REDUCTIONS = {
    **{name: case(name, X, [1], shape=(3,)) for name in _REDUCTIONS},
    **{f"{name} of images": case(name, IMAGE, [1, 2], shape=(1, 1, 1, 4), keep_dims=True) for name in _REDUCTIONS},
    **{
        f"{name} of all": case(name, abs(steps(40, 50)), [-1, 0], shape=(), floors=(0 if "min" in name else 27, 20))
        for name in _REDUCTIONS
    },
    "reduce_prod": case("reduce_prod", POSITIVE, [0], shape=(5,)),
    "arg_max": case("arg_max", WHOLE, 1, shape=(3,), dtype="i"),
    "arg_min": case("arg_min", WHOLE, 0, shape=(5,), dtype="i"),
    "cumsum": case("cumsum", X, 0, exclusive=True, reverse=True),
    "reduce_any": Case(lambda x, m: x.where(op("reduce_any", m, [1], shape=(3, 1), keep_dims=True), 0), (X, Y > 1)),
}

_MARGINS = [[1, 0], [2, 1]]
MOVEMENT = {
    "reshape": case("reshape", X, [5, 3], shape=(5, 3)),
    "squeeze": case("squeeze", IMAGE, shape=(4, 6, 4), squeeze_dims=[0]),
    "expand_dims": case("expand_dims", X, 1, shape=(3, 1, 5)),
    "broadcast_to": case("broadcast_to", ROW, [3, 5], shape=(3, 5)),
    "reverse_v2": case("reverse_v2", X, [1]),
    "transpose": case("transpose", IMAGE, [3, 1, 0, 2], shape=(4, 4, 1, 6)),
    "slice": case("slice", X, [1, 1], [2, -1], shape=(2, 4)),
    "strided_slice": case("strided_slice", X, [2, 0], [0, 5], [-1, 2], shape=(2, 3)),
    "strided_slice at an index": Case(
        lambda x, i: op("strided_slice", x, i, i + 1, [1], shape=(5,), shrink_axis_mask=1), (X, indices(5, 1) - 2)
    ),
    "split": case("split", 1, IMAGE, shape=(1, 2, 6, 4), results=2, num_splits=2),
    "split_v": case("split_v", IMAGE, [3, -1], 2, shape=(1, 4, 3, 4), results=2, num_splits=2),
    "concatenation": case("concatenation", X, 3 * Y, normal(3, 2), shape=(3, 12), axis=-1),
    "concatenation of many": case("concatenation", *[X, Y] * 12, shape=(72, 5), axis=0),
    "pack": case("pack", X, 3 * Y, shape=(3, 2, 5), axis=1, values_count=2),
    "unpack": case("unpack", X, shape=(5,), results=3, num=3, axis=0),
    "pad": case("pad", POSITIVE, _MARGINS, shape=(4, 8)),
    "padv2": case("padv2", X, _MARGINS, -7.0, shape=(4, 8)),
    "padv2 with the lowest float": Case(
        lambda x: op("reduce_max", op("padv2", x, [[0, 0], [2, 1]], -3.4e38, shape=(3, 8)), [1], shape=(3,)), (X - 1,)
    ),
    "mirror_pad": case("mirror_pad", X, _MARGINS, shape=(4, 8), mode="REFLECT"),
    "select": case("select", MASK, X, 3 * Y, dtype="f"),
    "select_v2": case("select_v2", MASK, ROW, 0.5, dtype="f"),
    "dynamic_update_slice": case("dynamic_update_slice", X, steps(1, 2), indices(3, 2)),
    "gather": case("gather", X, indices(5, 4), shape=(3, 4), axis=1),
    "gather one": case("gather", X, indices(3), shape=(5,), axis=0),
    "gather constant places": case("gather", X, [[4, 0], [1, 1]], shape=(3, 2, 2), axis=-1),
    "gather from a constant": case("gather", normal(6, 4), indices(6, 3), shape=(3, 4), dtype="f", axis=0),
    "gather a mask": Case(lambda x, m, i: x.where(op("gather", m, i, shape=(5,), axis=0), 0), (X, MASK, indices(3))),
    "gather_nd": case("gather_nd", X, indices(3, 4, 2), shape=(4,)),
    "fill": case("fill", [2, 3], steps(), shape=(2, 3)),
    "tile": case("tile", X, [2, 3], shape=(6, 15)),
    "tile often": case("tile", ROW, [30], shape=(150,)),
    "resize_nearest_neighbor": case("resize_nearest_neighbor", IMAGE, [7, 9], shape=(1, 7, 9, 4)),
    "resize_bilinear": case("resize_bilinear", IMAGE, [7, 9], shape=(1, 7, 9, 4), half_pixel_centers=True),
    "space_to_batch_nd": case("space_to_batch_nd", IMAGE + 2, [2, 2], [[0, 0], [1, 1]], shape=(4, 2, 4, 4)),
    "batch_to_space_nd": case("batch_to_space_nd", steps(4, 2, 4, 3), [2, 2], [[0, 0], [1, 1]], shape=(1, 4, 6, 3)),
    "space_to_depth": case("space_to_depth", IMAGE, shape=(1, 2, 3, 16), block_size=2),
    "depth_to_space": case("depth_to_space", IMAGE, shape=(1, 8, 12, 1), block_size=2),
    "topk_v2": Case(top_two, (X,)),
    "shape": case("shape", X, shape=(2,), dtype="i"),
    "one_hot": case("one_hot", indices(4, 3), 4, 2.0, -1.0, shape=(3, 4), dtype="f", axis=-1),
    "matrix_set_diag": case("matrix_set_diag", X, 3 * steps(3)),
    "fake_quant": case("fake_quant", X, min=-2.0, max=2.0, num_bits=8),
}


def lstm(name="unidirectional_sequence_lstm", without=(), extras=(), shape=(2, 4, 5), **options):
    """`without` and `extras` are indices of operands."""

    def compute(x):
        size, batch = 3 if 16 in extras else 6, shape[bool(options.get("time_major"))]
        operands = dict.fromkeys(range(1, 5), (6, 5)) | dict.fromkeys(range(5, 9), (6, size))
        operands |= dict.fromkeys((*range(12, 16), *extras), (6,)) | ({16: (3, 6), 17: (3,)} if 16 in extras else {})
        given = {index: weights(*dims, seed=index) for index, dims in operands.items() if index not in without}
        given |= {0: x, 18: fused_state(x, batch, size), 19: fused_state(x, batch, 6)}
        return op(name, *map(given.get, range(24)), shape=(*shape[:-1], size), **fused("TANH") | options)

    return Case(compute, (steps(*shape),), floors=(20, 32))


def rnn(name, shape, activation):
    def compute(x):
        operands = weights(6, 5), weights(6, 6) / 2, normal(6), fused_state(x, 2, 6)
        return op(name, x, *operands, shape=(*shape[:-1], 6), **fused(activation))

    return Case(compute, (steps(*shape),), floors=(25, 35))


def svdf(rank, activation, bias):
    def compute(x):
        operands = weights(4 * rank, 5), weights(4 * rank, 3), bias, fused_state(x, 3, 12 * rank)
        return op("svdf", x, *operands, shape=(3, 4), rank=rank, **fused(activation))

    return Case(compute, (X,), floors=(25, 35))


RECURRENT = {
    "unidirectional_sequence_lstm": lstm(),
    "lstm time major": lstm(time_major=True),
    "lstm clipped": lstm(cell_clip=0.5),
    "lstm coupled gates": lstm(without=(1, 5, 12)),
    "lstm peepholes": lstm(extras=(9, 10, 11)),
    "lstm projection": lstm(extras=(16,), proj_clip=0.4),
    "lstm layer norm": lstm(extras=(20, 21, 22, 23)),
    "lstm relu": lstm(**fused("RELU6")),
    "lstm": lstm("lstm", shape=(2, 5)),
    "rnn": rnn("rnn", (2, 5), "RELU"),
    "unidirectional_sequence_rnn": rnn("unidirectional_sequence_rnn", (2, 4, 5), "TANH"),
    "svdf": svdf(1, "RELU", normal(4)),
    "svdf rank 2": svdf(2, "RELU", None),
    "svdf linear": svdf(2, "NONE", normal(4)),
}

CASES = LAYERS | UNARY | BINARY | REDUCTIONS | MOVEMENT | RECURRENT
