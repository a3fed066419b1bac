"""The ops that passes know by class: constants, conversions, variables and control flow."""

import numpy as np
from xdsl.dialects.builtin import DenseIntOrFPElementsAttr, IntegerType, LocationAttr, NoneType, UnitAttr, f32
from xdsl.ir import Attribute, OpResult, SSAValue
from xdsl.traits import IsTerminator, MemoryReadEffect, MemoryWriteEffect, RecursiveMemoryEffect

from qopt.dialects.arith import ConstantOp
from qopt.dialects.quant import params_of, quantized_type
from qopt.dialects.tensors import dense, to_array, with_element_type
from qopt.dialects.tfl.base import OpSpec, TflOp
from qopt.numerics.params import QuantParams


class ConstOp(TflOp):
    spec = OpSpec("pseudo_const", "", properties="value")

    @staticmethod
    def of(array: np.ndarray, location: LocationAttr | None = None) -> "ConstOp":
        value = dense(array)
        return ConstOp.build([], [value.type], location, value=value)


class QConstOp(TflOp):
    spec = OpSpec("pseudo_qconst", "", properties="qtype value")

    @staticmethod
    def of(stored: np.ndarray, params: QuantParams, location: LocationAttr | None = None) -> "QConstOp":
        value = dense(stored, IntegerType(params.storage.bits))
        qtype = quantized_type(value.type, params)
        return QConstOp.build([], [qtype], location, qtype=qtype, value=value)


class NoValueOp(TflOp):
    spec = OpSpec("no_value", "", results=None, properties="value?")

    def verify_properties(self) -> None:
        """Its `value` is a mere unit."""

    @staticmethod
    def of(location: LocationAttr | None = None) -> "NoValueOp":
        return NoValueOp.build([], [NoneType()], location, value=UnitAttr())


class QuantizeOp(TflOp):
    spec = OpSpec("quantize", "input", properties="qtype")

    @staticmethod
    def of(value: SSAValue, qtype: Attribute, location: LocationAttr | None = None) -> "QuantizeOp":
        return QuantizeOp.create(operands=[value], result_types=[qtype], properties={"qtype": qtype}, location=location)


class DequantizeOp(TflOp):
    spec = OpSpec("dequantize", "input")

    @staticmethod
    def of(value: SSAValue, location: LocationAttr | None = None) -> "DequantizeOp":
        return DequantizeOp.create(
            operands=[value], result_types=[with_element_type(value.type, f32)], location=location
        )


class VarHandleOp(TflOp):
    spec = OpSpec("var_handle", "", effects=None, defaults={"container": "", "shared_name": ""})


class ReadVariableOp(TflOp):
    spec = OpSpec("read_variable", "resource_id", effects=MemoryReadEffect())


class AssignVariableOp(TflOp):
    spec = OpSpec("assign_variable", "resource_id value", results=0, effects=MemoryWriteEffect())


class CallOnceOp(TflOp):
    spec = OpSpec("call_once", "", results=0, effects=None, properties="session_init_function")


class WhileOp(TflOp):
    spec = OpSpec(
        "while", "inputs*", results=None, effects=RecursiveMemoryEffect(), regions=2, properties="is_stateless?"
    )


class IfOp(TflOp):
    spec = OpSpec("if", "cond", results=None, effects=RecursiveMemoryEffect(), regions=2)


class YieldOp(TflOp):
    spec = OpSpec("yield", "operands*", IsTerminator(), results=0)


DENSE_CONSTANTS = frozenset((ConstOp.name, QConstOp.name, ConstantOp.name))


def constant_value(value: SSAValue) -> np.ndarray | None:
    """The array that a constant op gives; for a quantized constant, the stored integers."""
    if not isinstance(value, OpResult) or value.op.name not in DENSE_CONSTANTS:
        return None
    attr = value.op.properties["value"]
    if not isinstance(attr, DenseIntOrFPElementsAttr):
        return None
    params = params_of(value.type)
    return to_array(attr).view(params.storage.dtype) if params else to_array(attr)
