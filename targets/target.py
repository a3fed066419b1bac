"""What a model is compiled for."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from typing import Literal

from xdsl.ir import Operation

from qopt.dialects.traits import Kernels, trait
from qopt.targets.cost import relative_cost

PortType = Literal["integer", "float32", "uint8"]
Runtime = Literal["xnnpack", "builtin", "micro"]


class Form(Enum):
    """A way of writing an op or a model that some runtime refuses or gets wrong."""

    DYNAMIC_SHAPES = auto()
    HYBRID_KERNELS = auto()
    """Quantized weights beside float activations."""
    PER_AXIS_DEQUANTIZE = auto()
    PER_CHANNEL_INT4_DENSE = auto()
    LONG_CONCATENATION = auto()
    PADDED_SPACE_TO_BATCH = auto()
    RUN_TIME_STRIDED_SLICE = auto()
    REDUCE_ANY = auto()
    MOVED_INTEGERS = auto()
    """EXPAND_DIMS, GATHER or TILE of masks and indices."""


@dataclass(frozen=True)
class Target:
    name: str
    description: str
    """Completes "there is no integer kernel on ..."."""
    kernels: Callable[[Kernels], tuple[int, ...]]
    """The activation widths that it runs, given an op's `Kernels` trait."""
    runtimes: tuple[Runtime, ...]
    """What a result is run on before it is written. The first, which should be the fastest, also serves searches."""
    avoids: frozenset[Form] = frozenset()
    io: PortType = "integer"
    """The type of inputs and outputs, unless the user gives one."""
    cost: Callable[[Operation, int], float] = relative_cost
    """What one run of an op costs at an activation width, in any unit."""

    def kernel_widths(self, op: Operation) -> tuple[int, ...]:
        kernels = trait(op, Kernels)
        return self.kernels(kernels) if kernels else ()
