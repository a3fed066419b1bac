"""Checks that a pass kept a module's meaning, by running the module before and after it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import cast

import numpy as np
from xdsl.dialects.builtin import IntegerType, ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from qopt.dialects import tfl
from qopt.dialects.errors import QoptError, emit
from qopt.dialects.quant import params_of
from qopt.dialects.tensors import dense, element_type, static_shape
from qopt.dialects.tfl import interface
from qopt.formats.text.printer import print_text
from qopt.passes.analysis.flow import entry_functions
from qopt.passes.analysis.graph import Copy, activations
from qopt.passes.analysis.states import STATE
from qopt.passes.simulation.execution import Results, execute, simulated, with_named_ports
from qopt.passes.simulation.programs import bound_loops, programs_of, random_steps
from qopt.passes.support import edit
from qopt.passes.support.builder import Trace
from qopt.passes.support.constants import float_values
from qopt.passes.support.tolerance import Tolerance, tolerance_of
from qopt.runtime.data import Data
from qopt.runtime.workers import Workers
from qopt.targets.cost import elements

_FLOAT_NOISE = 1e-5
"""Of an output's greatest magnitude."""
_TRIPS_ON_RANDOM_DATA, _MOST_TRIPS = 1000, 100_000
_MOST_ELEMENTS = 1 << 24
_MARGIN = 4
"""An effect is measured on one sample of its cause, so a pass may cause this many times as much."""


class SemanticsCheck:
    """Is shown the module at the start, and again after each pass. `data` is for its first program."""

    def __init__(self, module: ModuleOp, data: "Data | None" = None, state: Mapping[str, str] | None = None) -> None:
        self._data, self._state = data, state or {}
        self._programs = programs_of(module)
        self._warned: set[str] = set()

    def check(self, step: ModulePass, module: ModuleOp) -> None:
        """Raises `QoptError` if an output moved too far. Warns of a program that could not run before the pass."""
        earlier, self._programs = self._programs, programs_of(module)
        for number, (name, before) in enumerate(earlier.items()):
            subject = f"pass '{step.name}' changed the meaning of {name}"
            if name not in self._programs:
                raise QoptError(f"{subject}: it is no longer there to run")
            if _text(before) == _text(self._programs[name]):
                continue
            data, state = (self._data, self._state) if number == 0 else (None, {})
            with Workers() as workers:
                try:
                    trial = _Trial.of(before, self._programs[name], tolerance_of(step), data, state, workers)
                except QoptError as error:
                    if data is not None:
                        raise
                    self._warn(name, error.message)
                    continue
                try:
                    fault = next(trial.faults(), None)
                except QoptError as error:
                    fault = f"it no longer runs, as {error.message}"
            if fault:
                raise QoptError(f"{subject}: {fault}")

    def _warn(self, name: str, cause: str) -> None:
        if name not in self._warned:
            emit("warning", f"-verify-semantics cannot check {name}: {cause}")
        self._warned.add(name)


@dataclass
class _Trial:
    """One program, before and after one pass."""

    before: ModuleOp
    after: ModuleOp
    tolerance: Tolerance
    data: "Data | None"
    state: Mapping[str, str]
    workers: Workers
    wanted: Results = field(init=False)

    @staticmethod
    def of(
        before: ModuleOp,
        after: ModuleOp,
        tolerance: Tolerance,
        data: "Data | None",
        state: Mapping[str, str],
        workers: Workers,
    ) -> "_Trial":
        """Raises `QoptError` if there is nothing to hold the pass to."""
        if len(_inputs(before)) != len(_inputs(after)) and any(port.name is None for port, _ in _inputs(before)):
            raise QoptError("the pass changed its inputs, which have no names to match them by")
        returned = [value for _, value in _outputs(before)]
        if any(elements(value) > _MOST_ELEMENTS for value in (*activations(before), *returned)):
            raise QoptError(f"it computes a tensor of over {_MOST_ELEMENTS:,} elements")
        before, after = with_named_ports(before), with_named_ports(after)
        _keep_integer_ports(before, after)
        for module in before, after:
            bound_loops(module, _TRIPS_ON_RANDOM_DATA if data is None else _MOST_TRIPS)
        state = _marked_pairs(before) | _marked_pairs(after) | dict(state)
        trial = _Trial(before, after, tolerance, data or _random_data(before, after, state), state, workers)
        trial.wanted = trial._run(simulated(before, not tolerance.adds_roundings))
        for port, value in _outputs(before):
            shapes, declared = _shapes(trial.wanted.get(str(port.name), [])), static_shape(value.type)
            if data is None and declared is not None and any(shape != declared for shape in shapes):
                raise QoptError(f"on random inputs, output '{port.name}' does not have its declared shape")
        return trial

    def faults(self) -> Iterator[str]:
        got, allowed = self._run(simulated(self.after, not self.tolerance.adds_roundings)), None
        has_same_inputs = len(_inputs(self.before)) == len(_inputs(self.after))
        for name, wanted in self.wanted.items():
            if name not in got:
                if has_same_inputs:  # Otherwise it was state, which has moved into the model.
                    yield f"output '{name}' is gone"
            elif _shapes(got[name]) != _shapes(wanted):
                yield f"output '{name}' has another shape"
            elif _distances(wanted, got[name]).max(initial=0) > _FLOAT_NOISE * _greatest(wanted):
                allowed = allowed or self._allowed(got)
                yield from _first_excess(name, wanted, got[name], allowed[name])

    def _allowed(self, got: Results) -> dict[str, np.ndarray]:
        """How far each element of each output may move. Each cause is applied, to see what it does."""
        tolerance, random = self.tolerance, np.random.default_rng(0)
        disturbed = simulated(_disturbed(self.before, tolerance.constant_bits, random), not tolerance.adds_roundings)
        effects = [(self.wanted, self._run(_disturbed(disturbed, Tolerance().constant_bits, random)))]
        if tolerance.moves_roundings and tolerance.adds_roundings:
            effects.append((got, self._run(simulated(self.after))))
        elif tolerance.moves_roundings:
            effects.append((self.wanted, self._run(simulated(self.before, rounding=False))))
        allowed = {}
        for name in self.wanted.keys() & got.keys():
            alike = [(a[name], b[name]) for a, b in effects if _shapes(a[name]) == _shapes(b[name])]
            moves = np.array([_distances(*pair) for pair in alike], ndmin=2)
            noise = _greatest(self.wanted[name]) * (_FLOAT_NOISE + tolerance.approximates)
            total = noise + _MARGIN * moves.max(1, where=moves < np.inf, initial=0).sum()
            # Where a cause gives NaN or infinity, the value is not defined well enough to compare.
            allowed[name] = np.where(np.isinf(moves).any(0), np.inf, total) if alike else np.array(np.inf)
        return allowed

    def _run(self, module: ModuleOp) -> Results:
        names = {name for port, _ in _inputs(module) for name in (port.name, *port.signature_names)}
        state = {name: source for name, source in self.state.items() if name in names}
        return execute(module, self.data, state, None, self.workers)


def _text(module: ModuleOp) -> str:
    return "".join(print_text(module, generic=True, debuginfo=False))


def _inputs(module: ModuleOp) -> list[tuple[interface.Port, SSAValue]]:
    return [pair for f in entry_functions(module) for pair in zip(interface.inputs(f), f.args, strict=True)]


def _outputs(module: ModuleOp) -> list[tuple[interface.Port, SSAValue]]:
    sides = [(interface.outputs(f), interface.returned_values(f)) for f in entry_functions(module)]
    return [pair for ports, values in sides for pair in zip(ports, values, strict=True)]


def _marked_pairs(module: ModuleOp) -> dict[str, str]:
    sources = {port.attributes[STATE]: port.name for port, _ in _outputs(module) if STATE in port.attributes}
    fed = [port for port, _ in _inputs(module) if port.attributes.get(STATE) in sources]
    return {str(port.name): str(sources[port.attributes[STATE]]) for port in fed}


def _random_data(before: ModuleOp, after: ModuleOp, state: Mapping[str, str]) -> "Data | None":
    """An input that the pass removed gets none, so it is paired as state."""
    random, fed = np.random.default_rng(0), {port.name for port, _ in _inputs(after)}
    inputs = [(port, value) for port, value in _inputs(before) if state.keys().isdisjoint(port.signature_names)]
    return {str(p.name): random_steps(value, random) for p, value in inputs if p.name in fed - state.keys()} or None


def _keep_integer_ports(before: ModuleOp, after: ModuleOp) -> None:
    """Where plain integers have become a quantized type, the same bytes go in and come out."""
    for old, new in zip(entry_functions(before), entry_functions(after), strict=False):
        end = cast(Operation, new.body.block.last_op)
        for was, argument in zip(old.args, new.args, strict=False):
            if _became_quantized(was, argument):
                typed = Trace(cast(Operation, new.body.block.first_op)).insert(
                    tfl.CastOp.build([argument], [argument.type])
                )
                edit.replace_uses(argument, typed.value, but=edit.producer(typed.value))
                edit.retype(argument, was.type)
        for index, (was, value) in enumerate(zip(interface.returned_values(old), end.operands, strict=False)):
            if _became_quantized(was, value):
                edit.set_operand(end, index, Trace(end).insert(tfl.CastOp.build([value], [was.type])).value)
        edit.update_signature(new)


def _became_quantized(was: SSAValue, value: SSAValue) -> bool:
    return isinstance(element_type(was.type), IntegerType) and params_of(value.type) is not None


def _disturbed(module: ModuleOp, bits: int, random: np.random.Generator) -> ModuleOp:
    """A copy whose float constants are each off by up to a step of this width."""
    module = Copy.of(module).module
    for op in edit.ops_in(module):
        if op.results and (values := float_values(op.results[0])) is not None:
            step = np.abs(values).max(where=np.isfinite(values), initial=0) * 2.0 ** (1 - bits)
            noise = random.uniform(0.5, 1, values.shape) * random.choice([-step, step], values.shape)
            moved = np.where(abs(values + noise) > np.finfo(np.float32).max, values - noise, values + noise)
            op.properties["value"] = dense(moved.astype(np.float32))
    return module


_Sequences = list[list[np.ndarray]]


def _shapes(sequences: _Sequences) -> list[tuple[int, ...]]:
    return [np.shape(step) for steps in sequences for step in steps]


def _flat(sequences: _Sequences) -> np.ndarray:
    return np.concatenate([np.zeros(0), *(step for steps in sequences for step in steps)], axis=None)


def _greatest(wanted: _Sequences) -> float:
    values = np.abs(_flat(wanted))
    return values.max(where=np.isfinite(values), initial=0)


@np.errstate(invalid="ignore")
def _distances(wanted: _Sequences, got: _Sequences) -> np.ndarray:
    """For each element. Nothing is asked of one that was not finite, and one that no longer is has moved infinitely."""
    before, after = _flat(wanted), _flat(got)
    return np.where(np.isfinite(before), np.nan_to_num(abs(after - before), nan=np.inf, posinf=np.inf), 0)


def _first_excess(name: str, wanted: _Sequences, got: _Sequences, allowed: np.ndarray) -> Iterator[str]:
    excess = np.flatnonzero(_distances(wanted, got) > allowed)
    if excess.size:
        first = excess[0]
        places = [(number, step) for number, steps in enumerate(wanted) for step in range(len(steps))]
        ends = np.cumsum([np.prod(shape, dtype=int) for shape in _shapes(wanted)])
        sequence, step = places[np.searchsorted(ends, first, "right")]
        yield (
            f"output '{name}' went from {_flat(wanted)[first]:.7g} to {_flat(got)[first]:.7g} at step {step} of "
            f"sequence {sequence}, and the pass may move it by {allowed[first]:.2g}; "
            "if that is meant, give the pass a `tolerance`"
        )
