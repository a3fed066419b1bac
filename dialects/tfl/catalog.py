"""The compute ops, a row each. Adding an ordinary op means adding its row, and nothing else."""

import math

import numpy as np
from xdsl.traits import Commutative

from qopt.dialects.tfl import folds, shapes
from qopt.dialects.tfl.base import OpSpec
from qopt.dialects.tfl.folds import computes
from qopt.dialects.tfl.properties import INTERMEDIATES
from qopt.dialects.tfl.rules import (
    arithmetic,
    broadcasts,
    elementwise,
    gives_elements_of,
    indexed_by,
    keeps_elements,
    keeps_shape,
    real_function,
    selects,
    takes_reals,
)
from qopt.dialects.traits import (
    Bias,
    Coefficients,
    Compares,
    DynamicRange,
    FailsBelowZero,
    FixedOutput,
    Homogeneous,
    IgnoresBelowPeak,
    InPlace,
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
VIEWS = InPlace(overwrites=False)
BY_CHANNEL = Homogeneous()
SIZED = ShapedBy((1,))
ROWS = DynamicRange((1,), channel_axis=0, int4=True)


_DEPTHWISE = Weighted(channel_axis=3), DynamicRange((1,), channel_axis=3)
_TRANSPOSED = Weighted(input=2, bias=3), ShapedBy((0,)), DynamicRange((1,), channel_axis=0, always=True)
_MATRICES = Weighted(bias=None, channel_axis=None, in_converter=False), DynamicRange((1,))
_TABLE = DynamicRange((1,), channel_axis=0, always=True, int4=True)

LAYERS = [
    OpSpec("conv_2d", "input filter bias?", *EVERYWHERE, Weighted(), ROWS, shapes.convolves),
    OpSpec("depthwise_conv_2d", "input filter bias?", *EVERYWHERE, *_DEPTHWISE),
    OpSpec("fully_connected", "input filter:2 bias?", *EVERYWHERE, Weighted(), ROWS, shapes.multiplies_rows,
           results=None),
    OpSpec("transpose_conv", "output_shape:1 weights:4 input:4 bias?", *EVERYWHERE, *_TRANSPOSED,
           shapes.convolves_back),
    OpSpec("batch_matmul", "x:2+ y:2+", *EVERYWHERE, SIGNED, *_MATRICES, shapes.multiplies_matrices),
    OpSpec("conv_3d", "input:5 filter:5 bias?", Weighted(channel_axis=None), shapes.convolves_volumes(3, 4)),
    OpSpec("embedding_lookup", "lookup:1 value", *ONLY_8_BIT, MOVES_UNCHECKED, _TABLE),
    OpSpec("average_pool_2d", "input", *EVERYWHERE, AVERAGES, BY_CHANNEL),
    OpSpec("max_pool_2d", "input:4", *EVERYWHERE, MOVES, BY_CHANNEL, keeps_elements, takes_reals),
    OpSpec("softmax", "input", *EVERYWHERE, InPlace(), IgnoresBelowPeak(10), FixedOutput(1 / 256, -128), elementwise),
    OpSpec("log_softmax", "input", *ONLY_8_BIT, FixedOutput(1 / 16, 127, 2**-11, converter16=(1 / 16, 127)),
           elementwise),
    OpSpec("l2_normalization", "input", *ONLY_8_BIT, FixedOutput(1 / 128, 0)),
]  # fmt: skip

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
_LSTM_OPERANDS = """
    input input_to_input_weights? input_to_forget_weights?:2 input_to_cell_weights?:2 input_to_output_weights?
    recurrent_to_input_weights?:2 recurrent_to_forget_weights?:2 recurrent_to_cell_weights?:2
    recurrent_to_output_weights? cell_to_input_weights?:1 cell_to_forget_weights?:1 cell_to_output_weights?:1
    input_gate_bias? forget_gate_bias?:1 cell_bias?:1 output_gate_bias?:1 projection_weights?:2 projection_bias?:1
    output_state? cell_state? input_layer_norm_coefficients? forget_layer_norm_coefficients?
    cell_layer_norm_coefficients? output_layer_norm_coefficients?
"""
_RNN_OPERANDS = "input weights recurrent bias state"

RECURRENT = [
    OpSpec("lstm", _LSTM_OPERANDS, Quantizable(), *_LSTM, shapes.steps_cells, effects=None, regions=1),
    # TFLite Micro also has an int16 kernel, but LiteRT will not even open a model that uses it.
    OpSpec("unidirectional_sequence_lstm", _LSTM_OPERANDS, *ONLY_8_BIT, *_LSTM, effects=None),
    OpSpec("svdf", "input feature_weights time_weights bias? state", *ONLY_8_BIT, _SVDF, *_TWO_WEIGHTS, keeps_elements,
           effects=None),
    OpSpec("unidirectional_sequence_rnn", _RNN_OPERANDS, Quantizable(), *_TWO_WEIGHTS, keeps_elements, effects=None),
]  # fmt: skip


def _logistic(x: np.ndarray) -> np.ndarray:
    return (1 + np.tanh(x / 2)) / 2


def _gelu(x: np.ndarray) -> np.ndarray:
    return x * (1 + np.vectorize(math.erf)(x / math.sqrt(2))) / 2


_UNIT_INTERVAL = FixedOutput(1 / 256, -128, converter16=(2**-16, -32768))

UNARY = [
    OpSpec("logistic", "x", *EVERYWHERE, _UNIT_INTERVAL, Pointwise(_logistic), real_function),
    OpSpec("tanh", "input", *EVERYWHERE, FixedOutput(1 / 128, 0), computes(np.tanh), real_function),
    OpSpec("relu", "x", *EVERYWHERE, BY_CHANNEL, computes(lambda x: np.maximum(x, 0)), elementwise),
    OpSpec("relu6", "x", *EVERYWHERE, MOVES_UNCHECKED, Pointwise(lambda x: x.clip(0, 6)), elementwise),
    OpSpec("relu_n1_to_1", "x", *LITERT_8_BIT, Pointwise(lambda x: x.clip(-1, 1)), elementwise),
    OpSpec("relu_0_to_1", "x", *LITERT_8_BIT, Pointwise(lambda x: x.clip(0, 1)), elementwise),
    OpSpec("leaky_relu", "input", *EVERYWHERE, BY_CHANNEL, elementwise),
    OpSpec("hard_swish", "input", *ONLY_8_BIT, Pointwise(lambda x: x * (x + 3).clip(0, 6) / 6), elementwise),
    OpSpec("elu", "x", Kernels((8,), (8,)), SIGNED, Pointwise(lambda x: np.where(x < 0, np.expm1(x), x)), elementwise),
    OpSpec("gelu", "input", *ONLY_LITERT, Pointwise(_gelu), elementwise),
    OpSpec("abs", "x", *EVERYWHERE, SIGNED, BY_CHANNEL, computes(np.abs), keeps_shape),
    OpSpec("exp", "x", Quantizable(), Kernels(micro=()), SIGNED, computes(np.exp), keeps_elements),
    # LiteRT's int16 kernels for these three draw a straight line where they are steepest, near zero.
    OpSpec("rsqrt", "x", *ONLY_8_BIT, SIGNED, FailsBelowZero(), computes(lambda x: 1 / np.sqrt(x)), elementwise),
    OpSpec("sqrt", "x", Quantizable(), Kernels((8,), ()), SIGNED, FailsBelowZero(), computes(np.sqrt), real_function),
    OpSpec("log", "x", Quantizable(), Kernels((8,), ()), SIGNED, computes(np.log), keeps_elements),
    OpSpec("square", "x", computes(np.square), elementwise),
    OpSpec("neg", "x", computes(np.negative), elementwise),
    OpSpec("sin", "x", computes(np.sin), real_function),
    OpSpec("cos", "x", computes(np.cos), real_function),
    OpSpec("floor", "x", computes(np.floor), elementwise),
    OpSpec("ceil", "x", computes(np.ceil), elementwise),
    OpSpec("round", "x", Pointwise(np.rint), real_function),
    OpSpec("sign", "x", Pointwise(np.sign), elementwise),
]

BINARY = [
    OpSpec("add", "lhs rhs", *EVERYWHERE, InPlace(2), Linear(), BY_CHANNEL, Commutative(), computes(np.add, neutral=0),
           broadcasts, short=True),
    OpSpec("sub", "lhs rhs", *EVERYWHERE, InPlace(2), Linear(), BY_CHANNEL, computes(np.subtract, neutral=0),
           arithmetic, short=True),
    OpSpec("mul", "lhs rhs", *EVERYWHERE, InPlace(2), Linear(product=True), Commutative(),
           computes(np.multiply, neutral=1), arithmetic, short=True),
    # Its integer kernels stop the whole model when a divisor rounds to zero.
    OpSpec("div", "lhs rhs", Quantizable(), InPlace(2), computes(np.divide, neutral=1), arithmetic, short=True),
    OpSpec("prelu", "input alpha", *ONLY_8_BIT, Coefficients(1), arithmetic, keeps_elements),
    OpSpec("squared_difference", "lhs rhs", *ONLY_8_BIT, SIGNED, arithmetic, short=True),
    OpSpec("maximum", "lhs rhs", *EVERYWHERE, MOVES, BY_CHANNEL, Commutative(), computes(np.maximum), broadcasts),
    OpSpec("minimum", "lhs rhs", *EVERYWHERE, MOVES, BY_CHANNEL, Commutative(), computes(np.minimum), broadcasts),
    OpSpec("pow", "lhs rhs", computes(np.power), broadcasts, short=True),
    OpSpec("floor_div", "lhs rhs", Pointwise(np.floor_divide), arithmetic, short=True),
    OpSpec("floor_mod", "lhs rhs", Pointwise(np.remainder), arithmetic),
    OpSpec("add_n", "inputs*"),
    OpSpec("less", "lhs rhs", *ONLY_8_BIT, Compares(), arithmetic, short=True),
    OpSpec("less_equal", "lhs rhs", *ONLY_8_BIT, Compares(), arithmetic, short=True),
    OpSpec("greater", "lhs rhs", *ONLY_8_BIT, Compares(), arithmetic, short=True),
    OpSpec("greater_equal", "lhs rhs", *ONLY_8_BIT, Compares(), arithmetic, short=True),
    OpSpec("equal", "lhs rhs", *ONLY_8_BIT, Compares(), Commutative(), arithmetic),
    OpSpec("not_equal", "lhs rhs", Kernels((8,), (8,)), Compares(), Commutative(), arithmetic, short=True),
]  # fmt: skip

REDUCTIONS = [
    OpSpec("mean", "input axis", *EVERYWHERE, BY_CHANNEL, keeps_elements, shapes.reduces),
    OpSpec("sum", "input axes", *EVERYWHERE, BY_CHANNEL, keeps_elements, shapes.reduces),
    OpSpec("reduce_prod", "input axes", *ONLY_LITERT, SIGNED, keeps_elements, shapes.reduces),
    OpSpec("reduce_max", "input axes", *MICRO_8_BIT, MOVES, BY_CHANNEL, keeps_elements, shapes.reduces),
    OpSpec("reduce_min", "input axes", *MICRO_8_BIT, MOVES, BY_CHANNEL, keeps_elements, shapes.reduces),
    OpSpec("arg_max", "input dim", *ONLY_8_BIT, shapes.reduces),
    OpSpec("arg_min", "input dim", *ONLY_8_BIT, shapes.reduces),
    OpSpec("topk_v2", "input k:0", *ONLY_LITERT, MOVES, SIZED, keeps_elements, results=2),
]

_RESIZES = keeps_elements, shapes.has_length("size", 0, 2)

MOVEMENT = [
    OpSpec("reshape", "input shape", *EVERYWHERE, VIEWS, MOVES, SIZED, BY_CHANNEL, Rearranges(), folds.RESHAPES,
           shapes.reshapes),
    OpSpec("squeeze", "input", *EVERYWHERE, VIEWS, MOVES, BY_CHANNEL, folds.SQUEEZES),
    OpSpec("expand_dims", "input dim", *EVERYWHERE, VIEWS, MOVES, BY_CHANNEL, keeps_elements),
    OpSpec("broadcast_to", "input shape:1", *EVERYWHERE, MOVES, SIZED, keeps_elements),
    OpSpec("reverse_v2", "input axis:1", *EVERYWHERE, MOVES_UNCHECKED, folds.REVERSES, keeps_elements),
    OpSpec("transpose", "input perm:1", *EVERYWHERE, MOVES, Rearranges(permutation=1), folds.TRANSPOSES, indexed_by(1),
           shapes.transposes),
    OpSpec("slice", "input begin size", *EVERYWHERE, MOVES, ShapedBy((2,)), BY_CHANNEL, folds.SLICES, shapes.slices),
    OpSpec("strided_slice", "input begin:1 end:1 strides:1", *EVERYWHERE, MOVES, ShapedBy((1, 2, 3)), BY_CHANNEL,
           folds.STRIDES, keeps_elements),
    OpSpec("split", "split_dim value", *EVERYWHERE, MOVES, BY_CHANNEL, shapes.splits_evenly, results=None),
    OpSpec("split_v", "value size_splits:1 split_dim", *EVERYWHERE, MOVES, ShapedBy((1,)), BY_CHANNEL,
           shapes.splits_by_sizes, results=None),
    OpSpec("concatenation", "values*", *EVERYWHERE, BY_CHANNEL, SameScale(except_uint8=True), folds.CONCATENATES,
           shapes.concatenates),
    OpSpec("pack", "values*", *EVERYWHERE, MOVES, BY_CHANNEL, shapes.packs),
    OpSpec("unpack", "input", *EVERYWHERE, MOVES, BY_CHANNEL, shapes.unpacks, results=None),
    OpSpec("pad", "input padding:2", *EVERYWHERE, MOVES, Pads(), SIZED, BY_CHANNEL, folds.PADS, shapes.pads),
    OpSpec("padv2", "input padding:2 constant_values:0", *EVERYWHERE, MOVES, Pads(), SIZED, shapes.pads),
    OpSpec("mirror_pad", "input pad:2", *MICRO_8_BIT, MOVES, SIZED, BY_CHANNEL),
    OpSpec("select", "condition x y", *ONLY_LITERT, MOVES, selects),
    OpSpec("select_v2", "condition x y", *EVERYWHERE, MOVES, selects, broadcasts),
    OpSpec("dynamic_update_slice", "operand update start_indices", *EVERYWHERE, InPlace(), MOVES, BY_CHANNEL,
           keeps_elements),
    OpSpec("gather", "params:1+ indices", *MICRO_8_BIT, MOVES, DynamicRange((0,), kernel=False), shapes.gathers),
    OpSpec("gather_nd", "params indices", *MICRO_8_BIT, MOVES, keeps_elements),
    OpSpec("fill", "dims input", *MICRO_8_BIT, MOVES, ShapedBy((0,)), gives_elements_of(1)),
    OpSpec("tile", "input multiples", *ONLY_LITERT, MOVES, SIZED, shapes.tiles),
    OpSpec("resize_nearest_neighbor", "input:4 size:1", *EVERYWHERE, MOVES, SIZED, BY_CHANNEL, *_RESIZES),
    OpSpec("resize_bilinear", "input:4 size:1", *MICRO_8_BIT, AVERAGES, SIZED, BY_CHANNEL, *_RESIZES),
    OpSpec("space_to_batch_nd", "input block_shape paddings", *MICRO_8_BIT, MOVES, Pads(), ShapedBy((1, 2)),
           keeps_elements),
    OpSpec("batch_to_space_nd", "input block_shape:1 indices:2", *MICRO_8_BIT, MOVES, ShapedBy((1, 2)), keeps_elements),
    OpSpec("space_to_depth", "input", *ONLY_8_BIT, MOVES, keeps_elements),
    OpSpec("depth_to_space", "input", *ONLY_8_BIT, MOVES, keeps_elements),
    OpSpec("matrix_set_diag", "input:2+ diagonal", *LITERT_8_BIT, MOVES_UNCHECKED, keeps_elements),
    OpSpec("shape", "input", *EVERYWHERE),
]  # fmt: skip

# LiteRT's converter quantizes these too, though no runtime has an int8 kernel that minds the zero point.
CONVERTER_ONLY = [
    OpSpec("scatter_nd", "indices:1+ updates:1+ shape", Quantizable(), MOVES, gives_elements_of(1)),
    OpSpec("fake_quant", "input", Quantizable(), MOVES_UNCHECKED),
    OpSpec("matrix_diag", "input:1+", Quantizable(), keeps_elements),
    OpSpec("one_hot", "indices depth on_value off_value", Quantizable()),
    OpSpec("reverse_sequence", "input seq_lengths:1", Quantizable(), keeps_elements),
    OpSpec("sparse_to_dense", "sparse_indices output_shape sparse_values default_value", Quantizable(),
           gives_elements_of(2, 3)),
    OpSpec("unique", "input:1", Quantizable(), ShapedBy((0,)), results=2),
]  # fmt: skip

SPECS = {spec.name: spec for spec in (*LAYERS, *RECURRENT, *UNARY, *BINARY, *REDUCTIONS, *MOVEMENT, *CONVERTER_ONLY)}
