"""The compute ops, a row each. Adding an ordinary op means adding its row, and nothing else."""

import math

import numpy as np
from xdsl.traits import Commutative

from qopt.dialects.tfl import folds
from qopt.dialects.tfl.base import OpSpec
from qopt.dialects.tfl.folds import computes
from qopt.dialects.tfl.properties import INTERMEDIATES
from qopt.dialects.traits import (
    Bias,
    Coefficients,
    Compares,
    DynamicRange,
    FailsBelowZero,
    FixedOutput,
    Homogeneous,
    IgnoresBelowPeak,
    Kernels,
    Linear,
    Pads,
    Pointwise,
    Quantizable,
    Rearranges,
    Recurrent,
    SameScale,
    ShapedBy,
    SignedOnly,
    StateOperands,
    Weighted,
)
from qopt.numerics.params import Storage

EVERYWHERE = Quantizable(), Kernels()
MICRO_8_BIT = Quantizable(), Kernels(micro=(8,))
ONLY_8_BIT = Quantizable(), Kernels((8,), (8,))
ONLY_LITERT = Quantizable(), Kernels(micro=(), float_on_micro=False)
LITERT_8_BIT = Quantizable(), Kernels((8,), (), float_on_micro=False)
SIGNED = SignedOnly()
AVERAGES = SameScale(averages=True)
MOVES = SameScale()
MOVES_UNCHECKED = SameScale(in_converter=False)
BY_CHANNEL = Homogeneous()
SIZED = ShapedBy((1,))
ROWS = DynamicRange((1,), channel_axis=0, int4=True)


_DEPTHWISE = Weighted(channel_axis=3), DynamicRange((1,), channel_axis=3)
_TRANSPOSED = Weighted(input=2, bias=3), ShapedBy((0,)), DynamicRange((1,), channel_axis=0, always=True)
_MATRICES = Weighted(bias=None, channel_axis=None, in_converter=False), DynamicRange((1,))
_TABLE = DynamicRange((1,), channel_axis=0, always=True, int4=True)

LAYERS = [
    OpSpec("conv_2d", "input filter bias?", *EVERYWHERE, Weighted(), ROWS),
    OpSpec("depthwise_conv_2d", "input filter bias?", *EVERYWHERE, *_DEPTHWISE),
    OpSpec("fully_connected", "input filter bias?", *EVERYWHERE, Weighted(), ROWS, results=None),
    OpSpec("transpose_conv", "output_shape weights input bias?", *EVERYWHERE, *_TRANSPOSED),
    OpSpec("batch_matmul", "x y", *EVERYWHERE, SIGNED, *_MATRICES),
    OpSpec("conv_3d", "input filter bias?", Weighted(channel_axis=None)),
    OpSpec("embedding_lookup", "lookup value", *ONLY_8_BIT, MOVES_UNCHECKED, _TABLE),
    OpSpec("average_pool_2d", "input", *EVERYWHERE, AVERAGES, BY_CHANNEL),
    OpSpec("max_pool_2d", "input", *EVERYWHERE, MOVES, BY_CHANNEL),
    OpSpec("softmax", "input", *EVERYWHERE, IgnoresBelowPeak(10), FixedOutput(1 / 256, -128)),
    OpSpec("log_softmax", "input", *ONLY_8_BIT, FixedOutput(1 / 16, 127, 2**-11, converter16=(1 / 16, 127))),
    OpSpec("l2_normalization", "input", *ONLY_8_BIT, FixedOutput(1 / 128, 0)),
]

_INT8, _INT16 = Storage.of(8, narrow=True), Storage.of(16, narrow=True)
*_GATES, _HIDDEN = INTERMEDIATES
# Four gates each have input weights (1-4), recurrent weights (5-8), a bias (12-15) and a layer norm (20-23).
# Then there are peepholes (9-11), and the projection's weights (16) and bias (17).
_LSTM = (
    Recurrent(
        weights=(*((i, _INT8) for i in (*range(1, 9), 16)), *((i, _INT16) for i in (9, 10, 11, 20, 21, 22, 23))),
        biases=(
            *(Bias(12 + gate, (20 + gate,), 2**-10) for gate in range(4)),
            *(Bias(12 + gate, (0, 1 + gate)) for gate in range(4)),
            Bias(17, (16, _HIDDEN)),
        ),
        output_state=18,
        cell_state=19,
        intermediates=(*((gate, _INT16) for gate in _GATES), (_HIDDEN, Storage.of(8))),
    ),
    StateOperands((18, 19)),
    DynamicRange((*range(1, 12), 16), all_or_none=True),
)
# The time weights keep to ten bits, so that their sum of products with the int16 state fits 32.
_SVDF = Recurrent(((1, _INT8), (2, Storage(16, True, -512, 512))), (Bias(3, (2, 4)),), wide_state=4)
_TWO_WEIGHTS = StateOperands((4,)), DynamicRange((1, 2), all_or_none=True)
_RNN_OPERANDS = "input weights recurrent bias state"

RECURRENT = [
    OpSpec("lstm", "operands*", Quantizable(), *_LSTM, effects=None, regions=1),
    # TFLite Micro also has an int16 kernel, but LiteRT will not even open a model that uses it.
    OpSpec("unidirectional_sequence_lstm", "operands*", *ONLY_8_BIT, *_LSTM, effects=None),
    OpSpec("svdf", "input feature_weights time_weights bias? state", *ONLY_8_BIT, _SVDF, *_TWO_WEIGHTS, effects=None),
    OpSpec("unidirectional_sequence_rnn", _RNN_OPERANDS, Quantizable(), *_TWO_WEIGHTS, effects=None),
]


def _logistic(x: np.ndarray) -> np.ndarray:
    return (1 + np.tanh(x / 2)) / 2


def _gelu(x: np.ndarray) -> np.ndarray:
    return x * (1 + np.vectorize(math.erf)(x / math.sqrt(2))) / 2


_UNIT_INTERVAL = FixedOutput(1 / 256, -128, converter16=(2**-16, -32768))

UNARY = [
    OpSpec("logistic", "x", *EVERYWHERE, _UNIT_INTERVAL, Pointwise(_logistic)),
    OpSpec("tanh", "input", *EVERYWHERE, FixedOutput(1 / 128, 0), computes(np.tanh)),
    OpSpec("relu", "x", *EVERYWHERE, BY_CHANNEL, computes(lambda x: np.maximum(x, 0))),
    OpSpec("relu6", "x", *EVERYWHERE, MOVES_UNCHECKED, Pointwise(lambda x: x.clip(0, 6))),
    OpSpec("relu_n1_to_1", "x", *LITERT_8_BIT, Pointwise(lambda x: x.clip(-1, 1))),
    OpSpec("relu_0_to_1", "x", *LITERT_8_BIT, Pointwise(lambda x: x.clip(0, 1))),
    OpSpec("leaky_relu", "input", *EVERYWHERE, BY_CHANNEL),
    OpSpec("hard_swish", "input", *ONLY_8_BIT, Pointwise(lambda x: x * (x + 3).clip(0, 6) / 6)),
    OpSpec("elu", "x", Kernels((8,), (8,)), SIGNED, Pointwise(lambda x: np.where(x < 0, np.expm1(x), x))),
    OpSpec("gelu", "input", *ONLY_LITERT, Pointwise(_gelu)),
    OpSpec("abs", "x", *EVERYWHERE, SIGNED, BY_CHANNEL, computes(np.abs)),
    OpSpec("exp", "x", Quantizable(), Kernels(micro=()), SIGNED, computes(np.exp)),
    # LiteRT's int16 kernels for these three draw a straight line where they are steepest, near zero.
    OpSpec("rsqrt", "x", *ONLY_8_BIT, SIGNED, FailsBelowZero(), computes(lambda x: 1 / np.sqrt(x))),
    OpSpec("sqrt", "x", Quantizable(), Kernels((8,), ()), SIGNED, FailsBelowZero(), computes(np.sqrt)),
    OpSpec("log", "x", Quantizable(), Kernels((8,), ()), SIGNED, computes(np.log)),
    OpSpec("square", "x", computes(np.square)),
    OpSpec("neg", "x", computes(np.negative)),
    OpSpec("sin", "x", computes(np.sin)),
    OpSpec("cos", "x", computes(np.cos)),
    OpSpec("floor", "x", computes(np.floor)),
    OpSpec("ceil", "x", computes(np.ceil)),
    OpSpec("round", "x", Pointwise(np.rint)),
    OpSpec("sign", "x", Pointwise(np.sign)),
]

BINARY = [
    OpSpec("add", "lhs rhs", *EVERYWHERE, Linear(), BY_CHANNEL, Commutative(), computes(np.add, neutral=0)),
    OpSpec("sub", "lhs rhs", *EVERYWHERE, Linear(), BY_CHANNEL, computes(np.subtract, neutral=0)),
    OpSpec("mul", "lhs rhs", *EVERYWHERE, Linear(product=True), Commutative(), computes(np.multiply, neutral=1)),
    # Its integer kernels stop the whole model when a divisor rounds to zero.
    OpSpec("div", "lhs rhs", Quantizable(), computes(np.divide, neutral=1)),
    OpSpec("prelu", "input alpha", *ONLY_8_BIT, Coefficients(1)),
    OpSpec("squared_difference", "lhs rhs", *ONLY_8_BIT, SIGNED),
    OpSpec("maximum", "lhs rhs", *EVERYWHERE, MOVES, BY_CHANNEL, Commutative(), computes(np.maximum)),
    OpSpec("minimum", "lhs rhs", *EVERYWHERE, MOVES, BY_CHANNEL, Commutative(), computes(np.minimum)),
    OpSpec("pow", "lhs rhs", computes(np.power)),
    OpSpec("floor_div", "lhs rhs", Pointwise(np.floor_divide)),
    OpSpec("floor_mod", "lhs rhs", Pointwise(np.remainder)),
    OpSpec("add_n", "inputs*"),
    *(OpSpec(name, "lhs rhs", *ONLY_8_BIT, Compares()) for name in ("less", "less_equal", "greater", "greater_equal")),
    OpSpec("equal", "lhs rhs", *ONLY_8_BIT, Compares(), Commutative()),
    OpSpec("not_equal", "lhs rhs", Kernels((8,), (8,)), Compares(), Commutative()),
]

REDUCTIONS = [
    OpSpec("mean", "input axis", *EVERYWHERE, BY_CHANNEL),
    OpSpec("sum", "input axes", *EVERYWHERE, BY_CHANNEL),
    OpSpec("reduce_prod", "input axes", *ONLY_LITERT, SIGNED),
    OpSpec("reduce_max", "input axes", *MICRO_8_BIT, MOVES, BY_CHANNEL),
    OpSpec("reduce_min", "input axes", *MICRO_8_BIT, MOVES, BY_CHANNEL),
    OpSpec("arg_max", "input dim", *ONLY_8_BIT),
    OpSpec("arg_min", "input dim", *ONLY_8_BIT),
    OpSpec("topk_v2", "input k", *ONLY_LITERT, MOVES, SIZED, results=2),
]

MOVEMENT = [
    OpSpec("reshape", "input shape", *EVERYWHERE, MOVES, SIZED, BY_CHANNEL, Rearranges(), folds.RESHAPES),
    OpSpec("squeeze", "input", *EVERYWHERE, MOVES, BY_CHANNEL, folds.SQUEEZES),
    OpSpec("expand_dims", "input dim", *EVERYWHERE, MOVES, BY_CHANNEL),
    OpSpec("broadcast_to", "input shape", *EVERYWHERE, MOVES, SIZED),
    OpSpec("reverse_v2", "input axis", *EVERYWHERE, MOVES_UNCHECKED, folds.REVERSES),
    OpSpec("transpose", "input perm", *EVERYWHERE, MOVES, Rearranges(permutation=1), folds.TRANSPOSES),
    OpSpec("slice", "input begin size", *EVERYWHERE, MOVES, ShapedBy((2,)), BY_CHANNEL, folds.SLICES),
    OpSpec(
        "strided_slice", "input begin end strides", *EVERYWHERE, MOVES, ShapedBy((1, 2, 3)), BY_CHANNEL, folds.STRIDES
    ),
    OpSpec("split", "split_dim value", *EVERYWHERE, MOVES, BY_CHANNEL, results=None),
    OpSpec("split_v", "value size_splits split_dim", *EVERYWHERE, MOVES, ShapedBy((1,)), BY_CHANNEL, results=None),
    OpSpec("concatenation", "values*", *EVERYWHERE, BY_CHANNEL, SameScale(except_uint8=True), folds.CONCATENATES),
    OpSpec("pack", "values*", *EVERYWHERE, MOVES, BY_CHANNEL),
    OpSpec("unpack", "input", *EVERYWHERE, MOVES, BY_CHANNEL, results=None),
    OpSpec("pad", "input padding", *EVERYWHERE, MOVES, Pads(), SIZED, BY_CHANNEL, folds.PADS),
    OpSpec("padv2", "input padding constant_values", *EVERYWHERE, MOVES, Pads(), SIZED),
    OpSpec("mirror_pad", "input pad", *MICRO_8_BIT, MOVES, SIZED, BY_CHANNEL),
    OpSpec("select", "condition x y", *ONLY_LITERT, MOVES),
    OpSpec("select_v2", "condition x y", *EVERYWHERE, MOVES),
    OpSpec("dynamic_update_slice", "operand update start_indices", *EVERYWHERE, MOVES, BY_CHANNEL),
    OpSpec("gather", "params indices", *MICRO_8_BIT, MOVES, DynamicRange((0,), kernel=False)),
    OpSpec("gather_nd", "params indices", *MICRO_8_BIT, MOVES),
    OpSpec("fill", "dims input", *MICRO_8_BIT, MOVES, ShapedBy((0,))),
    OpSpec("tile", "input multiples", *ONLY_LITERT, MOVES, SIZED),
    OpSpec("resize_nearest_neighbor", "input size", *EVERYWHERE, MOVES, SIZED, BY_CHANNEL),
    OpSpec("resize_bilinear", "input size", *MICRO_8_BIT, AVERAGES, SIZED, BY_CHANNEL),
    OpSpec("space_to_batch_nd", "input block_shape paddings", *MICRO_8_BIT, MOVES, Pads(), ShapedBy((1, 2))),
    OpSpec("batch_to_space_nd", "input block_shape indices", *MICRO_8_BIT, MOVES, ShapedBy((1, 2))),
    OpSpec("space_to_depth", "input", *ONLY_8_BIT, MOVES),
    OpSpec("depth_to_space", "input", *ONLY_8_BIT, MOVES),
    OpSpec("matrix_set_diag", "input diagonal", *LITERT_8_BIT, MOVES_UNCHECKED),
    OpSpec("shape", "input", *EVERYWHERE),
]

# LiteRT's converter quantizes these too, though no runtime has an int8 kernel that minds the zero point.
CONVERTER_ONLY = [
    OpSpec("scatter_nd", "indices updates shape", Quantizable(), MOVES),
    OpSpec("fake_quant", "input", Quantizable()),
    OpSpec("matrix_diag", "input", Quantizable()),
    OpSpec("one_hot", "indices depth on_value off_value", Quantizable()),
    OpSpec("reverse_sequence", "input seq_lengths", Quantizable()),
    OpSpec("sparse_to_dense", "sparse_indices output_shape sparse_values default_value", Quantizable()),
    OpSpec("unique", "input", Quantizable(), ShapedBy((0,)), results=2),
]

SPECS = {spec.name: spec for spec in (*LAYERS, *RECURRENT, *UNARY, *BINARY, *REDUCTIONS, *MOVEMENT, *CONVERTER_ONLY)}
