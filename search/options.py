"""What users can ask of quantization."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Literal, get_args, get_origin

from qopt.dialects.errors import QoptError
from qopt.dialects.tfl.interface import PortType
from qopt.runtime.metrics import Metric
from qopt.runtime.objective import LENIENT_DB, STRICT_DB, Objective
from qopt.runtime.user_metrics import SIGNAL_TO_ERROR, Function, find_metric
from qopt.search.config import EFFORTS, METHODS, Method, SearchConfig
from qopt.targets import Form, Target, find_target

StateType = Literal["int8", "int16", "float32"]

_MOST_DB = 1000
_RESOURCES = "size", "arena", "instructions", "cycles"


@dataclass(frozen=True)
class Options:
    """The options of `qopt-quantize`, under the same names."""

    activations: Literal["mixed", "int8", "int16", "dynamic", "float"] = "mixed"
    weights: Literal["int8", "int4", "float16", "float32"] = "int8"
    state_type: StateType | None = None
    effort: Literal["low", "normal", "high"] = "normal"
    target_sqnr: float | None = None
    pin: Mapping[str, str] = field(default_factory=dict)
    state: Mapping[str, str] = field(default_factory=dict)
    state_as_variables: bool = False
    io: PortType | None = None
    target: str = "all"
    allow_float: bool = False
    keep_float: str | None = None
    without: frozenset[Method] = frozenset()
    """Accuracy methods to leave out, for measuring what each one gives."""
    metric: str | Function | Metric = SIGNAL_TO_ERROR
    metric_target: float | None = None
    metric_output: Sequence[str] = ()
    port: Mapping[str, str] = field(default_factory=dict)
    max_size: int | None = None
    max_arena: int | None = None
    max_instructions: int | None = None
    max_cycles: int | None = None
    fixed_weights: bool = False
    """Whether `weights` was asked for, so that a budget must not change it."""
    fixed_state: bool = True
    """Whether `state_type` was asked for, so that it must not be widened."""

    def __post_init__(self) -> None:
        choices = {option.name: get_args(option.type) for option in fields(self) if get_origin(option.type) is Literal}
        choices |= {"io": get_args(PortType)} if self.io is not None else {}
        choices |= {"state_type": get_args(StateType)} if self.state_type is not None else {}
        for name, allowed in choices.items():
            if getattr(self, name) not in allowed:
                raise QoptError(f"{name} cannot be {getattr(self, name)!r}; use one of {', '.join(allowed)}")
        # A user's file is run once, and before any worker starts.
        object.__setattr__(self, "metric", find_metric(self.metric) or SIGNAL_TO_ERROR)
        if not abs(self.objective.floor) <= _MOST_DB:
            raise QoptError(f"the target cannot be {self.target_sqnr} dB; give a finite number, within {_MOST_DB} of 0")
        if self.weights.startswith("float") and self.needs_data:
            raise QoptError(f"{self.weights} weights need float activations; add --activations float")
        if self.state_type and self.needs_data:
            raise QoptError("--state-type needs float or dynamic activations; with integer ones, give state a --pin")
        # The default target stands for LiteRT alone where activations are float.
        needs_integers = Form.HYBRID_KERNELS in self.device.avoids and "xnnpack" not in self.device.runtimes
        if not self.needs_data and (needs_integers or self.io == "uint8" or self.pin):
            raise QoptError(
                f"--target {self.target}, --io uint8 and --pin need integer activations; use int8, int16 or mixed"
                if needs_integers
                else "--io uint8 and --pin need integer activations; use int8, int16 or mixed"
            )
        if unknown := set(self.without) - METHODS:
            raise QoptError(f"there is no method '{min(unknown)}'; there are {', '.join(sorted(METHODS))}")
        for name, width in self.pin.items():
            if width not in ("int8", "int16"):
                raise QoptError(f"'{name}' cannot be pinned to '{width}'; use int8 or int16")
        self.device.check_weight_bits(4 if self.weights == "int4" else 8)
        self._check_limits()

    def _check_limits(self) -> None:
        processors = self.device.processors
        known = {"size", *(processor.unit for processor in processors)}
        if self.device.compiler or any(processor.has_arena for processor in processors):
            known.add("arena")
        for resource, limit in self.limits.items():
            if not isinstance(limit, int) or limit < 1:
                raise QoptError(f"--max-{resource} cannot be {limit!r}; give a whole number above zero")
            if resource not in known:
                flags = ", ".join(f"--max-{name}" for name in _RESOURCES if name in known)
                raise QoptError(f"there is no estimate of {resource} for --target {self.target}; it takes {flags}")
        if not self.needs_data and (self.port or self.limits.keys() - {"size"}):
            raise QoptError("--port and budgets for a device need integer activations; use int8, int16 or mixed")

    @property
    def limits(self) -> dict[str, int]:
        """The budgets that are given, by what they limit."""
        return {name: limit for name in _RESOURCES if (limit := getattr(self, f"max_{name}")) is not None}

    @property
    def needs_data(self) -> bool:
        return self.activations not in ("dynamic", "float")

    @property
    def state_bits(self) -> Literal[8, 16] | None:
        """The width of state beside float arithmetic, unless it stays float."""
        return 8 if self.state_type == "int8" else 16 if self.state_type == "int16" else None

    @property
    def device(self) -> Target:
        return find_target(self.target)

    @property
    def floor(self) -> float:
        """What every output has to reach, in dB."""
        if self.target_sqnr is not None:
            return self.target_sqnr
        return STRICT_DB if self.widens_freely else LENIENT_DB

    @property
    def objective(self) -> Objective:
        metric, keeps_floor = find_metric(self.metric), self.target_sqnr is not None
        return Objective(self.floor, metric, self.metric_target, self.widens_freely, self.metric_output, keeps_floor)

    @property
    def widens_freely(self) -> bool:
        """Whether widths are free to be chosen for a target."""
        return self.activations == "mixed" and not self.limits

    @property
    def widths(self) -> tuple[int, ...]:
        """The activation widths that the result may have."""
        pinned = {int(width.removeprefix("int")) for width in self.pin.values()}
        return tuple(sorted(pinned | {"int8": {8}, "int16": {16}}.get(self.activations, {8, 16})))

    @property
    def config(self) -> SearchConfig:
        return EFFORTS[self.effort].without(frozenset(self.without))
