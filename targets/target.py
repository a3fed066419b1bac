"""What a model is compiled for."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from pathlib import Path
from typing import Literal, NamedTuple

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from qopt.dialects.errors import QoptError, suggestion
from qopt.dialects.tfl.builtins import builtin_names
from qopt.dialects.tfl.interface import PortType
from qopt.dialects.traits import Kernels, trait
from qopt.targets.cost import relative_cost
from qopt.targets.ports import PortSpec
from qopt.targets.processor import Processor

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
    INT64 = auto()
    MOVED_INTEGERS = auto()
    """EXPAND_DIMS, GATHER or TILE of masks and indices."""

    PER_CHANNEL_INT8_DENSE = auto()
    PER_CHANNEL_INT16_DENSE = auto()
    DENSE_RANKS = auto()
    """FULLY_CONNECTED with one scale and a result that is no matrix, or with a result of rank 1 or 5."""
    HIGH_RANKS = auto()
    """TRANSPOSE, PAD, BATCH_MATMUL, MAXIMUM or MINIMUM of rank 5 or more."""
    IDLE_TRANSPOSE = auto()
    """At int8, one that leaves the axes in their order."""
    LONG_TRANSPOSE = auto()
    """At int8, of matrices with more columns than 16-bit offsets reach."""
    TWICE_BROADCAST_EXTREMES = auto()
    """MAXIMUM or MINIMUM at int8, of an operand that is broadcast along both of the last two axes."""
    GROUPED_INT8_CONVOLUTION = auto()
    GROUPED_INT16_CONVOLUTION = auto()
    FUSED_TRANSPOSE_CONV = auto()
    """TRANSPOSE_CONV with an activation, or without a bias."""
    UNEVEN_TRANSPOSE_CONV = auto()
    """At int8, with a stride longer than its filter, or with more padding than there are lines."""
    ROW_CONVOLUTION = auto()
    """At int8, over an image of one line, whose strides do not end with it, or with int4 weights or one channel."""
    LONG_INT16_SUMS = auto()
    """CONV_2D at int16 with an odd number of pixels, whose sums may not fit 32 bits."""
    INT4_DEPTHWISE = auto()
    SOFTMAX_RANKS = auto()
    """At int8, of anything but a matrix."""
    SOFTMAX_OF_ONE = auto()
    """At int16, along an axis of one element."""
    STREAMING_FUSED_LSTM = auto()
    """A fused LSTM whose state must last from one invocation to the next."""
    RECENT_KERNELS = auto()
    """Those that TFLite Micro did not have at the start of 2025."""

    INT4_WEIGHTS = auto()
    LOOPS = auto()
    FUSED_LSTM = auto()
    """Even one that starts afresh each time, where other ops are faster."""
    NEEDLESS_INITIALIZER = auto()
    """A CALL_ONCE that gives variables the zeros with which TFLite Micro fills them anyway."""


@dataclass(frozen=True)
class Estimate:
    """What a model takes on one processor. A size is None where it has no meaning."""

    processor: str
    cost: int
    """Of one step."""
    unit: str
    flash_bytes: int | None
    """The model, the interpreter and the kernels."""
    arena_bytes: int | None
    """What is in use while the model runs."""
    arena_to_reserve: int | None
    """More than that, for what TFLite Micro needs while it loads the model, and for the estimate's error."""

    def __str__(self) -> str:
        parts = [f"{self.cost:,} {self.unit} a step"]
        if self.flash_bytes is not None:
            parts.append(f"{self.flash_bytes:,} bytes of flash, {self.arena_bytes:,} of arena")
        if self.arena_to_reserve is not None:
            parts.append(f"reserve {self.arena_to_reserve:,}")
        return f"{self.processor}: {', '.join(parts)}"


class Compiled(NamedTuple):
    """What a vendor's compiler made of a model."""

    estimate: Estimate | None
    notes: list[str]


def _operator(op: Operation) -> str:
    return builtin_names().get(op.name, "")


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
    resizes: bool = False
    """Whether a model keeps its dynamic dimensions where it can, so that LiteRT can resize it."""
    processors: tuple[Processor, ...] = ()
    """What it runs on. An op takes another form only if that is no slower on any of them."""
    operators: frozenset[str] | None = None
    """The only operators that it has, such as `CONV_2D`, or None for no such limit."""
    widths: Mapping[str, tuple[int, ...]] = field(default_factory=dict, hash=False)
    """The activation widths of operators for which it has kernels of its own, whatever `kernels` says."""
    inputs: PortSpec | None = None
    outputs: PortSpec | None = None
    """What every input, or output, must be."""
    check: Callable[[ModuleOp], None] | None = None
    """Raises `QoptError` for a model, float or quantized, that is of no use to the target."""
    compiler: Callable[[bytes], Compiled] | None = None
    """Tries a finished model on the vendor's compiler."""
    companions: Callable[[Path, int], Mapping[Path, bytes]] | None = None
    """The files that go beside a model, given its path and the size of arena that it needs."""

    def kernel_widths(self, op: Operation) -> tuple[int, ...]:
        kernels = trait(op, Kernels)
        return self.widths.get(_operator(op), self.kernels(kernels)) if kernels else ()

    def cost(self, op: Operation, bits: int) -> float:
        """What one run of a float op will cost at an activation width, on the first processor."""
        return self.processors[0].cost(op, bits) if self.processors else relative_cost(op, bits)

    def has_own_kernel(self, op: Operation) -> bool:
        return _operator(op) in self.widths

    def has_operator(self, op: Operation) -> bool:
        return self.operators is None or not _operator(op) or _operator(op) in self.operators

    def check_weight_bits(self, bits: int) -> None:
        if bits == 4 and Form.INT4_WEIGHTS in self.avoids:
            raise QoptError(f"{self.description} does not take int4 weights; use --weights int8")

    def restricted_to(self, operators: Iterable[str]) -> "Target":
        """This target, with none but these operators. `find_target` knows it by its name."""
        names, known = frozenset(name.upper() for name in operators), list(builtin_names().values())
        if unknown := sorted(names.difference(known)):
            hint = suggestion(unknown[0], known) or "; use the schema's names, such as CONV_2D"
            raise QoptError(f"there is no operator '{unknown[0]}'{hint}")
        names &= names if self.operators is None else self.operators
        return replace(self, name=f"{self.name.partition(':')[0]}:{'+'.join(sorted(names))}", operators=names)
