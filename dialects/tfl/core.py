"""The ops that passes know by class: constants and control flow."""

from collections.abc import Sequence
from functools import cache

import numpy as np
from xdsl.dialects.builtin import (
    DenseIntOrFPElementsAttr,
    IntegerAttr,
    IntegerType,
    LocationAttr,
    NoneType,
    StringAttr,
    UnitAttr,
)
from xdsl.ir import Attribute, OpResult, SSAValue
from xdsl.traits import ConstantLike, IsTerminator, RecursiveMemoryEffect

from qopt.dialects.opaque import OpaqueAttr
from qopt.dialects.quant import params_of, quantized_type
from qopt.dialects.tensors import dense, to_array
from qopt.dialects.tfl import rules
from qopt.dialects.tfl.base import CatalogOp, OpSpec
from qopt.numerics.params import QuantParams

_NONE, _UNIT, _integer_type = NoneType(), UnitAttr(), cache(IntegerType)


class ConstOp(CatalogOp):
    spec = OpSpec("pseudo_const", "", ConstantLike(), properties="value")
    value: DenseIntOrFPElementsAttr | OpaqueAttr
    """Numbers, or else strings as their text."""
    output: OpResult

    @staticmethod
    def of(array: np.ndarray, location: LocationAttr | None = None) -> "ConstOp":
        value = dense(array)
        return ConstOp.build([], [value.type], location, value=value)


class QConstOp(CatalogOp):
    spec = OpSpec("pseudo_qconst", "", properties="qtype value")
    qtype: Attribute
    value: DenseIntOrFPElementsAttr
    output: OpResult

    @staticmethod
    def of(stored: np.ndarray, params: QuantParams, location: LocationAttr | None = None) -> "QConstOp":
        value = dense(stored, _integer_type(params.storage.bits))
        qtype = quantized_type(value.type, params)
        return QConstOp.build([], [qtype], location, qtype=qtype, value=value)


class NoValueOp(CatalogOp):
    spec = OpSpec("no_value", "", ConstantLike(), rules.gives_none, results=None, properties="value?")
    output: OpResult

    def verify_properties(self) -> None:
        """Its `value` is a mere unit."""

    @staticmethod
    def of(location: LocationAttr | None = None) -> "NoValueOp":
        return NoValueOp.build([], [_NONE], location, value=_UNIT)


class CallOnceOp(CatalogOp):
    spec = OpSpec("call_once", "", results=0, effects=None, properties="session_init_function")
    session_init_function: StringAttr


class WhileOp(CatalogOp):
    spec = OpSpec(
        "while",
        "inputs*",
        rules.loops,
        results=None,
        effects=RecursiveMemoryEffect(),
        regions=2,
        properties="is_stateless?",
    )
    inputs: Sequence[SSAValue]
    outputs: Sequence[OpResult]
    is_stateless: IntegerAttr | None


class IfOp(CatalogOp):
    spec = OpSpec("if", "cond", rules.branches, results=None, effects=RecursiveMemoryEffect(), regions=2)
    cond: SSAValue
    outputs: Sequence[OpResult]


class YieldOp(CatalogOp):
    spec = OpSpec("yield", "operands*", IsTerminator(), results=0)


DENSE_CONSTANTS = frozenset((ConstOp.name, QConstOp.name, "arith.constant"))


def constant_value(value: SSAValue) -> np.ndarray | None:
    """The array that a constant op gives; for a quantized constant, the stored integers."""
    if not isinstance(value, OpResult) or value.op.name not in DENSE_CONSTANTS:
        return None
    attr = value.op.properties["value"]
    if not isinstance(attr, DenseIntOrFPElementsAttr):
        return None
    params, array = params_of(value.type), to_array(attr)
    if params is None:
        return array
    # LiteRT's own files hold some values in a narrower type than their storage.
    dtype = params.storage.dtype
    return array.view(dtype) if array.itemsize == dtype.itemsize else array.astype(dtype)
