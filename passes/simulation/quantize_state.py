"""`-quantize-state`: state at any width, for experiments."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, f32
from xdsl.ir import SSAValue, Use
from xdsl.passes import ModulePass

from qopt.dialects.errors import QoptError, emit
from qopt.dialects.quantfork import StatsOp
from qopt.dialects.tensors import is_float, static_shape
from qopt.numerics.params import QuantParams
from qopt.numerics.ranges import activation_params
from qopt.passes.analysis.graph import Copy
from qopt.passes.analysis.states import State, find_states
from qopt.passes.calibration.calibration import Calibration
from qopt.passes.calibration.observing import observe
from qopt.passes.calibration.schedule import open_job
from qopt.passes.state.initial_state import InitialState
from qopt.passes.support import edit
from qopt.passes.support.builder import Trace, Traced
from qopt.passes.support.tolerance import Tolerance
from qopt.runtime.objective import Objective
from qopt.runtime.progress import Progress
from qopt.runtime.workers import Workers
from qopt.targets import LITERT

_Extremes = tuple[np.ndarray, np.ndarray]
"""The least and the greatest value of a state: of each element, or of all."""


@dataclass(frozen=True)
class QuantizeStatePass(ModulePass):
    """Rounds what is written to each float variable and state pair to a few bits. The arithmetic stays float.

    Ranges come from running the model on `data`, or else from the `quantfork.stats` on a state's reads and writes.
    Each write gets a quantize and dequantize pair, from which `-quantize-variables` takes the variable's type.
    Stochastic rounding adds uniform noise of one step first. Error feedback adds what the last write lost, which it
    keeps in a float variable of its own. Leaves alone the state of fused ops, and state marked `qopt.keep_float`.
    """

    name = "quantize-state"

    bits: int = field(default=8, metadata={"help": "The width, from 2 to 16."})
    axis: int | None = field(
        default=None, metadata={"help": "Give each index along this axis its own range; -1 is the last. Needs data."}
    )
    rounding: Literal["nearest", "stochastic", "error-feedback"] = field(
        default="nearest", metadata={"help": "How a value is brought to a level."}
    )
    data: str = field(default="", metadata={"help": "A .npz or .npy file, or a folder of them, as for qopt-quantize."})
    state: tuple[str, ...] = field(default=(), metadata={"help": "IN=OUT,... for inputs that an output feeds."})
    seed: int = field(default=0, metadata={"help": "For stochastic rounding."})

    def __post_init__(self) -> None:
        if not 2 <= self.bits <= 16:
            raise QoptError(f"{self.name}: bits must be from 2 to 16, not {self.bits}")
        if not self.data and (self.axis is not None or self.state):
            raise QoptError(f"{self.name}: axis and state need data; add data=FILE.npz")
        if malformed := [pair for pair in self.state if "=" not in pair]:
            raise QoptError(f"state '{malformed[0]}' needs the form IN=OUT")

    @property
    def tolerance(self) -> Tolerance:
        return Tolerance(adds_roundings=True, moves_roundings=self.rounding != "nearest")

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        observed = self._observe(op) if self.data else {}
        chosen: list[tuple[State, QuantParams]] = []
        for state in find_states(op):
            if state.kind == "fused":
                emit("remark", f"state '{state.name}' is within a fused op, so it stays float")
            elif state.reads and not state.keeps_float and all(is_float(value.type) for value in state.values):
                chosen.append((state, self._params(state, observed.get(state.name) or _recorded(state))))
        initial_state = InitialState(op)
        for number, (state, params) in enumerate(chosen):
            residual = None
            if self.rounding == "error-feedback":
                residual = initial_state.new_variable(f"{state.name}/residual", state.reads[0].type)
            for count, use in enumerate(state.writes):
                stored = self._stored(use, params, use in state.initial_writes, residual, (number << 16) + count)
                edit.set_operand(use.operation, use.index, stored.value)
            if state.kind == "pair":  # What the caller gives is state too.
                for argument in state.reads:
                    edit.add_pair(argument, params)

    def _observe(self, module: ModuleOp) -> dict[str, _Extremes]:
        """Also marks the state pairs of `module`."""
        with Workers() as workers:
            open_job(module, self.data, dict(pair.rsplit("=", 1) for pair in self.state), workers)
            copy = Copy.of(module).module
            calibration = Calibration(copy, self.data, {}, LITERT, Objective(), workers, Progress())
            statistics = observe(calibration, copy, [8])
        extremes = {}
        for state in find_states(copy):
            if seen := [statistics[value] for value in state.values if value in statistics]:
                lows, highs = [each.least.min(0) for each in seen], [each.greatest.max(0) for each in seen]
                is_alike = len({low.shape for low in lows}) == 1
                extremes[state.name] = (np.min(lows, 0), np.max(highs, 0)) if is_alike else _overall(lows, highs)
        return extremes

    def _params(self, state: State, extremes: _Extremes) -> QuantParams:
        lows, highs = extremes
        shapes = {static_shape(value.type) for value in state.values}
        shape = shapes.pop() if len(shapes) == 1 else None
        if shape is None and (self.axis is not None or self.rounding != "nearest"):
            raise QoptError(f"state '{state.name}' has no one static shape; use nearest rounding and no axis")
        if self.axis is None or not shape:
            return activation_params(float(lows.min()), float(highs.max()), self.bits)
        if not -len(shape) <= self.axis < len(shape):
            raise QoptError(f"state '{state.name}' has {len(shape)} axes, so it has no axis {self.axis}")
        axis = self.axis % len(shape)
        lows, highs = (np.moveaxis(np.broadcast_to(ends, shape), axis, 0).reshape(shape[axis], -1) for ends in extremes)
        each = [activation_params(float(a.min()), float(b.max()), self.bits) for a, b in zip(lows, highs, strict=True)]
        return QuantParams(each[0].storage, [p.scale for p in each], [p.zero_point for p in each], axis)

    def _stored(self, write: Use, params: QuantParams, is_initial: bool, residual: str | None, stream: int) -> Traced:
        trace = Trace(write.operation)
        x = trace(edit.value_of(write))
        if is_initial or self.rounding == "nearest":
            return x.rounded(params)
        steps, _ = params.broadcast(x.dims)
        if residual is None:
            # Two seeds of zero would ask the kernel for a random one.
            seeds = {"seed": self.seed, "seed2": stream + 1}
            noise = trace.op("random_uniform", [trace.constant(x.dims, np.int32)], x.dims, f32, **seeds)
            return (x + (noise - 0.5) * steps).rounded(params)
        variable = trace.variable(residual)
        wanted = x + variable.read(x.value.type)
        stored = wanted.rounded(params)
        # What saturation loses is not carried on: it would pile up for as long as the value is out of range.
        variable.assign((wanted - stored).at_least(-steps / 2).at_most(steps / 2))
        return stored


def _recorded(state: State) -> _Extremes:
    def beside(value: SSAValue) -> list[StatsOp]:
        return [op for op in (edit.producer(value), *edit.users(value)) if isinstance(op, StatsOp)]

    bounds = [op.bounds for value in state.values for op in beside(value)]
    if not bounds or not np.isfinite(bounds).all():
        raise QoptError(f"state '{state.name}' has no finite range; add data=FILE.npz, or statistics to a read")
    return _overall(*zip(*bounds, strict=True))


def _overall(lows: "list[np.ndarray] | tuple[float, ...]", highs: "list[np.ndarray] | tuple[float, ...]") -> _Extremes:
    return np.array(min(map(np.min, lows))), np.array(max(map(np.max, highs)))
