"""The ops that have no quantization traits, and so stay as they are. To give one traits, move it to the catalogue."""

from xdsl.traits import MemoryReadEffect, MemoryWriteEffect

from qopt.dialects.tfl import rules, shapes
from qopt.dialects.tfl.base import OpSpec
from qopt.dialects.tfl.folds import CONVERTS
from qopt.dialects.tfl.sparsity import fits_layout
from qopt.dialects.traits import ShapedBy, StateOperands

_DETECTIONS = "boxes:2 scores:1 max_output_size:0 iou_threshold:0 score_threshold:0"
_CORNERS = shapes.has_length("boxes", 1, 4)
_SEGMENTS = "input segment_ids num_segments"

_ROWS = [
    OpSpec("bitcast", "input"),
    OpSpec("bucketize", "input", rules.keeps_shape),
    OpSpec("densify", "input", rules.keeps_elements),
    OpSpec("local_response_normalization", "input:4", rules.elementwise),
    OpSpec("logical_not", "input", rules.takes_condition, rules.elementwise),
    OpSpec("rank", "input"),
    OpSpec("zeros_like", "input", rules.elementwise),
    OpSpec("complex_abs", "input", rules.keeps_shape, rules.takes_complex),
    OpSpec("imag", "input", rules.keeps_shape),
    OpSpec("real", "input", rules.keeps_shape),
    OpSpec("atan2", "lhs rhs", rules.operands_agree),
    OpSpec("bitwise_xor", "lhs rhs", rules.arithmetic),
    OpSpec("logical_and", "lhs rhs", rules.takes_condition, rules.broadcasts, short=True),
    OpSpec("logical_or", "lhs rhs", rules.takes_condition, rules.broadcasts, short=True),
    OpSpec("right_shift", "lhs rhs", rules.operands_agree),
    OpSpec("cumsum", "input axes:0", rules.keeps_elements, shapes.reduces),
    OpSpec("reduce_all", "input axes", shapes.reduces),
    OpSpec("reduce_any", "input axes", shapes.reduces),
    *(OpSpec(f"unsorted_segment_{kind}", _SEGMENTS, rules.keeps_elements) for kind in ("max", "min", "prod", "sum")),
    OpSpec("cast", "input", CONVERTS, rules.keeps_shape),
    OpSpec("broadcast_args", "s0:1 s1:1", rules.operands_agree, rules.keeps_elements),
    OpSpec("conv_3d_transpose", "output_shape:1 filter:5 input:5 bias?", shapes.convolves_volumes(4, 3)),
    OpSpec("dilate", "input dilations padding_value", rules.keeps_elements),
    OpSpec("non_max_suppression_v4", _DETECTIONS, _CORNERS, results=2),
    OpSpec("non_max_suppression_v5", f"{_DETECTIONS} sigma:0", _CORNERS, results=3),
    OpSpec("range", "start:0 limit:0 delta:0", ShapedBy((0, 1, 2)), rules.gives_elements_of(0, 1, 2)),
    OpSpec("where", "input", ShapedBy((0,))),
    OpSpec("rfft2d", "input fft_length"),
    OpSpec("segment_sum", "input segment_ids", ShapedBy((1,)), rules.keeps_elements),
    OpSpec("multinomial", "logits num_samples", effects=None),
    OpSpec("random_standard_normal", "shape", effects=None),
    OpSpec("random_uniform", "shape", effects=None),
    OpSpec("hashtable", "", effects=None),
    OpSpec("hashtable_find", "table keys default_value", effects=MemoryReadEffect()),
    OpSpec("hashtable_import", "table keys values", results=0, effects=MemoryWriteEffect()),
    OpSpec("hashtable_size", "table", effects=MemoryReadEffect()),
    OpSpec(
        "basic_lstm",
        "input:2 activation:2 weights:2 biases:1 state:2",
        results=4,
        defaults={"fused_activation_function": "TANH"},
    ),
    OpSpec("rnn", "input weights recurrent bias state", StateOperands((4,)), effects=None),
    OpSpec("bidirectional_sequence_rnn", "operands*", StateOperands((4, 8)), results=None, effects=None),
    OpSpec("bidirectional_sequence_lstm", "operands*", StateOperands((35, 36, 37, 38)), results=None, effects=None),
    OpSpec("pseudo_sparse_const", "", fits_layout, properties="compressed_data s_param value"),
    OpSpec("pseudo_sparse_qconst", "", fits_layout, properties="compressed_data qtype s_param value"),
    OpSpec("custom", "inputs*", results=None, effects=None, properties="custom_code custom_option"),
    OpSpec("external_const", "", properties="buffer_index? external_buffer?"),
    OpSpec("blockwise_quantize", "input", results=3, properties="block_shape range_dilation? scale_type symmetric?"),
    OpSpec("blockwise_dequantize", "input scales zero_points?", properties="block_shape symmetric?"),
    OpSpec("poly_call", "inputs*", results=None, effects=None, regions=None),
    OpSpec("custom_tf", "inputs*", results=None, effects=None, regions=1),
    OpSpec("NumericVerify", "input ref", effects=None, properties="log_if_failed? tolerance?"),
]

SPECS = {spec.name: spec for spec in _ROWS}
