"""The ops that have no quantization traits, and so stay as they are. To give one traits, move it to the catalogue."""

from xdsl.traits import MemoryReadEffect, MemoryWriteEffect

from qopt.dialects.tfl.base import OpSpec
from qopt.dialects.tfl.folds import CONVERTS
from qopt.dialects.traits import ShapedBy, StateOperands

_BY_OPERANDS = {
    "input": "bitcast bucketize complex_abs densify imag local_response_normalization logical_not rank real zeros_like",
    "lhs rhs": "atan2 bitwise_xor logical_and logical_or right_shift",
    "input axes": "cumsum reduce_all reduce_any",
    "input segment_ids num_segments": "unsorted_segment_max unsorted_segment_min unsorted_segment_prod "
    "unsorted_segment_sum",
}

_ROWS = [
    *(OpSpec(name, operands) for operands, names in _BY_OPERANDS.items() for name in names.split()),
    OpSpec("cast", "input", CONVERTS),
    OpSpec("broadcast_args", "s0 s1"),
    OpSpec("conv_3d_transpose", "output_shape filter input bias?"),
    OpSpec("dilate", "input dilations padding_value"),
    OpSpec("non_max_suppression_v4", "boxes scores max_output_size iou_threshold score_threshold", results=2),
    OpSpec("non_max_suppression_v5", "boxes scores max_output_size iou_threshold score_threshold sigma", results=3),
    OpSpec("range", "start limit delta", ShapedBy((0, 1, 2))),
    OpSpec("where", "input", ShapedBy((0,))),
    OpSpec("rfft2d", "input fft_length"),
    OpSpec("segment_sum", "input segment_ids", ShapedBy((1,))),
    OpSpec("multinomial", "logits num_samples", effects=None),
    OpSpec("random_standard_normal", "shape", effects=None),
    OpSpec("random_uniform", "shape", effects=None),
    OpSpec("hashtable", "", effects=None),
    OpSpec("hashtable_find", "table keys default_value", effects=MemoryReadEffect()),
    OpSpec("hashtable_import", "table keys values", results=0, effects=MemoryWriteEffect()),
    OpSpec("hashtable_size", "table", effects=MemoryReadEffect()),
    OpSpec(
        "basic_lstm", "input activation weights biases state", results=4, defaults={"fused_activation_function": "TANH"}
    ),
    OpSpec("rnn", "input weights recurrent bias state", StateOperands((4,)), effects=None),
    OpSpec("bidirectional_sequence_rnn", "operands*", StateOperands((4, 8)), results=None, effects=None),
    OpSpec("bidirectional_sequence_lstm", "operands*", StateOperands((35, 36, 37, 38)), results=None, effects=None),
    OpSpec("pseudo_sparse_const", "", properties="compressed_data s_param value"),
    OpSpec("pseudo_sparse_qconst", "", properties="compressed_data qtype s_param value"),
    OpSpec("custom", "inputs*", results=None, effects=None, properties="custom_code custom_option"),
    OpSpec("external_const", "", properties="buffer_index? external_buffer?"),
    OpSpec("blockwise_quantize", "input", results=3, properties="block_shape range_dilation? scale_type symmetric?"),
    OpSpec("blockwise_dequantize", "input scales zero_points?", properties="block_shape symmetric?"),
    OpSpec("poly_call", "inputs*", results=None, effects=None, regions=None),
    OpSpec("custom_tf", "inputs*", results=None, effects=None, regions=1),
    OpSpec("NumericVerify", "input ref", effects=None, properties="log_if_failed? tolerance?"),
]

SPECS = {spec.name: spec for spec in _ROWS}
