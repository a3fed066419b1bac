"""How single ops fold away. Each rule is a trait, for an op's row in the catalogue."""

from collections.abc import Callable
from math import prod
from typing import Any, cast

import numpy as np
from xdsl.ir import Operation, SSAValue

from qopt.dialects.quant import params_of
from qopt.dialects.tensors import element_type, is_signless, numpy_dtype, shape_of, static_shape
from qopt.dialects.tfl.core import constant_value
from qopt.dialects.traits import Pointwise, Record
from qopt.numerics.blocks import is_splat, without_repeats

_SMALL_BYTES = 1024
_STANDARD_TYPES = frozenset(("f32", "f64", "f16", "integer_type"))


class Folds(Record):
    """`evaluate(op, *values)` gives the result for constant operands, or None if it cannot.

    `is_identity(op)` tells whether an op that gives its first operand's type also gives its values.
    """

    evaluate: Callable[..., Any] | None = None
    is_identity: Callable[[Any], bool] | None = None

    def fold(self, op: Any, constants: list[Any] | None) -> SSAValue | np.ndarray | None:
        """What can stand for the op's result, given its operands' values if all are constant."""
        if constants is not None and (values := self._evaluate(op, constants)) is not None:
            return values
        if self.is_identity and _keeps_static_type(op) and not _has_activation(op) and self.is_identity(op):
            return op.operands[0]
        return None

    def _evaluate(self, op: Operation, constants: list[np.ndarray]) -> np.ndarray | None:
        if not self.evaluate or _has_activation(op) or any(value is None for value in constants):
            return None
        if not _is_worth_storing(op.results[0].type, constants):
            return None
        try:
            with np.errstate(all="ignore"):
                values = self.evaluate(op, *constants)
        except (ValueError, TypeError, IndexError):
            return None  # The operands do not fit the op, which is for the runtime to report.
        return None if values is None else np.asarray(values)


class Computes(Folds, Pointwise):
    """A pointwise op that folds, by the same function."""


def computes(function: Callable[..., Any], neutral: int | None = None) -> Computes:
    """The op is this function of float32 or int32 tensors. A second operand that is all `neutral` changes nothing."""

    def evaluate(_: Operation, *values: np.ndarray) -> Any:
        return function(*values) if all(value.dtype in (np.float32, np.int32) for value in values) else None

    is_identity = None if neutral is None else lambda op: _all(op.operands[1], lambda x: x == neutral)
    return Computes(function, evaluate, is_identity)


def _is_worth_storing(type_: Any, constants: list[np.ndarray]) -> bool:
    """Folding must not undo a compression, so a result is small or no larger than what it is made from."""
    shape, element = static_shape(type_), element_type(type_)
    if shape is None or element.name not in _STANDARD_TYPES or not is_signless(type_):
        return False
    given = sum(value.nbytes for value in constants if not is_splat(value))
    largest = max([prod(shape) * numpy_dtype(element).itemsize, *(value.size for value in constants)])
    return largest <= given + _SMALL_BYTES


def _all(value: SSAValue, test: Callable[[np.ndarray], np.ndarray]) -> bool:
    """Whether this is a constant whose elements all pass. One with attributes of its own may hold state."""
    values = constant_value(value)
    if values is None or params_of(value.type) or cast(Operation, value.owner).attributes:
        return False
    return bool(test(without_repeats(values)).all())


def _keeps_static_type(op: Operation) -> bool:
    if not op.operands:
        return False
    given, result = op.operands[0].type, op.results[0].type
    shape = static_shape(result)
    return shape is not None and shape == shape_of(given) and given == result  # Shapes are far quicker to compare.


def _has_activation(op: Any) -> bool:
    return op.option("fused_activation_function") not in (None, "NONE")


def _converted(op: Operation, values: np.ndarray) -> np.ndarray | None:
    """Only conversions that every machine does alike: a float out of an integer's range has no set result."""
    dtype = numpy_dtype(element_type(op.results[0].type))
    return None if values.dtype.kind in "fc" and dtype.kind in "iu" else values.astype(dtype)


def _sliced(_: Operation, values: np.ndarray, begin: np.ndarray, size: np.ndarray) -> np.ndarray:
    bounds = zip(begin.tolist(), size.tolist(), strict=True)
    return values[tuple(slice(start, None if length < 0 else start + length) for start, length in bounds)]


def _takes_all(op: Any) -> bool:
    """As in LiteRT, only a strided slice that spells out the whole tensor counts, and not one that uses masks."""
    values, begin, end, strides = op.operands
    if any(op.option(name) for name in op.properties if name.endswith("_mask")):
        return False
    ends = constant_value(end)
    whole = ends is not None and np.array_equal(ends, shape_of(values.type) or ())
    return whole and _all(begin, lambda starts: starts == 0) and _all(strides, lambda steps: steps == 1)


def _always(_: Operation) -> bool:
    return True


CONVERTS = Folds(_converted, _always)
RESHAPES = Folds(lambda op, values, _: values.reshape(shape_of(op.results[0].type)), _always)
SQUEEZES = Folds(is_identity=_always)
PADS = Folds(is_identity=lambda op: _all(op.operands[1], lambda widths: widths == 0))
SLICES = Folds(_sliced, _always)
STRIDES = Folds(is_identity=_takes_all)
TRANSPOSES = Folds(lambda _, values, permutation: values.transpose(permutation))
REVERSES = Folds(lambda _, values, axes: np.flip(values, tuple(axes.ravel())))
CONCATENATES = Folds(lambda op, *values: np.concatenate(values, op.option("axis")), lambda op: len(op.operands) == 1)
