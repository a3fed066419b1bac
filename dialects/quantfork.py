"""The `quantfork` dialect: ranges recorded by calibration, and casts."""

import struct
from math import prod
from typing import cast

from xdsl.dialects.builtin import AnyFloat, DenseIntOrFPElementsAttr, IntegerAttr, LocationAttr, f32
from xdsl.ir import Attribute, Dialect, Operation, OpTraits, SSAValue
from xdsl.traits import Pure
from xdsl.utils.exceptions import VerifyException

from qopt.dialects.operation import PlainOp
from qopt.dialects.tensors import dense_from_bytes, element_type, shape_of, tensor_type, to_array

_PAIR = tensor_type((2,), f32)


class StatsOp(PlainOp):
    """Passes a tensor on, and records its range: `layerStats` for all of it, `axisStats` for slices from `axis` on."""

    name = "quantfork.stats"
    # As in LiteRT the op is not pure, so a range outlives the last use of its result.
    traits = OpTraits(tuple)

    @staticmethod
    def of(value: SSAValue, low: float, high: float, location: LocationAttr | None = None) -> "StatsOp":
        properties = {"layerStats": dense_from_bytes(_PAIR, struct.pack("<2f", low, high))}
        return StatsOp.create(operands=[value], result_types=[value.type], properties=properties, location=location)

    @property
    def bounds(self) -> tuple[float, float]:
        """The least and greatest value of the whole tensor."""
        low, high = to_array(cast(DenseIntOrFPElementsAttr, self.properties["layerStats"])).tolist()
        return low, high

    @classmethod
    def inherent_names(cls) -> frozenset[str]:
        return frozenset(("layerStats", "axisStats", "axis"))

    def verify_(self) -> None:
        if len(self.operands) != 1 or len(self.results) != 1 or self.regions:
            raise VerifyException("takes one operand, gives one result and has no regions")
        given, result = self.operands[0].type, self.results[0].type
        if given is not result and given != result:
            raise VerifyException(f"must give the type that it takes, {given}, not {result}")
        if element_type(given) is given:
            raise VerifyException(f"takes a tensor, not {given}")
        if _float_shape(self.properties.get("layerStats")) != (2,):
            raise VerifyException("needs layerStats of two floats, the minimum and the maximum")
        if "axisStats" in self.properties:
            self._verify_slices(shape_of(given))

    def _verify_slices(self, shape: tuple[int, ...] | None) -> None:
        axis = self.properties.get("axis")
        if not isinstance(axis, IntegerAttr):
            raise VerifyException("needs an integer axis to go with axisStats")
        found = _float_shape(self.properties["axisStats"])
        if found is None or len(found) != 2 or found[1] != 2:
            raise VerifyException("needs axisStats of floats, shaped [slices, 2]")
        if shape is None:
            return
        if not 0 <= axis.value.data < len(shape):
            raise VerifyException(f"has axis {axis.value.data}, but its operand has rank {len(shape)}")
        trailing = shape[axis.value.data :]
        if -1 not in trailing and found[0] != prod(trailing):
            raise VerifyException(f"needs axisStats for {prod(trailing)} slices, but has {found[0]}")


def _float_shape(attr: Attribute | None) -> tuple[int, ...] | None:
    if isinstance(attr, DenseIntOrFPElementsAttr) and isinstance(attr.type.element_type, AnyFloat):
        return shape_of(attr.type)
    return None


class CastOp(PlainOp):
    """A conversion in TensorFlow's spelling or MLIR's, which passes carry along: to, from or of stored integers."""

    traits = OpTraits(lambda: (Pure(),))

    def verify_(self) -> None:
        if len(self.operands) != 1 or len(self.results) != 1 or self.regions:
            raise VerifyException("takes one operand, gives one result and has no regions")


def cast_ops(dialect: str) -> list[type[Operation]]:
    return [type("CastOp", (CastOp,), {"name": f"{dialect}.{name}"}) for name in ("qcast", "dcast", "scast")]


QUANTFORK = Dialect("quantfork", [StatsOp, *cast_ops("quantfork")], [])
