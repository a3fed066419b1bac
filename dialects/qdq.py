"""The `qdq` dialect: quantize and dequantize on plain tensors, with the scale and zero point as operands."""

from abc import abstractmethod
from typing import Any

import numpy as np
from xdsl.dialects.builtin import (
    IntegerAttr,
    IntegerType,
    Signedness,
    StringAttr,
    TensorType,
    UnrankedTensorType,
    f16,
    f32,
    f64,
    i8,
    i16,
    i32,
)
from xdsl.ir import Attribute, Dialect, Operation
from xdsl.irdl import (
    IRDLOperation,
    ParsePropInAttrDict,
    irdl_op_definition,
    operand_def,
    opt_operand_def,
    opt_prop_def,
    result_def,
    traits_def,
)
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern
from xdsl.traits import HasCanonicalizationPatternsTrait, Pure
from xdsl.utils.exceptions import VerifyException

from qopt.dialects.tensors import element_type, numpy_dtype, shape_of
from qopt.dialects.tfl import ConstOp, constant_value
from qopt.numerics import ROUNDINGS, dequantize, quantize
from qopt.numerics.blocks import is_splat

REAL_TYPES = f16, f32, f64
STORAGE_TYPES = IntegerType(8, Signedness.UNSIGNED), i8, i16, i32
MAX_FOLDED_SPLAT = 1 << 20
"""Folding writes out every element, so a larger constant that is given as one value is left to run time."""


class FoldConstants(RewritePattern):
    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        if isinstance(op, AffineOp) and (folded := op.folded()):
            rewriter.replace(op, folded)


class FoldsConstants(HasCanonicalizationPatternsTrait):
    @classmethod
    def get_canonicalization_patterns(cls) -> tuple[RewritePattern, ...]:
        return (FoldConstants(),)


class AffineOp(IRDLOperation):
    """What the two ops share. The zero point is 0 where it is left out."""

    input = operand_def()
    scale = operand_def()
    zero_point = opt_operand_def()
    output = result_def()
    axis = opt_prop_def(IntegerAttr)
    rounding = opt_prop_def(StringAttr)

    traits = traits_def(Pure(), FoldsConstants())
    irdl_options = (ParsePropInAttrDict(),)
    assembly_format = "operands attr-dict `:` functional-type(operands, results)"

    @property
    @abstractmethod
    def real_and_stored(self) -> tuple[Attribute, Attribute]:
        """The types of the tensor of floats and of the tensor of integers."""

    @abstractmethod
    def evaluate(self, *operands: Any) -> np.ndarray:
        """The result for these values of the operands."""

    @property
    def storage(self) -> np.dtype:
        return numpy_dtype(element_type(self.real_and_stored[1]))

    @property
    def axis_index(self) -> int | None:
        return None if self.axis is None else self.axis.value.data

    @property
    def rounding_name(self) -> str:
        return "nearest_even" if self.rounding is None else self.rounding.data

    def folded(self) -> ConstOp | None:
        """A constant with the op's result, if its operands are all constant."""
        values, *parameters = map(constant_value, self.operands)
        if values is None or any(parameter is None for parameter in parameters):
            return None
        if values.size > MAX_FOLDED_SPLAT and is_splat(values):
            return None
        constant = ConstOp.of(self.evaluate(values, *parameters), self.location)
        return constant if constant.results[0].type == self.output.type else None

    def verify_(self) -> None:
        self._verify_types()
        self._verify_parameter_shapes()
        _check(
            self.rounding_name in ROUNDINGS,
            f"rounding is '{self.rounding_name}'; use one of {', '.join(ROUNDINGS)}",
        )
        if (scale := constant_value(self.scale)) is not None:
            _check(bool(np.all((scale > 0) & np.isfinite(scale))), "scale must be positive and finite")

    def _verify_types(self) -> None:
        for type_ in *self.operand_types, self.output.type:
            _check(isinstance(type_, TensorType | UnrankedTensorType), f"takes and gives tensors, not {type_}")
        real, stored = map(element_type, self.real_and_stored)
        _check(real in REAL_TYPES, f"real values must be f16, f32 or f64, not {real}")
        _check(stored in STORAGE_TYPES, f"the storage type must be ui8, i8, i16 or i32, not {stored}")
        scale = element_type(self.scale.type)
        _check(scale in REAL_TYPES, f"scale must be f16, f32 or f64, not {scale}")
        if self.zero_point:
            zero_point = element_type(self.zero_point.type)
            _check(zero_point == stored, f"zero point must have the storage type {stored}, not {zero_point}")
        _check(
            shape_of(self.input.type) == shape_of(self.output.type),
            f"result must have the input's shape, but {self.input.type} gives {self.output.type}",
        )

    def _verify_parameter_shapes(self) -> None:
        types = dict(zip(("scale", "zero point"), self.operand_types[1:], strict=False))
        shapes = {}
        for name, type_ in types.items():
            shapes[name] = shape = shape_of(type_)
            _check(shape is not None and len(shape) <= 1, f"{name} must be a scalar or a vector, not {type_}")
        _check(
            len({len(shape) for shape in shapes.values()}) == 1,
            f"scale and zero point must be both scalars or both vectors, not {' and '.join(map(str, types.values()))}",
        )
        axis, dims = self.axis_index, shape_of(self.input.type)
        if not shapes["scale"]:
            _check(axis is None, "a scalar scale takes no axis; remove it, or give a vector of scales")
        elif axis is None:
            raise VerifyException("a vector of scales needs an axis")
        elif dims is None:
            raise VerifyException("a vector of scales needs an input of known rank")
        else:
            _check(-len(dims) <= axis < len(dims), f"axis must be in [{-len(dims)}, {len(dims)}), not {axis}")
            _verify_lengths({name: shape[0] for name, shape in shapes.items()}, axis, dims[axis])


@irdl_op_definition
class QuantizeOp(AffineOp):
    """clip(round(input / scale) + zero_point), in the result's storage type."""

    name = "qdq.quantize"

    @property
    def real_and_stored(self) -> tuple[Attribute, Attribute]:
        return self.input.type, self.output.type

    def evaluate(self, *operands: Any) -> np.ndarray:
        return quantize(*operands, dtype=self.storage, axis=self.axis_index, rounding=self.rounding_name)


@irdl_op_definition
class DequantizeOp(AffineOp):
    """scale * (input - zero_point), in the scale's type. `rounding` has no effect."""

    name = "qdq.dequantize"

    @property
    def real_and_stored(self) -> tuple[Attribute, Attribute]:
        return self.output.type, self.input.type

    def evaluate(self, *operands: Any) -> np.ndarray:
        return dequantize(*operands, axis=self.axis_index)

    def verify_(self) -> None:
        super().verify_()
        scale, real = element_type(self.scale.type), element_type(self.output.type)
        _check(real == scale, f"result must have the scale's type {scale}, not {real}")


def _verify_lengths(lengths: dict[str, int], axis: int, dimension: int) -> None:
    known = {name: length for name, length in lengths.items() if length >= 0}
    for name, length in known.items():
        _check(dimension in (length, -1), f"{name} has length {length}, but dimension {axis} has {dimension}")
    _check(len(set(known.values())) <= 1, "scale and zero point must have the same length")


def _check(holds: bool, message: str) -> None:
    if not holds:
        raise VerifyException(message)


QDQ = Dialect("qdq", [QuantizeOp, DequantizeOp])
