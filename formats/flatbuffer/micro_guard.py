"""Keeps TFLite Micro from loading a model that it would run to wrong values, with no error."""

from xdsl.ir import Operation

from qopt.dialects.quant import params_of
from qopt.dialects.tensors import is_float, tensor_type
from qopt.dialects.tf_type import STRING
from qopt.dialects.tfl import DequantizeOp, QuantizeOp
from qopt.dialects.traits import DynamicRange, trait
from qopt.formats.flatbuffer.tensor_writer import TensorWriter


def micro_misreads(op: Operation) -> bool:
    """Its conversions use only the first of several scales, and some kernels take quantized weights for floats."""
    if type(op) in (QuantizeOp, DequantizeOp):
        ends = params_of(op.operands[0].type), params_of(op.results[0].type)
        return any(params is not None and params.axis is not None for params in ends)
    if not (op.results and is_float(op.results[0].type) and trait(op, DynamicRange)):
        return False
    weights = [params for operand in op.operands if (params := params_of(operand.type))]
    if any(is_float(operand.type) for operand in op.operands):
        return bool(weights)
    # A look-up in a table is right with one scale and no zero point.
    return any(params.axis is not None or params.zero_point for params in weights)


def add_guard(tensors: TensorWriter) -> None:
    """A string tensor that nothing uses. LiteRT ignores it, and TFLite Micro fails when it plans its memory."""
    tensors.add(tensor_type((1,), STRING), "not_for_tflite_micro")
