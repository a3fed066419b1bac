"""What a target or a user demands of an input or output."""

from dataclasses import dataclass

import numpy as np

from qopt.dialects.errors import QoptError
from qopt.numerics.params import QuantParams, Storage

_STORAGES = {"int8": Storage.of(8), "uint8": Storage.of(8, signed=False), "int16": Storage.of(16)}
_FLOAT = "float32"


@dataclass(frozen=True)
class PortSpec:
    """A part that is None is left to the quantizer."""

    type: str | None = None
    scale: float | None = None
    zero_point: int | None = None

    def __post_init__(self) -> None:
        if self.type not in (None, _FLOAT, *_STORAGES):
            raise QoptError(f"a port cannot be {self.type!r}; use int8, uint8, int16 or float32")
        if self.type == _FLOAT and (self.scale, self.zero_point) != (None, None):
            raise QoptError("a float32 port has no scale or zero point; leave them out")
        limits = np.finfo(np.float32)
        if self.scale is not None and not float(limits.tiny) <= self.scale <= float(limits.max) / 2**16:
            raise QoptError(f"a port's scale cannot be {self.scale}; give a positive number, whose range fits float32")
        if self.zero_point is not None and self.type is None:
            raise QoptError("a zero point needs a type to go with it, as in int8::-128")
        if self.zero_point and self.type == "int16":
            raise QoptError("the kernels need an int16 port to have the zero point 0")
        if (storage := self.storage) and not storage.min <= (self.zero_point or 0) <= storage.max:
            raise QoptError(f"the zero point of an {self.type} port must be from {storage.min} to {storage.max}")

    @staticmethod
    def parse(text: str) -> "PortSpec":
        """`TYPE:SCALE:ZERO_POINT`, of which any part may be empty, as in `int8:26/256:-128`, `uint8` or `:0.5`."""
        try:
            type_, scale, zero_point = text.split(":") + [""] * (2 - text.count(":"))
            numerator, _, denominator = scale.partition("/")
            ratio = float(numerator) / float(denominator or 1) if scale else None
            return PortSpec(type_ or None, ratio, int(zero_point) if zero_point else None)
        except (ValueError, ZeroDivisionError):
            raise QoptError(f"cannot read '{text}' as TYPE:SCALE:ZERO_POINT; an example is int8:26/256:-128") from None

    def __str__(self) -> str:
        return ":".join("" if part is None else str(part) for part in (self.type, self.scale, self.zero_point))

    @property
    def is_float(self) -> bool:
        return self.type == _FLOAT

    @property
    def storage(self) -> Storage | None:
        return _STORAGES.get(self.type or "")

    def params(self, natural: QuantParams) -> QuantParams:
        """The parameters that meet this, and are otherwise as close as can be to covering what `natural` does."""
        storage, (low, high) = self.storage or natural.storage, natural.bounds
        scale, zero_point = self.scale, 0 if storage.bits == 16 else self.zero_point
        if storage.bits == natural.storage.bits and scale is None:
            shifted = natural.zero_point + storage.min - natural.storage.min
            if zero_point in (None, shifted):
                return QuantParams(storage, natural.scales, (shifted,))
        if zero_point is None:
            zero_point = storage.min + round((storage.max - storage.min) * -low / (high - low))
        if scale is None:
            sides = (low, storage.min - zero_point), (high, storage.max - zero_point)
            scale = max(bound / levels for bound, levels in sides if levels) or natural.scale
        return QuantParams(storage, (float(np.float32(scale)),), (zero_point,))
