# Written by `python -m qopt.dialects.tfl.stubs`. Do not edit.
# ruff: noqa
# fmt: off
# pyright: reportIncompatibleMethodOverride=false

from collections.abc import Sequence
from typing import Any, Self

from xdsl.dialects.builtin import FloatAttr, IntegerAttr, LocationAttr, StringAttr, SymbolRefAttr
from xdsl.ir import Attribute, OpResult, SSAValue

from qopt.dialects.tfl.attributes import EnumAttr
from qopt.dialects.tfl.base import CatalogOp, TflOp as TflOp
from qopt.dialects.tfl.classes import op_class as op_class, op_names as op_names
from qopt.dialects.tfl.core import constant_value as constant_value
from qopt.dialects.tfl.core import ConstOp as ConstOp
from qopt.dialects.tfl.core import QConstOp as QConstOp
from qopt.dialects.tfl.core import NoValueOp as NoValueOp
from qopt.dialects.tfl.core import CallOnceOp as CallOnceOp
from qopt.dialects.tfl.core import WhileOp as WhileOp
from qopt.dialects.tfl.core import IfOp as IfOp
from qopt.dialects.tfl.core import YieldOp as YieldOp
from qopt.dialects.tfl.conversions import QuantizeOp as QuantizeOp
from qopt.dialects.tfl.conversions import DequantizeOp as DequantizeOp
from qopt.dialects.tfl.variables import VarHandleOp as VarHandleOp
from qopt.dialects.tfl.variables import ReadVariableOp as ReadVariableOp
from qopt.dialects.tfl.variables import AssignVariableOp as AssignVariableOp
from qopt.dialects.tfl.control import ControlNodeOp as ControlNodeOp
from qopt.dialects.tfl.composite import CompositeOp as CompositeOp

ATTRIBUTES: list[type[Attribute]]

class StablehloAbsOp(CatalogOp):
    """`stablehlo.abs`"""
    inputs: Sequence[SSAValue]
    output: OpResult
    outputs: Sequence[OpResult]

class StablehloAddOp(CatalogOp):
    """`stablehlo.add`"""
    inputs: Sequence[SSAValue]
    output: OpResult
    outputs: Sequence[OpResult]

class StablehloAndOp(CatalogOp):
    """`stablehlo.and`"""
    inputs: Sequence[SSAValue]
    output: OpResult
    outputs: Sequence[OpResult]

class StablehloBroadcastInDimOp(CatalogOp):
    """`stablehlo.broadcast_in_dim`"""
    broadcast_dimensions: Attribute | None
    inputs: Sequence[SSAValue]
    output: OpResult
    outputs: Sequence[OpResult]
    @classmethod
    def build(cls, operands: Sequence[SSAValue], result_types: Sequence[Attribute], location: LocationAttr | None = None, *, broadcast_dimensions: Any | Attribute = ...) -> Self: ...

class StablehloCaseOp(CatalogOp):
    """`stablehlo.case`"""
    branch: Attribute | None
    inputs: Sequence[SSAValue]
    output: OpResult
    outputs: Sequence[OpResult]
    @classmethod
    def build(cls, operands: Sequence[SSAValue], result_types: Sequence[Attribute], location: LocationAttr | None = None, *, branch: Any | Attribute = ...) -> Self: ...

class StablehloCbrtOp(CatalogOp):
    """`stablehlo.cbrt`"""
    inputs: Sequence[SSAValue]
    output: OpResult
    outputs: Sequence[OpResult]

class StablehloClampOp(CatalogOp):
    """`stablehlo.clamp`"""
    inputs: Sequence[SSAValue]
    output: OpResult
    outputs: Sequence[OpResult]

class StablehloCompareOp(CatalogOp):
    """`stablehlo.compare`"""
    comparison_direction: IntegerAttr | None
    compare_type: IntegerAttr | None
    inputs: Sequence[SSAValue]
    output: OpResult
    outputs: Sequence[OpResult]
    @classmethod
    def build(cls, operands: Sequence[SSAValue], result_types: Sequence[Attribute], location: LocationAttr | None = None, *, comparison_direction: int | Attribute = ..., compare_type: int | Attribute = ...) -> Self: ...

class StablehloConcatenateOp(CatalogOp):
    """`stablehlo.concatenate`"""
    dimension: IntegerAttr | None
    inputs: Sequence[SSAValue]
    output: OpResult
    outputs: Sequence[OpResult]
    @classmethod
    def build(cls, operands: Sequence[SSAValue], result_types: Sequence[Attribute], location: LocationAttr | None = None, *, dimension: int | Attribute = ...) -> Self: ...

class StablehloConvertOp(CatalogOp):
    """`stablehlo.convert`"""
    inputs: Sequence[SSAValue]
    output: OpResult
    outputs: Sequence[OpResult]

class StablehloConvolutionOp(CatalogOp):
    """`stablehlo.convolution`"""
    window_strides: Attribute | None
    padding: Attribute | None
    lhs_dilation: Attribute | None
    rhs_dilation: Attribute | None
    window_reversal: Attribute | None
    input_batch_dimension: IntegerAttr | None
    input_feature_dimension: IntegerAttr | None
    input_spatial_dimensions: Attribute | None
    kernel_input_feature_dimension: IntegerAttr | None
    kernel_output_feature_dimension: IntegerAttr | None
    kernel_spatial_dimensions: Attribute | None
    output_batch_dimension: IntegerAttr | None
    output_feature_dimension: IntegerAttr | None
    output_spatial_dimensions: Attribute | None
    feature_group_count: IntegerAttr | None
    batch_group_count: IntegerAttr | None
    precision_config: Attribute | None
    inputs: Sequence[SSAValue]
    output: OpResult
    outputs: Sequence[OpResult]
    @classmethod
    def build(cls, operands: Sequence[SSAValue], result_types: Sequence[Attribute], location: LocationAttr | None = None, *, window_strides: Any | Attribute = ..., padding: Any | Attribute = ..., lhs_dilation: Any | Attribute = ..., rhs_dilation: Any | Attribute = ..., window_reversal: Any | Attribute = ..., input_batch_dimension: int | Attribute = ..., input_feature_dimension: int | Attribute = ..., input_spatial_dimensions: Any | Attribute = ..., kernel_input_feature_dimension: int | Attribute = ..., kernel_output_feature_dimension: int | Attribute = ..., kernel_spatial_dimensions: Any | Attribute = ..., output_batch_dimension: int | Attribute = ..., output_feature_dimension: int | Attribute = ..., output_spatial_dimensions: Any | Attribute = ..., feature_group_count: int | Attribute = ..., batch_group_count: int | Attribute = ..., precision_config: Any | Attribute = ...) -> Self: ...

class StablehloCosineOp(CatalogOp):
    """`stablehlo.cosine`"""
    inputs: Sequence[SSAValue]
    output: OpResult
    outputs: Sequence[OpResult]

class StablehloCustomCallOp(CatalogOp):
    """`stablehlo.custom_call`"""
    call_target_name: StringAttr | None
    has_side_effect: IntegerAttr | None
    backend_config: StringAttr | None
    api_version: IntegerAttr | None
    called_computations: Attribute | None
    custom_attributes: Attribute | None
    inputs: Sequence[SSAValue]
    output: OpResult
    outputs: Sequence[OpResult]
    @classmethod
    def build(cls, operands: Sequence[SSAValue], result_types: Sequence[Attribute], location: LocationAttr | None = None, *, call_target_name: str | Attribute = ..., has_side_effect: bool | Attribute = ..., backend_config: str | Attribute = ..., api_version: int | Attribute = ..., called_computations: Any | Attribute = ..., custom_attributes: Any | Attribute = ...) -> Self: ...

class StablehloDivideOp(CatalogOp):
    """`stablehlo.divide`"""
    inputs: Sequence[SSAValue]
    output: OpResult
    outputs: Sequence[OpResult]

class StablehloDotGeneralOp(CatalogOp):
    """`stablehlo.dot_general`"""
    lhs_batching_dimensions: Attribute | None
    rhs_batching_dimensions: Attribute | None
    lhs_contracting_dimensions: Attribute | None
    rhs_contracting_dimensions: Attribute | None
    precision_config: Attribute | None
    inputs: Sequence[SSAValue]
    output: OpResult
    outputs: Sequence[OpResult]
    @classmethod
    def build(cls, operands: Sequence[SSAValue], result_types: Sequence[Attribute], location: LocationAttr | None = None, *, lhs_batching_dimensions: Any | Attribute = ..., rhs_batching_dimensions: Any | Attribute = ..., lhs_contracting_dimensions: Any | Attribute = ..., rhs_contracting_dimensions: Any | Attribute = ..., precision_config: Any | Attribute = ...) -> Self: ...

class StablehloDynamicSliceOp(CatalogOp):
    """`stablehlo.dynamic_slice`"""
    slice_sizes: Attribute | None
    inputs: Sequence[SSAValue]
    output: OpResult
    outputs: Sequence[OpResult]
    @classmethod
    def build(cls, operands: Sequence[SSAValue], result_types: Sequence[Attribute], location: LocationAttr | None = None, *, slice_sizes: Any | Attribute = ...) -> Self: ...

class StablehloDynamicUpdateSliceOp(CatalogOp):
    """`stablehlo.dynamic_update_slice`"""
    inputs: Sequence[SSAValue]
    output: OpResult
    outputs: Sequence[OpResult]

class StablehloExponentialOp(CatalogOp):
    """`stablehlo.exponential`"""
    inputs: Sequence[SSAValue]
    output: OpResult
    outputs: Sequence[OpResult]

class StablehloFloorOp(CatalogOp):
    """`stablehlo.floor`"""
    inputs: Sequence[SSAValue]
    output: OpResult
    outputs: Sequence[OpResult]

class StablehloGatherOp(CatalogOp):
    """`stablehlo.gather`"""
    offset_dims: Attribute | None
    collapsed_slice_dims: Attribute | None
    start_index_map: Attribute | None
    index_vector_dim: IntegerAttr | None
    slice_sizes: Attribute | None
    indices_are_sorted: IntegerAttr | None
    inputs: Sequence[SSAValue]
    output: OpResult
    outputs: Sequence[OpResult]
    @classmethod
    def build(cls, operands: Sequence[SSAValue], result_types: Sequence[Attribute], location: LocationAttr | None = None, *, offset_dims: Any | Attribute = ..., collapsed_slice_dims: Any | Attribute = ..., start_index_map: Any | Attribute = ..., index_vector_dim: int | Attribute = ..., slice_sizes: Any | Attribute = ..., indices_are_sorted: bool | Attribute = ...) -> Self: ...

class StablehloIotaOp(CatalogOp):
    """`stablehlo.iota`"""
    iota_dimension: IntegerAttr | None
    inputs: Sequence[SSAValue]
    output: OpResult
    outputs: Sequence[OpResult]
    @classmethod
    def build(cls, operands: Sequence[SSAValue], result_types: Sequence[Attribute], location: LocationAttr | None = None, *, iota_dimension: int | Attribute = ...) -> Self: ...

class StablehloLogOp(CatalogOp):
    """`stablehlo.log`"""
    inputs: Sequence[SSAValue]
    output: OpResult
    outputs: Sequence[OpResult]

class StablehloLogisticOp(CatalogOp):
    """`stablehlo.logistic`"""
    inputs: Sequence[SSAValue]
    output: OpResult
    outputs: Sequence[OpResult]

class StablehloMaximumOp(CatalogOp):
    """`stablehlo.maximum`"""
    inputs: Sequence[SSAValue]
    output: OpResult
    outputs: Sequence[OpResult]

class StablehloMinimumOp(CatalogOp):
    """`stablehlo.minimum`"""
    inputs: Sequence[SSAValue]
    output: OpResult
    outputs: Sequence[OpResult]

class StablehloMultiplyOp(CatalogOp):
    """`stablehlo.multiply`"""
    inputs: Sequence[SSAValue]
    output: OpResult
    outputs: Sequence[OpResult]

class StablehloNegateOp(CatalogOp):
    """`stablehlo.negate`"""
    inputs: Sequence[SSAValue]
    output: OpResult
    outputs: Sequence[OpResult]

class StablehloOrOp(CatalogOp):
    """`stablehlo.or`"""
    inputs: Sequence[SSAValue]
    output: OpResult
    outputs: Sequence[OpResult]

class StablehloPadOp(CatalogOp):
    """`stablehlo.pad`"""
    edge_padding_low: Attribute | None
    edge_padding_high: Attribute | None
    interior_padding: Attribute | None
    inputs: Sequence[SSAValue]
    output: OpResult
    outputs: Sequence[OpResult]
    @classmethod
    def build(cls, operands: Sequence[SSAValue], result_types: Sequence[Attribute], location: LocationAttr | None = None, *, edge_padding_low: Any | Attribute = ..., edge_padding_high: Any | Attribute = ..., interior_padding: Any | Attribute = ...) -> Self: ...

class StablehloPowerOp(CatalogOp):
    """`stablehlo.power`"""
    inputs: Sequence[SSAValue]
    output: OpResult
    outputs: Sequence[OpResult]

class StablehloReduceOp(CatalogOp):
    """`stablehlo.reduce`"""
    dimensions: Attribute | None
    body: SymbolRefAttr
    inputs: Sequence[SSAValue]
    output: OpResult
    outputs: Sequence[OpResult]
    @classmethod
    def build(cls, operands: Sequence[SSAValue], result_types: Sequence[Attribute], location: LocationAttr | None = None, *, dimensions: Any | Attribute = ..., body: str | Attribute = ...) -> Self: ...

class StablehloReduceWindowOp(CatalogOp):
    """`stablehlo.reduce_window`"""
    window_dimensions: Attribute | None
    window_strides: Attribute | None
    base_dilations: Attribute | None
    window_dilations: Attribute | None
    padding: Attribute | None
    body: SymbolRefAttr
    inputs: Sequence[SSAValue]
    output: OpResult
    outputs: Sequence[OpResult]
    @classmethod
    def build(cls, operands: Sequence[SSAValue], result_types: Sequence[Attribute], location: LocationAttr | None = None, *, window_dimensions: Any | Attribute = ..., window_strides: Any | Attribute = ..., base_dilations: Any | Attribute = ..., window_dilations: Any | Attribute = ..., padding: Any | Attribute = ..., body: str | Attribute = ...) -> Self: ...

class StablehloRemainderOp(CatalogOp):
    """`stablehlo.remainder`"""
    inputs: Sequence[SSAValue]
    output: OpResult
    outputs: Sequence[OpResult]

class StablehloReshapeOp(CatalogOp):
    """`stablehlo.reshape`"""
    inputs: Sequence[SSAValue]
    output: OpResult
    outputs: Sequence[OpResult]

class StablehloRngBitGeneratorOp(CatalogOp):
    """`stablehlo.rng_bit_generator`"""
    algorithm: IntegerAttr | None
    inputs: Sequence[SSAValue]
    output: OpResult
    outputs: Sequence[OpResult]
    @classmethod
    def build(cls, operands: Sequence[SSAValue], result_types: Sequence[Attribute], location: LocationAttr | None = None, *, algorithm: int | Attribute = ...) -> Self: ...

class StablehloRsqrtOp(CatalogOp):
    """`stablehlo.rsqrt`"""
    inputs: Sequence[SSAValue]
    output: OpResult
    outputs: Sequence[OpResult]

class StablehloScatterOp(CatalogOp):
    """`stablehlo.scatter`"""
    indices_are_sorted: IntegerAttr | None
    update_window_dims: Attribute | None
    inserted_window_dims: Attribute | None
    scatter_dims_to_operand_dims: Attribute | None
    index_vector_dim: IntegerAttr | None
    unique_indices: IntegerAttr | None
    update_computation: SymbolRefAttr
    inputs: Sequence[SSAValue]
    output: OpResult
    outputs: Sequence[OpResult]
    @classmethod
    def build(cls, operands: Sequence[SSAValue], result_types: Sequence[Attribute], location: LocationAttr | None = None, *, indices_are_sorted: bool | Attribute = ..., update_window_dims: Any | Attribute = ..., inserted_window_dims: Any | Attribute = ..., scatter_dims_to_operand_dims: Any | Attribute = ..., index_vector_dim: int | Attribute = ..., unique_indices: bool | Attribute = ..., update_computation: str | Attribute = ...) -> Self: ...

class StablehloSelectOp(CatalogOp):
    """`stablehlo.select`"""
    inputs: Sequence[SSAValue]
    output: OpResult
    outputs: Sequence[OpResult]

class StablehloShiftLeftOp(CatalogOp):
    """`stablehlo.shift_left`"""
    inputs: Sequence[SSAValue]
    output: OpResult
    outputs: Sequence[OpResult]

class StablehloSliceOp(CatalogOp):
    """`stablehlo.slice`"""
    start_indices: Attribute | None
    limit_indices: Attribute | None
    strides: Attribute | None
    inputs: Sequence[SSAValue]
    output: OpResult
    outputs: Sequence[OpResult]
    @classmethod
    def build(cls, operands: Sequence[SSAValue], result_types: Sequence[Attribute], location: LocationAttr | None = None, *, start_indices: Any | Attribute = ..., limit_indices: Any | Attribute = ..., strides: Any | Attribute = ...) -> Self: ...

class StablehloSortOp(CatalogOp):
    """`stablehlo.sort`"""
    dimension: IntegerAttr | None
    is_stable: IntegerAttr | None
    comparator: SymbolRefAttr
    inputs: Sequence[SSAValue]
    output: OpResult
    outputs: Sequence[OpResult]
    @classmethod
    def build(cls, operands: Sequence[SSAValue], result_types: Sequence[Attribute], location: LocationAttr | None = None, *, dimension: int | Attribute = ..., is_stable: bool | Attribute = ..., comparator: str | Attribute = ...) -> Self: ...

class StablehloSubtractOp(CatalogOp):
    """`stablehlo.subtract`"""
    inputs: Sequence[SSAValue]
    output: OpResult
    outputs: Sequence[OpResult]

class StablehloTanhOp(CatalogOp):
    """`stablehlo.tanh`"""
    inputs: Sequence[SSAValue]
    output: OpResult
    outputs: Sequence[OpResult]

class StablehloTransposeOp(CatalogOp):
    """`stablehlo.transpose`"""
    permutation: Attribute | None
    inputs: Sequence[SSAValue]
    output: OpResult
    outputs: Sequence[OpResult]
    @classmethod
    def build(cls, operands: Sequence[SSAValue], result_types: Sequence[Attribute], location: LocationAttr | None = None, *, permutation: Any | Attribute = ...) -> Self: ...

class StablehloWhileOp(CatalogOp):
    """`stablehlo.while`"""
    cond: SymbolRefAttr
    body: SymbolRefAttr
    inputs: Sequence[SSAValue]
    output: OpResult
    outputs: Sequence[OpResult]
    @classmethod
    def build(cls, operands: Sequence[SSAValue], result_types: Sequence[Attribute], location: LocationAttr | None = None, *, cond: str | Attribute = ..., body: str | Attribute = ...) -> Self: ...

class NumericVerifyOp(CatalogOp):
    """`tfl.NumericVerify`"""
    log_if_failed: Attribute | None
    tolerance: Attribute | None
    input: SSAValue
    ref: SSAValue
    output: OpResult
    @classmethod
    def build(cls, operands: Sequence[SSAValue], result_types: Sequence[Attribute], location: LocationAttr | None = None, *, log_if_failed: Any | Attribute = ..., tolerance: Any | Attribute = ...) -> Self: ...

class AbsOp(CatalogOp):
    """`tfl.abs`"""
    x: SSAValue
    output: OpResult

class AddOp(CatalogOp):
    """`tfl.add`"""
    fused_activation_function: StringAttr
    lhs: SSAValue
    rhs: SSAValue
    output: OpResult
    @classmethod
    def build(cls, operands: Sequence[SSAValue], result_types: Sequence[Attribute], location: LocationAttr | None = None, *, fused_activation_function: str | Attribute = ...) -> Self: ...

class AddNOp(CatalogOp):
    """`tfl.add_n`"""
    inputs: Sequence[SSAValue]
    output: OpResult

class ArgMaxOp(CatalogOp):
    """`tfl.arg_max`"""
    input: SSAValue
    dim: SSAValue
    output: OpResult

class ArgMinOp(CatalogOp):
    """`tfl.arg_min`"""
    input: SSAValue
    dim: SSAValue
    output: OpResult

class Atan2Op(CatalogOp):
    """`tfl.atan2`"""
    lhs: SSAValue
    rhs: SSAValue
    output: OpResult

class AveragePool2DOp(CatalogOp):
    """`tfl.average_pool_2d`"""
    padding: StringAttr
    stride_w: IntegerAttr
    stride_h: IntegerAttr
    filter_width: IntegerAttr
    filter_height: IntegerAttr
    fused_activation_function: StringAttr
    input: SSAValue
    output: OpResult
    @classmethod
    def build(cls, operands: Sequence[SSAValue], result_types: Sequence[Attribute], location: LocationAttr | None = None, *, padding: str | Attribute = ..., stride_w: int | Attribute = ..., stride_h: int | Attribute = ..., filter_width: int | Attribute = ..., filter_height: int | Attribute = ..., fused_activation_function: str | Attribute = ...) -> Self: ...

class BasicLSTMOp(CatalogOp):
    """`tfl.basic_lstm`"""
    fused_activation_function: StringAttr
    cell_clip: FloatAttr | None
    proj_clip: FloatAttr | None
    kernel_type: EnumAttr | None
    input: SSAValue
    activation: SSAValue
    weights: SSAValue
    biases: SSAValue
    state: SSAValue
    output: OpResult
    outputs: Sequence[OpResult]
    @classmethod
    def build(cls, operands: Sequence[SSAValue], result_types: Sequence[Attribute], location: LocationAttr | None = None, *, fused_activation_function: str | Attribute = ..., cell_clip: float | Attribute = ..., proj_clip: float | Attribute = ..., kernel_type: str | Attribute = ...) -> Self: ...

class BatchMatMulOp(CatalogOp):
    """`tfl.batch_matmul`"""
    adj_x: IntegerAttr | None
    adj_y: IntegerAttr | None
    asymmetric_quantize_inputs: IntegerAttr | None
    x: SSAValue
    y: SSAValue
    output: OpResult
    @classmethod
    def build(cls, operands: Sequence[SSAValue], result_types: Sequence[Attribute], location: LocationAttr | None = None, *, adj_x: bool | Attribute = ..., adj_y: bool | Attribute = ..., asymmetric_quantize_inputs: bool | Attribute = ...) -> Self: ...

class BatchToSpaceNdOp(CatalogOp):
    """`tfl.batch_to_space_nd`"""
    input: SSAValue
    block_shape: SSAValue
    indices: SSAValue
    output: OpResult

class BidirectionalSequenceLSTMOp(CatalogOp):
    """`tfl.bidirectional_sequence_lstm`"""
    fused_activation_function: StringAttr
    cell_clip: FloatAttr | None
    proj_clip: FloatAttr | None
    merge_outputs: IntegerAttr
    time_major: IntegerAttr
    asymmetric_quantize_inputs: IntegerAttr | None
    output: OpResult
    outputs: Sequence[OpResult]
    @classmethod
    def build(cls, operands: Sequence[SSAValue], result_types: Sequence[Attribute], location: LocationAttr | None = None, *, fused_activation_function: str | Attribute = ..., cell_clip: float | Attribute = ..., proj_clip: float | Attribute = ..., merge_outputs: bool | Attribute = ..., time_major: bool | Attribute = ..., asymmetric_quantize_inputs: bool | Attribute = ...) -> Self: ...

class BidirectionalSequenceRNNOp(CatalogOp):
    """`tfl.bidirectional_sequence_rnn`"""
    time_major: IntegerAttr
    fused_activation_function: StringAttr
    merge_outputs: IntegerAttr
    asymmetric_quantize_inputs: IntegerAttr | None
    output: OpResult
    outputs: Sequence[OpResult]
    @classmethod
    def build(cls, operands: Sequence[SSAValue], result_types: Sequence[Attribute], location: LocationAttr | None = None, *, time_major: bool | Attribute = ..., fused_activation_function: str | Attribute = ..., merge_outputs: bool | Attribute = ..., asymmetric_quantize_inputs: bool | Attribute = ...) -> Self: ...

class BitcastOp(CatalogOp):
    """`tfl.bitcast`"""
    input: SSAValue
    output: OpResult

class BitwiseXorOp(CatalogOp):
    """`tfl.bitwise_xor`"""
    lhs: SSAValue
    rhs: SSAValue
    output: OpResult

class BlockwiseDequantizeOp(CatalogOp):
    """`tfl.blockwise_dequantize`"""
    block_shape: Attribute
    symmetric: Attribute | None
    input: SSAValue
    scales: SSAValue
    zero_points: SSAValue
    output: OpResult
    @classmethod
    def build(cls, operands: Sequence[SSAValue], result_types: Sequence[Attribute], location: LocationAttr | None = None, *, block_shape: Any | Attribute = ..., symmetric: Any | Attribute = ...) -> Self: ...

class BlockwiseQuantizeOp(CatalogOp):
    """`tfl.blockwise_quantize`"""
    block_shape: Attribute
    range_dilation: Attribute | None
    scale_type: Attribute
    symmetric: Attribute | None
    input: SSAValue
    output: OpResult
    outputs: Sequence[OpResult]
    @classmethod
    def build(cls, operands: Sequence[SSAValue], result_types: Sequence[Attribute], location: LocationAttr | None = None, *, block_shape: Any | Attribute = ..., range_dilation: Any | Attribute = ..., scale_type: Any | Attribute = ..., symmetric: Any | Attribute = ...) -> Self: ...

class BroadcastArgsOp(CatalogOp):
    """`tfl.broadcast_args`"""
    s0: SSAValue
    s1: SSAValue
    output: OpResult

class BroadcastToOp(CatalogOp):
    """`tfl.broadcast_to`"""
    input: SSAValue
    shape: SSAValue
    output: OpResult

class BucketizeOp(CatalogOp):
    """`tfl.bucketize`"""
    boundaries: Attribute
    input: SSAValue
    output: OpResult
    @classmethod
    def build(cls, operands: Sequence[SSAValue], result_types: Sequence[Attribute], location: LocationAttr | None = None, *, boundaries: Any | Attribute = ...) -> Self: ...

class CallOp(CatalogOp):
    """`tfl.call`"""
    subgraph: SymbolRefAttr
    inputs: Sequence[SSAValue]
    output: OpResult
    outputs: Sequence[OpResult]
    @classmethod
    def build(cls, operands: Sequence[SSAValue], result_types: Sequence[Attribute], location: LocationAttr | None = None, *, subgraph: str | Attribute = ...) -> Self: ...

class CastOp(CatalogOp):
    """`tfl.cast`"""
    input: SSAValue
    output: OpResult

class CeilOp(CatalogOp):
    """`tfl.ceil`"""
    x: SSAValue
    output: OpResult

class ComplexAbsOp(CatalogOp):
    """`tfl.complex_abs`"""
    input: SSAValue
    output: OpResult

class ConcatEmbeddingsOp(CatalogOp):
    """`tfl.concat_embeddings`"""
    num_channels: IntegerAttr
    num_columns_per_channel: Attribute
    embedding_dim_per_channel: Attribute
    inputs: Sequence[SSAValue]
    output: OpResult
    outputs: Sequence[OpResult]
    @classmethod
    def build(cls, operands: Sequence[SSAValue], result_types: Sequence[Attribute], location: LocationAttr | None = None, *, num_channels: int | Attribute = ..., num_columns_per_channel: Any | Attribute = ..., embedding_dim_per_channel: Any | Attribute = ...) -> Self: ...

class ConcatenationOp(CatalogOp):
    """`tfl.concatenation`"""
    axis: IntegerAttr
    fused_activation_function: StringAttr
    values: Sequence[SSAValue]
    output: OpResult
    @classmethod
    def build(cls, operands: Sequence[SSAValue], result_types: Sequence[Attribute], location: LocationAttr | None = None, *, axis: int | Attribute = ..., fused_activation_function: str | Attribute = ...) -> Self: ...

class Conv2DOp(CatalogOp):
    """`tfl.conv_2d`"""
    padding: StringAttr
    stride_w: IntegerAttr
    stride_h: IntegerAttr
    fused_activation_function: StringAttr
    dilation_w_factor: IntegerAttr
    dilation_h_factor: IntegerAttr
    input: SSAValue
    filter: SSAValue
    bias: SSAValue
    output: OpResult
    @classmethod
    def build(cls, operands: Sequence[SSAValue], result_types: Sequence[Attribute], location: LocationAttr | None = None, *, padding: str | Attribute = ..., stride_w: int | Attribute = ..., stride_h: int | Attribute = ..., fused_activation_function: str | Attribute = ..., dilation_w_factor: int | Attribute = ..., dilation_h_factor: int | Attribute = ...) -> Self: ...

class Conv3DOp(CatalogOp):
    """`tfl.conv_3d`"""
    padding: StringAttr
    stride_d: IntegerAttr
    stride_w: IntegerAttr
    stride_h: IntegerAttr
    fused_activation_function: StringAttr
    dilation_d_factor: IntegerAttr
    dilation_w_factor: IntegerAttr
    dilation_h_factor: IntegerAttr
    input: SSAValue
    filter: SSAValue
    bias: SSAValue
    output: OpResult
    @classmethod
    def build(cls, operands: Sequence[SSAValue], result_types: Sequence[Attribute], location: LocationAttr | None = None, *, padding: str | Attribute = ..., stride_d: int | Attribute = ..., stride_w: int | Attribute = ..., stride_h: int | Attribute = ..., fused_activation_function: str | Attribute = ..., dilation_d_factor: int | Attribute = ..., dilation_w_factor: int | Attribute = ..., dilation_h_factor: int | Attribute = ...) -> Self: ...

class Conv3DTransposeOp(CatalogOp):
    """`tfl.conv_3d_transpose`"""
    padding: StringAttr
    stride_d: IntegerAttr
    stride_w: IntegerAttr
    stride_h: IntegerAttr
    fused_activation_function: StringAttr
    dilation_d_factor: IntegerAttr
    dilation_w_factor: IntegerAttr
    dilation_h_factor: IntegerAttr
    output_shape: SSAValue
    filter: SSAValue
    input: SSAValue
    bias: SSAValue
    output: OpResult
    @classmethod
    def build(cls, operands: Sequence[SSAValue], result_types: Sequence[Attribute], location: LocationAttr | None = None, *, padding: str | Attribute = ..., stride_d: int | Attribute = ..., stride_w: int | Attribute = ..., stride_h: int | Attribute = ..., fused_activation_function: str | Attribute = ..., dilation_d_factor: int | Attribute = ..., dilation_w_factor: int | Attribute = ..., dilation_h_factor: int | Attribute = ...) -> Self: ...

class CosOp(CatalogOp):
    """`tfl.cos`"""
    x: SSAValue
    output: OpResult

class CumsumOp(CatalogOp):
    """`tfl.cumsum`"""
    exclusive: IntegerAttr | None
    reverse: IntegerAttr | None
    input: SSAValue
    axes: SSAValue
    output: OpResult
    @classmethod
    def build(cls, operands: Sequence[SSAValue], result_types: Sequence[Attribute], location: LocationAttr | None = None, *, exclusive: bool | Attribute = ..., reverse: bool | Attribute = ...) -> Self: ...

class CustomOp(CatalogOp):
    """`tfl.custom`"""
    custom_code: Attribute
    custom_option: Attribute
    inputs: Sequence[SSAValue]
    output: OpResult
    outputs: Sequence[OpResult]
    @classmethod
    def build(cls, operands: Sequence[SSAValue], result_types: Sequence[Attribute], location: LocationAttr | None = None, *, custom_code: Any | Attribute = ..., custom_option: Any | Attribute = ...) -> Self: ...

class CustomTfOp(CatalogOp):
    """`tfl.custom_tf`"""
    inputs: Sequence[SSAValue]
    output: OpResult
    outputs: Sequence[OpResult]

class DelegateOp(CatalogOp):
    """`tfl.delegate`"""
    inputs: Sequence[SSAValue]
    output: OpResult
    outputs: Sequence[OpResult]

class DensifyOp(CatalogOp):
    """`tfl.densify`"""
    input: SSAValue
    output: OpResult

class DepthToSpaceOp(CatalogOp):
    """`tfl.depth_to_space`"""
    block_size: IntegerAttr
    input: SSAValue
    output: OpResult
    @classmethod
    def build(cls, operands: Sequence[SSAValue], result_types: Sequence[Attribute], location: LocationAttr | None = None, *, block_size: int | Attribute = ...) -> Self: ...

class DepthwiseConv2DOp(CatalogOp):
    """`tfl.depthwise_conv_2d`"""
    padding: StringAttr
    stride_w: IntegerAttr
    stride_h: IntegerAttr
    depth_multiplier: IntegerAttr
    fused_activation_function: StringAttr
    dilation_w_factor: IntegerAttr
    dilation_h_factor: IntegerAttr
    input: SSAValue
    filter: SSAValue
    bias: SSAValue
    output: OpResult
    @classmethod
    def build(cls, operands: Sequence[SSAValue], result_types: Sequence[Attribute], location: LocationAttr | None = None, *, padding: str | Attribute = ..., stride_w: int | Attribute = ..., stride_h: int | Attribute = ..., depth_multiplier: int | Attribute = ..., fused_activation_function: str | Attribute = ..., dilation_w_factor: int | Attribute = ..., dilation_h_factor: int | Attribute = ...) -> Self: ...

class DilateOp(CatalogOp):
    """`tfl.dilate`"""
    input: SSAValue
    dilations: SSAValue
    padding_value: SSAValue
    output: OpResult

class DivOp(CatalogOp):
    """`tfl.div`"""
    fused_activation_function: StringAttr
    lhs: SSAValue
    rhs: SSAValue
    output: OpResult
    @classmethod
    def build(cls, operands: Sequence[SSAValue], result_types: Sequence[Attribute], location: LocationAttr | None = None, *, fused_activation_function: str | Attribute = ...) -> Self: ...

class DynamicUpdateSliceOp(CatalogOp):
    """`tfl.dynamic_update_slice`"""
    operand: SSAValue
    update: SSAValue
    start_indices: SSAValue
    output: OpResult

class EluOp(CatalogOp):
    """`tfl.elu`"""
    x: SSAValue
    output: OpResult

class EmbeddingLookupOp(CatalogOp):
    """`tfl.embedding_lookup`"""
    lookup: SSAValue
    value: SSAValue
    output: OpResult

class EmbeddingLookupSparseOp(CatalogOp):
    """`tfl.embedding_lookup_sparse`"""
    combiner: IntegerAttr
    inputs: Sequence[SSAValue]
    output: OpResult
    outputs: Sequence[OpResult]
    @classmethod
    def build(cls, operands: Sequence[SSAValue], result_types: Sequence[Attribute], location: LocationAttr | None = None, *, combiner: int | Attribute = ...) -> Self: ...

class EqualOp(CatalogOp):
    """`tfl.equal`"""
    lhs: SSAValue
    rhs: SSAValue
    output: OpResult

class ExpOp(CatalogOp):
    """`tfl.exp`"""
    x: SSAValue
    output: OpResult

class ExpandDimsOp(CatalogOp):
    """`tfl.expand_dims`"""
    input: SSAValue
    dim: SSAValue
    output: OpResult

class ExternalConstOp(CatalogOp):
    """`tfl.external_const`"""
    buffer_index: Attribute | None
    external_buffer: Attribute | None
    output: OpResult
    @classmethod
    def build(cls, operands: Sequence[SSAValue], result_types: Sequence[Attribute], location: LocationAttr | None = None, *, buffer_index: Any | Attribute = ..., external_buffer: Any | Attribute = ...) -> Self: ...

class FakeQuantOp(CatalogOp):
    """`tfl.fake_quant`"""
    min: FloatAttr
    max: FloatAttr
    num_bits: IntegerAttr
    narrow_range: IntegerAttr
    input: SSAValue
    output: OpResult
    @classmethod
    def build(cls, operands: Sequence[SSAValue], result_types: Sequence[Attribute], location: LocationAttr | None = None, *, min: float | Attribute = ..., max: float | Attribute = ..., num_bits: int | Attribute = ..., narrow_range: bool | Attribute = ...) -> Self: ...

class FillOp(CatalogOp):
    """`tfl.fill`"""
    dims: SSAValue
    input: SSAValue
    output: OpResult

class FloorOp(CatalogOp):
    """`tfl.floor`"""
    x: SSAValue
    output: OpResult

class FloorDivOp(CatalogOp):
    """`tfl.floor_div`"""
    lhs: SSAValue
    rhs: SSAValue
    output: OpResult

class FloorModOp(CatalogOp):
    """`tfl.floor_mod`"""
    lhs: SSAValue
    rhs: SSAValue
    output: OpResult

class FullyConnectedOp(CatalogOp):
    """`tfl.fully_connected`"""
    fused_activation_function: StringAttr
    weights_format: StringAttr
    keep_num_dims: IntegerAttr
    asymmetric_quantize_inputs: IntegerAttr | None
    input: SSAValue
    filter: SSAValue
    bias: SSAValue
    output: OpResult
    outputs: Sequence[OpResult]
    @classmethod
    def build(cls, operands: Sequence[SSAValue], result_types: Sequence[Attribute], location: LocationAttr | None = None, *, fused_activation_function: str | Attribute = ..., weights_format: str | Attribute = ..., keep_num_dims: bool | Attribute = ..., asymmetric_quantize_inputs: bool | Attribute = ...) -> Self: ...

class GatherOp(CatalogOp):
    """`tfl.gather`"""
    axis: IntegerAttr
    batch_dims: IntegerAttr | None
    params: SSAValue
    indices: SSAValue
    output: OpResult
    @classmethod
    def build(cls, operands: Sequence[SSAValue], result_types: Sequence[Attribute], location: LocationAttr | None = None, *, axis: int | Attribute = ..., batch_dims: int | Attribute = ...) -> Self: ...

class GatherNdOp(CatalogOp):
    """`tfl.gather_nd`"""
    params: SSAValue
    indices: SSAValue
    output: OpResult

class GeluOp(CatalogOp):
    """`tfl.gelu`"""
    approximate: IntegerAttr | None
    input: SSAValue
    output: OpResult
    @classmethod
    def build(cls, operands: Sequence[SSAValue], result_types: Sequence[Attribute], location: LocationAttr | None = None, *, approximate: bool | Attribute = ...) -> Self: ...

class GreaterOp(CatalogOp):
    """`tfl.greater`"""
    lhs: SSAValue
    rhs: SSAValue
    output: OpResult

class GreaterEqualOp(CatalogOp):
    """`tfl.greater_equal`"""
    lhs: SSAValue
    rhs: SSAValue
    output: OpResult

class HardSwishOp(CatalogOp):
    """`tfl.hard_swish`"""
    input: SSAValue
    output: OpResult

class HashtableOp(CatalogOp):
    """`tfl.hashtable`"""
    table_id: IntegerAttr
    key_dtype: Attribute
    value_dtype: Attribute
    output: OpResult
    @classmethod
    def build(cls, operands: Sequence[SSAValue], result_types: Sequence[Attribute], location: LocationAttr | None = None, *, table_id: int | Attribute = ..., key_dtype: Any | Attribute = ..., value_dtype: Any | Attribute = ...) -> Self: ...

class HashtableFindOp(CatalogOp):
    """`tfl.hashtable_find`"""
    table: SSAValue
    keys: SSAValue
    default_value: SSAValue
    output: OpResult

class HashtableImportOp(CatalogOp):
    """`tfl.hashtable_import`"""
    table: SSAValue
    keys: SSAValue
    values: SSAValue

class HashtableLookupOp(CatalogOp):
    """`tfl.hashtable_lookup`"""
    inputs: Sequence[SSAValue]
    output: OpResult
    outputs: Sequence[OpResult]

class HashtableSizeOp(CatalogOp):
    """`tfl.hashtable_size`"""
    table: SSAValue
    output: OpResult

class ImagOp(CatalogOp):
    """`tfl.imag`"""
    input: SSAValue
    output: OpResult

class L2NormalizationOp(CatalogOp):
    """`tfl.l2_normalization`"""
    fused_activation_function: StringAttr
    input: SSAValue
    output: OpResult
    @classmethod
    def build(cls, operands: Sequence[SSAValue], result_types: Sequence[Attribute], location: LocationAttr | None = None, *, fused_activation_function: str | Attribute = ...) -> Self: ...

class L2Pool2DOp(CatalogOp):
    """`tfl.l2_pool_2d`"""
    padding: StringAttr
    stride_w: IntegerAttr
    stride_h: IntegerAttr
    filter_width: IntegerAttr
    filter_height: IntegerAttr
    fused_activation_function: StringAttr
    inputs: Sequence[SSAValue]
    output: OpResult
    outputs: Sequence[OpResult]
    @classmethod
    def build(cls, operands: Sequence[SSAValue], result_types: Sequence[Attribute], location: LocationAttr | None = None, *, padding: str | Attribute = ..., stride_w: int | Attribute = ..., stride_h: int | Attribute = ..., filter_width: int | Attribute = ..., filter_height: int | Attribute = ..., fused_activation_function: str | Attribute = ...) -> Self: ...

class LeakyReluOp(CatalogOp):
    """`tfl.leaky_relu`"""
    alpha: FloatAttr
    input: SSAValue
    output: OpResult
    @classmethod
    def build(cls, operands: Sequence[SSAValue], result_types: Sequence[Attribute], location: LocationAttr | None = None, *, alpha: float | Attribute = ...) -> Self: ...

class LessOp(CatalogOp):
    """`tfl.less`"""
    lhs: SSAValue
    rhs: SSAValue
    output: OpResult

class LessEqualOp(CatalogOp):
    """`tfl.less_equal`"""
    lhs: SSAValue
    rhs: SSAValue
    output: OpResult

class LocalResponseNormalizationOp(CatalogOp):
    """`tfl.local_response_normalization`"""
    radius: IntegerAttr
    bias: FloatAttr
    alpha: FloatAttr
    beta: FloatAttr
    input: SSAValue
    output: OpResult
    @classmethod
    def build(cls, operands: Sequence[SSAValue], result_types: Sequence[Attribute], location: LocationAttr | None = None, *, radius: int | Attribute = ..., bias: float | Attribute = ..., alpha: float | Attribute = ..., beta: float | Attribute = ...) -> Self: ...

class LogOp(CatalogOp):
    """`tfl.log`"""
    x: SSAValue
    output: OpResult

class LogSoftmaxOp(CatalogOp):
    """`tfl.log_softmax`"""
    input: SSAValue
    output: OpResult

class LogicalAndOp(CatalogOp):
    """`tfl.logical_and`"""
    lhs: SSAValue
    rhs: SSAValue
    output: OpResult

class LogicalNotOp(CatalogOp):
    """`tfl.logical_not`"""
    input: SSAValue
    output: OpResult

class LogicalOrOp(CatalogOp):
    """`tfl.logical_or`"""
    lhs: SSAValue
    rhs: SSAValue
    output: OpResult

class LogisticOp(CatalogOp):
    """`tfl.logistic`"""
    x: SSAValue
    output: OpResult

class LshProjectionOp(CatalogOp):
    """`tfl.lsh_projection`"""
    type: IntegerAttr
    inputs: Sequence[SSAValue]
    output: OpResult
    outputs: Sequence[OpResult]
    @classmethod
    def build(cls, operands: Sequence[SSAValue], result_types: Sequence[Attribute], location: LocationAttr | None = None, *, type: int | Attribute = ...) -> Self: ...

class LSTMOp(CatalogOp):
    """`tfl.lstm`"""
    fused_activation_function: StringAttr
    cell_clip: FloatAttr | None
    proj_clip: FloatAttr | None
    kernel_type: EnumAttr | None
    asymmetric_quantize_inputs: IntegerAttr | None
    input_to_input_intermediate: Attribute | None
    input_to_forget_intermediate: Attribute | None
    input_to_cell_intermediate: Attribute | None
    input_to_output_intermediate: Attribute | None
    effective_hidden_scale_intermediate: Attribute | None
    input: SSAValue
    input_to_input_weights: SSAValue
    input_to_forget_weights: SSAValue
    input_to_cell_weights: SSAValue
    input_to_output_weights: SSAValue
    recurrent_to_input_weights: SSAValue
    recurrent_to_forget_weights: SSAValue
    recurrent_to_cell_weights: SSAValue
    recurrent_to_output_weights: SSAValue
    cell_to_input_weights: SSAValue
    cell_to_forget_weights: SSAValue
    cell_to_output_weights: SSAValue
    input_gate_bias: SSAValue
    forget_gate_bias: SSAValue
    cell_bias: SSAValue
    output_gate_bias: SSAValue
    projection_weights: SSAValue
    projection_bias: SSAValue
    output_state: SSAValue
    cell_state: SSAValue
    input_layer_norm_coefficients: SSAValue
    forget_layer_norm_coefficients: SSAValue
    cell_layer_norm_coefficients: SSAValue
    output_layer_norm_coefficients: SSAValue
    output: OpResult
    @classmethod
    def build(cls, operands: Sequence[SSAValue], result_types: Sequence[Attribute], location: LocationAttr | None = None, *, fused_activation_function: str | Attribute = ..., cell_clip: float | Attribute = ..., proj_clip: float | Attribute = ..., kernel_type: str | Attribute = ..., asymmetric_quantize_inputs: bool | Attribute = ..., input_to_input_intermediate: Any | Attribute = ..., input_to_forget_intermediate: Any | Attribute = ..., input_to_cell_intermediate: Any | Attribute = ..., input_to_output_intermediate: Any | Attribute = ..., effective_hidden_scale_intermediate: Any | Attribute = ...) -> Self: ...

class MatrixDiagOp(CatalogOp):
    """`tfl.matrix_diag`"""
    input: SSAValue
    output: OpResult

class MatrixSetDiagOp(CatalogOp):
    """`tfl.matrix_set_diag`"""
    input: SSAValue
    diagonal: SSAValue
    output: OpResult

class MaxPool2DOp(CatalogOp):
    """`tfl.max_pool_2d`"""
    padding: StringAttr
    stride_w: IntegerAttr
    stride_h: IntegerAttr
    filter_width: IntegerAttr
    filter_height: IntegerAttr
    fused_activation_function: StringAttr
    input: SSAValue
    output: OpResult
    @classmethod
    def build(cls, operands: Sequence[SSAValue], result_types: Sequence[Attribute], location: LocationAttr | None = None, *, padding: str | Attribute = ..., stride_w: int | Attribute = ..., stride_h: int | Attribute = ..., filter_width: int | Attribute = ..., filter_height: int | Attribute = ..., fused_activation_function: str | Attribute = ...) -> Self: ...

class MaximumOp(CatalogOp):
    """`tfl.maximum`"""
    lhs: SSAValue
    rhs: SSAValue
    output: OpResult

class MeanOp(CatalogOp):
    """`tfl.mean`"""
    keep_dims: IntegerAttr
    input: SSAValue
    axis: SSAValue
    output: OpResult
    @classmethod
    def build(cls, operands: Sequence[SSAValue], result_types: Sequence[Attribute], location: LocationAttr | None = None, *, keep_dims: bool | Attribute = ...) -> Self: ...

class MinimumOp(CatalogOp):
    """`tfl.minimum`"""
    lhs: SSAValue
    rhs: SSAValue
    output: OpResult

class MirrorPadOp(CatalogOp):
    """`tfl.mirror_pad`"""
    mode: EnumAttr
    input: SSAValue
    pad: SSAValue
    output: OpResult
    @classmethod
    def build(cls, operands: Sequence[SSAValue], result_types: Sequence[Attribute], location: LocationAttr | None = None, *, mode: str | Attribute = ...) -> Self: ...

class MulOp(CatalogOp):
    """`tfl.mul`"""
    fused_activation_function: StringAttr
    lhs: SSAValue
    rhs: SSAValue
    output: OpResult
    @classmethod
    def build(cls, operands: Sequence[SSAValue], result_types: Sequence[Attribute], location: LocationAttr | None = None, *, fused_activation_function: str | Attribute = ...) -> Self: ...

class MultinomialOp(CatalogOp):
    """`tfl.multinomial`"""
    seed: IntegerAttr | None
    seed2: IntegerAttr | None
    logits: SSAValue
    num_samples: SSAValue
    output: OpResult
    @classmethod
    def build(cls, operands: Sequence[SSAValue], result_types: Sequence[Attribute], location: LocationAttr | None = None, *, seed: int | Attribute = ..., seed2: int | Attribute = ...) -> Self: ...

class NegOp(CatalogOp):
    """`tfl.neg`"""
    x: SSAValue
    output: OpResult

class NonMaxSuppressionV4Op(CatalogOp):
    """`tfl.non_max_suppression_v4`"""
    boxes: SSAValue
    scores: SSAValue
    max_output_size: SSAValue
    iou_threshold: SSAValue
    score_threshold: SSAValue
    output: OpResult
    outputs: Sequence[OpResult]

class NonMaxSuppressionV5Op(CatalogOp):
    """`tfl.non_max_suppression_v5`"""
    boxes: SSAValue
    scores: SSAValue
    max_output_size: SSAValue
    iou_threshold: SSAValue
    score_threshold: SSAValue
    sigma: SSAValue
    output: OpResult
    outputs: Sequence[OpResult]

class NotEqualOp(CatalogOp):
    """`tfl.not_equal`"""
    lhs: SSAValue
    rhs: SSAValue
    output: OpResult

class OneHotOp(CatalogOp):
    """`tfl.one_hot`"""
    axis: IntegerAttr
    indices: SSAValue
    depth: SSAValue
    on_value: SSAValue
    off_value: SSAValue
    output: OpResult
    @classmethod
    def build(cls, operands: Sequence[SSAValue], result_types: Sequence[Attribute], location: LocationAttr | None = None, *, axis: int | Attribute = ...) -> Self: ...

class PackOp(CatalogOp):
    """`tfl.pack`"""
    values_count: IntegerAttr
    axis: IntegerAttr
    values: Sequence[SSAValue]
    output: OpResult
    @classmethod
    def build(cls, operands: Sequence[SSAValue], result_types: Sequence[Attribute], location: LocationAttr | None = None, *, values_count: int | Attribute = ..., axis: int | Attribute = ...) -> Self: ...

class PadOp(CatalogOp):
    """`tfl.pad`"""
    input: SSAValue
    padding: SSAValue
    output: OpResult

class PadV2Op(CatalogOp):
    """`tfl.padv2`"""
    input: SSAValue
    padding: SSAValue
    constant_values: SSAValue
    output: OpResult

class PolyCallOp(CatalogOp):
    """`tfl.poly_call`"""
    inputs: Sequence[SSAValue]
    output: OpResult
    outputs: Sequence[OpResult]

class PowOp(CatalogOp):
    """`tfl.pow`"""
    lhs: SSAValue
    rhs: SSAValue
    output: OpResult

class PReluOp(CatalogOp):
    """`tfl.prelu`"""
    input: SSAValue
    alpha: SSAValue
    output: OpResult

class PseudoSparseConstOp(CatalogOp):
    """`tfl.pseudo_sparse_const`"""
    compressed_data: Attribute
    s_param: Attribute
    value: Attribute
    output: OpResult
    @classmethod
    def build(cls, operands: Sequence[SSAValue], result_types: Sequence[Attribute], location: LocationAttr | None = None, *, compressed_data: Any | Attribute = ..., s_param: Any | Attribute = ..., value: Any | Attribute = ...) -> Self: ...

class PseudoSparseQConstOp(CatalogOp):
    """`tfl.pseudo_sparse_qconst`"""
    compressed_data: Attribute
    qtype: Attribute
    s_param: Attribute
    value: Attribute
    output: OpResult
    @classmethod
    def build(cls, operands: Sequence[SSAValue], result_types: Sequence[Attribute], location: LocationAttr | None = None, *, compressed_data: Any | Attribute = ..., qtype: Any | Attribute = ..., s_param: Any | Attribute = ..., value: Any | Attribute = ...) -> Self: ...

class RandomStandardNormalOp(CatalogOp):
    """`tfl.random_standard_normal`"""
    seed: IntegerAttr | None
    seed2: IntegerAttr | None
    shape: SSAValue
    output: OpResult
    @classmethod
    def build(cls, operands: Sequence[SSAValue], result_types: Sequence[Attribute], location: LocationAttr | None = None, *, seed: int | Attribute = ..., seed2: int | Attribute = ...) -> Self: ...

class RandomUniformOp(CatalogOp):
    """`tfl.random_uniform`"""
    seed: IntegerAttr | None
    seed2: IntegerAttr | None
    shape: SSAValue
    output: OpResult
    @classmethod
    def build(cls, operands: Sequence[SSAValue], result_types: Sequence[Attribute], location: LocationAttr | None = None, *, seed: int | Attribute = ..., seed2: int | Attribute = ...) -> Self: ...

class RangeOp(CatalogOp):
    """`tfl.range`"""
    start: SSAValue
    limit: SSAValue
    delta: SSAValue
    output: OpResult

class RankOp(CatalogOp):
    """`tfl.rank`"""
    input: SSAValue
    output: OpResult

class RealOp(CatalogOp):
    """`tfl.real`"""
    input: SSAValue
    output: OpResult

class ReduceAllOp(CatalogOp):
    """`tfl.reduce_all`"""
    keep_dims: IntegerAttr | None
    input: SSAValue
    axes: SSAValue
    output: OpResult
    @classmethod
    def build(cls, operands: Sequence[SSAValue], result_types: Sequence[Attribute], location: LocationAttr | None = None, *, keep_dims: bool | Attribute = ...) -> Self: ...

class ReduceAnyOp(CatalogOp):
    """`tfl.reduce_any`"""
    keep_dims: IntegerAttr | None
    input: SSAValue
    axes: SSAValue
    output: OpResult
    @classmethod
    def build(cls, operands: Sequence[SSAValue], result_types: Sequence[Attribute], location: LocationAttr | None = None, *, keep_dims: bool | Attribute = ...) -> Self: ...

class ReduceMaxOp(CatalogOp):
    """`tfl.reduce_max`"""
    keep_dims: IntegerAttr
    input: SSAValue
    axes: SSAValue
    output: OpResult
    @classmethod
    def build(cls, operands: Sequence[SSAValue], result_types: Sequence[Attribute], location: LocationAttr | None = None, *, keep_dims: bool | Attribute = ...) -> Self: ...

class ReduceMinOp(CatalogOp):
    """`tfl.reduce_min`"""
    keep_dims: IntegerAttr
    input: SSAValue
    axes: SSAValue
    output: OpResult
    @classmethod
    def build(cls, operands: Sequence[SSAValue], result_types: Sequence[Attribute], location: LocationAttr | None = None, *, keep_dims: bool | Attribute = ...) -> Self: ...

class ReduceProdOp(CatalogOp):
    """`tfl.reduce_prod`"""
    keep_dims: IntegerAttr
    input: SSAValue
    axes: SSAValue
    output: OpResult
    @classmethod
    def build(cls, operands: Sequence[SSAValue], result_types: Sequence[Attribute], location: LocationAttr | None = None, *, keep_dims: bool | Attribute = ...) -> Self: ...

class ReduceWindowOp(CatalogOp):
    """`tfl.reduce_window`"""
    reduce_function: IntegerAttr
    inputs: Sequence[SSAValue]
    output: OpResult
    outputs: Sequence[OpResult]
    @classmethod
    def build(cls, operands: Sequence[SSAValue], result_types: Sequence[Attribute], location: LocationAttr | None = None, *, reduce_function: int | Attribute = ...) -> Self: ...

class ReluOp(CatalogOp):
    """`tfl.relu`"""
    x: SSAValue
    output: OpResult

class Relu6Op(CatalogOp):
    """`tfl.relu6`"""
    x: SSAValue
    output: OpResult

class Relu0To1Op(CatalogOp):
    """`tfl.relu_0_to_1`"""
    x: SSAValue
    output: OpResult

class ReluN1To1Op(CatalogOp):
    """`tfl.relu_n1_to_1`"""
    x: SSAValue
    output: OpResult

class ReshapeOp(CatalogOp):
    """`tfl.reshape`"""
    input: SSAValue
    shape: SSAValue
    output: OpResult

class ResizeBilinearOp(CatalogOp):
    """`tfl.resize_bilinear`"""
    align_corners: IntegerAttr
    half_pixel_centers: IntegerAttr | None
    input: SSAValue
    size: SSAValue
    output: OpResult
    @classmethod
    def build(cls, operands: Sequence[SSAValue], result_types: Sequence[Attribute], location: LocationAttr | None = None, *, align_corners: bool | Attribute = ..., half_pixel_centers: bool | Attribute = ...) -> Self: ...

class ResizeNearestNeighborOp(CatalogOp):
    """`tfl.resize_nearest_neighbor`"""
    align_corners: IntegerAttr
    half_pixel_centers: IntegerAttr | None
    input: SSAValue
    size: SSAValue
    output: OpResult
    @classmethod
    def build(cls, operands: Sequence[SSAValue], result_types: Sequence[Attribute], location: LocationAttr | None = None, *, align_corners: bool | Attribute = ..., half_pixel_centers: bool | Attribute = ...) -> Self: ...

class ReverseSequenceOp(CatalogOp):
    """`tfl.reverse_sequence`"""
    seq_dim: IntegerAttr
    batch_dim: IntegerAttr
    input: SSAValue
    seq_lengths: SSAValue
    output: OpResult
    @classmethod
    def build(cls, operands: Sequence[SSAValue], result_types: Sequence[Attribute], location: LocationAttr | None = None, *, seq_dim: int | Attribute = ..., batch_dim: int | Attribute = ...) -> Self: ...

class ReverseV2Op(CatalogOp):
    """`tfl.reverse_v2`"""
    input: SSAValue
    axis: SSAValue
    output: OpResult

class Rfft2DOp(CatalogOp):
    """`tfl.rfft2d`"""
    input: SSAValue
    fft_length: SSAValue
    output: OpResult

class RightShiftOp(CatalogOp):
    """`tfl.right_shift`"""
    lhs: SSAValue
    rhs: SSAValue
    output: OpResult

class RNNOp(CatalogOp):
    """`tfl.rnn`"""
    fused_activation_function: StringAttr
    asymmetric_quantize_inputs: IntegerAttr | None
    input: SSAValue
    weights: SSAValue
    recurrent: SSAValue
    bias: SSAValue
    state: SSAValue
    output: OpResult
    @classmethod
    def build(cls, operands: Sequence[SSAValue], result_types: Sequence[Attribute], location: LocationAttr | None = None, *, fused_activation_function: str | Attribute = ..., asymmetric_quantize_inputs: bool | Attribute = ...) -> Self: ...

class RoundOp(CatalogOp):
    """`tfl.round`"""
    x: SSAValue
    output: OpResult

class RsqrtOp(CatalogOp):
    """`tfl.rsqrt`"""
    x: SSAValue
    output: OpResult

class ScatterNdOp(CatalogOp):
    """`tfl.scatter_nd`"""
    indices: SSAValue
    updates: SSAValue
    shape: SSAValue
    output: OpResult

class SegmentSumOp(CatalogOp):
    """`tfl.segment_sum`"""
    input: SSAValue
    segment_ids: SSAValue
    output: OpResult

class SelectOp(CatalogOp):
    """`tfl.select`"""
    condition: SSAValue
    x: SSAValue
    y: SSAValue
    output: OpResult

class SelectV2Op(CatalogOp):
    """`tfl.select_v2`"""
    condition: SSAValue
    x: SSAValue
    y: SSAValue
    output: OpResult

class ShapeOp(CatalogOp):
    """`tfl.shape`"""
    input: SSAValue
    output: OpResult

class SignOp(CatalogOp):
    """`tfl.sign`"""
    x: SSAValue
    output: OpResult

class SinOp(CatalogOp):
    """`tfl.sin`"""
    x: SSAValue
    output: OpResult

class SkipGramOp(CatalogOp):
    """`tfl.skip_gram`"""
    ngram_size: IntegerAttr
    max_skip_size: IntegerAttr
    include_all_ngrams: IntegerAttr
    inputs: Sequence[SSAValue]
    output: OpResult
    outputs: Sequence[OpResult]
    @classmethod
    def build(cls, operands: Sequence[SSAValue], result_types: Sequence[Attribute], location: LocationAttr | None = None, *, ngram_size: int | Attribute = ..., max_skip_size: int | Attribute = ..., include_all_ngrams: bool | Attribute = ...) -> Self: ...

class SliceOp(CatalogOp):
    """`tfl.slice`"""
    input: SSAValue
    begin: SSAValue
    size: SSAValue
    output: OpResult

class SoftmaxOp(CatalogOp):
    """`tfl.softmax`"""
    beta: FloatAttr
    input: SSAValue
    output: OpResult
    @classmethod
    def build(cls, operands: Sequence[SSAValue], result_types: Sequence[Attribute], location: LocationAttr | None = None, *, beta: float | Attribute = ...) -> Self: ...

class SpaceToBatchNdOp(CatalogOp):
    """`tfl.space_to_batch_nd`"""
    input: SSAValue
    block_shape: SSAValue
    paddings: SSAValue
    output: OpResult

class SpaceToDepthOp(CatalogOp):
    """`tfl.space_to_depth`"""
    block_size: IntegerAttr
    input: SSAValue
    output: OpResult
    @classmethod
    def build(cls, operands: Sequence[SSAValue], result_types: Sequence[Attribute], location: LocationAttr | None = None, *, block_size: int | Attribute = ...) -> Self: ...

class SparseToDenseOp(CatalogOp):
    """`tfl.sparse_to_dense`"""
    sparse_indices: SSAValue
    output_shape: SSAValue
    sparse_values: SSAValue
    default_value: SSAValue
    output: OpResult

class SplitOp(CatalogOp):
    """`tfl.split`"""
    num_splits: IntegerAttr
    split_dim: SSAValue
    value: SSAValue
    output: OpResult
    outputs: Sequence[OpResult]
    @classmethod
    def build(cls, operands: Sequence[SSAValue], result_types: Sequence[Attribute], location: LocationAttr | None = None, *, num_splits: int | Attribute = ...) -> Self: ...

class SplitVOp(CatalogOp):
    """`tfl.split_v`"""
    num_splits: IntegerAttr
    value: SSAValue
    size_splits: SSAValue
    split_dim: SSAValue
    output: OpResult
    outputs: Sequence[OpResult]
    @classmethod
    def build(cls, operands: Sequence[SSAValue], result_types: Sequence[Attribute], location: LocationAttr | None = None, *, num_splits: int | Attribute = ...) -> Self: ...

class SqrtOp(CatalogOp):
    """`tfl.sqrt`"""
    x: SSAValue
    output: OpResult

class SquareOp(CatalogOp):
    """`tfl.square`"""
    x: SSAValue
    output: OpResult

class SquaredDifferenceOp(CatalogOp):
    """`tfl.squared_difference`"""
    lhs: SSAValue
    rhs: SSAValue
    output: OpResult

class SqueezeOp(CatalogOp):
    """`tfl.squeeze`"""
    squeeze_dims: Attribute | None
    input: SSAValue
    output: OpResult
    @classmethod
    def build(cls, operands: Sequence[SSAValue], result_types: Sequence[Attribute], location: LocationAttr | None = None, *, squeeze_dims: Any | Attribute = ...) -> Self: ...

class StridedSliceOp(CatalogOp):
    """`tfl.strided_slice`"""
    begin_mask: IntegerAttr
    end_mask: IntegerAttr
    ellipsis_mask: IntegerAttr
    new_axis_mask: IntegerAttr
    shrink_axis_mask: IntegerAttr
    offset: IntegerAttr
    input: SSAValue
    begin: SSAValue
    end: SSAValue
    strides: SSAValue
    output: OpResult
    @classmethod
    def build(cls, operands: Sequence[SSAValue], result_types: Sequence[Attribute], location: LocationAttr | None = None, *, begin_mask: int | Attribute = ..., end_mask: int | Attribute = ..., ellipsis_mask: int | Attribute = ..., new_axis_mask: int | Attribute = ..., shrink_axis_mask: int | Attribute = ..., offset: bool | Attribute = ...) -> Self: ...

class SubOp(CatalogOp):
    """`tfl.sub`"""
    fused_activation_function: StringAttr
    lhs: SSAValue
    rhs: SSAValue
    output: OpResult
    @classmethod
    def build(cls, operands: Sequence[SSAValue], result_types: Sequence[Attribute], location: LocationAttr | None = None, *, fused_activation_function: str | Attribute = ...) -> Self: ...

class SumOp(CatalogOp):
    """`tfl.sum`"""
    keep_dims: IntegerAttr
    input: SSAValue
    axes: SSAValue
    output: OpResult
    @classmethod
    def build(cls, operands: Sequence[SSAValue], result_types: Sequence[Attribute], location: LocationAttr | None = None, *, keep_dims: bool | Attribute = ...) -> Self: ...

class SVDFOp(CatalogOp):
    """`tfl.svdf`"""
    rank: IntegerAttr
    fused_activation_function: StringAttr
    asymmetric_quantize_inputs: IntegerAttr | None
    input: SSAValue
    feature_weights: SSAValue
    time_weights: SSAValue
    bias: SSAValue
    state: SSAValue
    output: OpResult
    @classmethod
    def build(cls, operands: Sequence[SSAValue], result_types: Sequence[Attribute], location: LocationAttr | None = None, *, rank: int | Attribute = ..., fused_activation_function: str | Attribute = ..., asymmetric_quantize_inputs: bool | Attribute = ...) -> Self: ...

class TanhOp(CatalogOp):
    """`tfl.tanh`"""
    input: SSAValue
    output: OpResult

class TileOp(CatalogOp):
    """`tfl.tile`"""
    input: SSAValue
    multiples: SSAValue
    output: OpResult

class TopKV2Op(CatalogOp):
    """`tfl.topk_v2`"""
    input: SSAValue
    k: SSAValue
    output: OpResult
    outputs: Sequence[OpResult]

class TransposeOp(CatalogOp):
    """`tfl.transpose`"""
    input: SSAValue
    perm: SSAValue
    output: OpResult

class TransposeConvOp(CatalogOp):
    """`tfl.transpose_conv`"""
    padding: StringAttr
    stride_w: IntegerAttr
    stride_h: IntegerAttr
    fused_activation_function: StringAttr
    output_shape: SSAValue
    weights: SSAValue
    input: SSAValue
    bias: SSAValue
    output: OpResult
    @classmethod
    def build(cls, operands: Sequence[SSAValue], result_types: Sequence[Attribute], location: LocationAttr | None = None, *, padding: str | Attribute = ..., stride_w: int | Attribute = ..., stride_h: int | Attribute = ..., fused_activation_function: str | Attribute = ...) -> Self: ...

class UnidirectionalSequenceLSTMOp(CatalogOp):
    """`tfl.unidirectional_sequence_lstm`"""
    fused_activation_function: StringAttr
    cell_clip: FloatAttr | None
    proj_clip: FloatAttr | None
    time_major: IntegerAttr
    asymmetric_quantize_inputs: IntegerAttr | None
    diagonal_recurrent_tensors: IntegerAttr | None
    input_to_input_intermediate: Attribute | None
    input_to_forget_intermediate: Attribute | None
    input_to_cell_intermediate: Attribute | None
    input_to_output_intermediate: Attribute | None
    effective_hidden_scale_intermediate: Attribute | None
    input: SSAValue
    input_to_input_weights: SSAValue
    input_to_forget_weights: SSAValue
    input_to_cell_weights: SSAValue
    input_to_output_weights: SSAValue
    recurrent_to_input_weights: SSAValue
    recurrent_to_forget_weights: SSAValue
    recurrent_to_cell_weights: SSAValue
    recurrent_to_output_weights: SSAValue
    cell_to_input_weights: SSAValue
    cell_to_forget_weights: SSAValue
    cell_to_output_weights: SSAValue
    input_gate_bias: SSAValue
    forget_gate_bias: SSAValue
    cell_bias: SSAValue
    output_gate_bias: SSAValue
    projection_weights: SSAValue
    projection_bias: SSAValue
    output_state: SSAValue
    cell_state: SSAValue
    input_layer_norm_coefficients: SSAValue
    forget_layer_norm_coefficients: SSAValue
    cell_layer_norm_coefficients: SSAValue
    output_layer_norm_coefficients: SSAValue
    output: OpResult
    @classmethod
    def build(cls, operands: Sequence[SSAValue], result_types: Sequence[Attribute], location: LocationAttr | None = None, *, fused_activation_function: str | Attribute = ..., cell_clip: float | Attribute = ..., proj_clip: float | Attribute = ..., time_major: bool | Attribute = ..., asymmetric_quantize_inputs: bool | Attribute = ..., diagonal_recurrent_tensors: bool | Attribute = ..., input_to_input_intermediate: Any | Attribute = ..., input_to_forget_intermediate: Any | Attribute = ..., input_to_cell_intermediate: Any | Attribute = ..., input_to_output_intermediate: Any | Attribute = ..., effective_hidden_scale_intermediate: Any | Attribute = ...) -> Self: ...

class UnidirectionalSequenceRNNOp(CatalogOp):
    """`tfl.unidirectional_sequence_rnn`"""
    time_major: IntegerAttr
    fused_activation_function: StringAttr
    asymmetric_quantize_inputs: IntegerAttr | None
    input: SSAValue
    weights: SSAValue
    recurrent: SSAValue
    bias: SSAValue
    state: SSAValue
    output: OpResult
    @classmethod
    def build(cls, operands: Sequence[SSAValue], result_types: Sequence[Attribute], location: LocationAttr | None = None, *, time_major: bool | Attribute = ..., fused_activation_function: str | Attribute = ..., asymmetric_quantize_inputs: bool | Attribute = ...) -> Self: ...

class UniqueOp(CatalogOp):
    """`tfl.unique`"""
    input: SSAValue
    output: OpResult
    outputs: Sequence[OpResult]

class UnpackOp(CatalogOp):
    """`tfl.unpack`"""
    num: IntegerAttr
    axis: IntegerAttr
    input: SSAValue
    output: OpResult
    outputs: Sequence[OpResult]
    @classmethod
    def build(cls, operands: Sequence[SSAValue], result_types: Sequence[Attribute], location: LocationAttr | None = None, *, num: int | Attribute = ..., axis: int | Attribute = ...) -> Self: ...

class UnsortedSegmentMaxOp(CatalogOp):
    """`tfl.unsorted_segment_max`"""
    input: SSAValue
    segment_ids: SSAValue
    num_segments: SSAValue
    output: OpResult

class UnsortedSegmentMinOp(CatalogOp):
    """`tfl.unsorted_segment_min`"""
    input: SSAValue
    segment_ids: SSAValue
    num_segments: SSAValue
    output: OpResult

class UnsortedSegmentProdOp(CatalogOp):
    """`tfl.unsorted_segment_prod`"""
    input: SSAValue
    segment_ids: SSAValue
    num_segments: SSAValue
    output: OpResult

class UnsortedSegmentSumOp(CatalogOp):
    """`tfl.unsorted_segment_sum`"""
    input: SSAValue
    segment_ids: SSAValue
    num_segments: SSAValue
    output: OpResult

class WhereOp(CatalogOp):
    """`tfl.where`"""
    input: SSAValue
    output: OpResult

class ZerosLikeOp(CatalogOp):
    """`tfl.zeros_like`"""
    input: SSAValue
    output: OpResult
