"""What users can ask of quantization."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, get_args, get_origin

from qopt.dialects.errors import QoptError

Method = Literal[
    "restructure", "merge", "align", "unpack", "equalize", "ranges", "search", "rounding", "bias", "headroom"
]
METHODS: frozenset[Method] = frozenset(get_args(Method))


@dataclass(frozen=True)
class Options:
    """The options of `qopt-quantize`, under the same names."""

    activations: Literal["mixed", "int8", "int16", "dynamic", "float"] = "mixed"
    weights: Literal["int8", "int4", "float16"] = "int8"
    effort: Literal["low", "normal", "high"] = "normal"
    target_sqnr: float = 20.0
    pin: Mapping[str, str] = field(default_factory=dict)
    state: Mapping[str, str] = field(default_factory=dict)
    state_as_variables: bool = False
    io: Literal["integer", "float32", "uint8"] = "integer"
    target: Literal["all", "litert", "micro"] = "all"
    allow_float: bool = False
    keep_float: str | None = None
    without: frozenset[Method] = frozenset()
    """Accuracy methods to leave out, for measuring what each one gives."""

    def __post_init__(self) -> None:
        for name, kind in self.__annotations__.items():
            if get_origin(kind) is Literal and getattr(self, name) not in get_args(kind):
                raise QoptError(f"{name} cannot be {getattr(self, name)!r}; use one of {', '.join(get_args(kind))}")
        if not math.isfinite(self.target_sqnr):
            raise QoptError(f"the target cannot be {self.target_sqnr} dB; give a finite number")
        if self.weights == "float16" and self.needs_data:
            raise QoptError("float16 weights need float activations; add --activations float")
        if not self.needs_data and (self.target == "micro" or self.io == "uint8" or self.pin):
            raise QoptError("--target micro, --io uint8 and --pin need integer activations; use int8, int16 or mixed")
        if unknown := set(self.without) - METHODS:
            raise QoptError(f"there is no method '{min(unknown)}'; there are {', '.join(sorted(METHODS))}")
        for name, width in self.pin.items():
            if width not in ("int8", "int16"):
                raise QoptError(f"'{name}' cannot be pinned to '{width}'; use int8 or int16")
        try:
            re.compile(self.keep_float or "")
        except re.error as error:
            raise QoptError(f"'{self.keep_float}' is not a regular expression ({error}); escape it") from None

    @property
    def needs_data(self) -> bool:
        return self.activations not in ("dynamic", "float")

    @property
    def widths(self) -> tuple[int, ...]:
        """The activation widths that the result may have."""
        pinned = {int(width[3:]) for width in self.pin.values()}
        return tuple(sorted(pinned | {"int8": {8}, "int16": {16}}.get(self.activations, {8, 16})))

    def uses(self, method: Method) -> bool:
        return method not in self.without and self.effort != "low"
