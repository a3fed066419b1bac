"""The files that put a quantized model on a device."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from qopt.dialects.errors import QoptError
from qopt.formats.firmware import Firmware, Port, Step, firmware_files
from qopt.runtime import ports
from qopt.runtime.dataset import Episode
from qopt.runtime.engines import is_installed
from qopt.runtime.runner import Runner, Schedule, Stream
from qopt.runtime.workers import Workers
from qopt.search.summary import Summary
from qopt.targets import Target

_GOLDEN_STEPS, _GOLDEN_ELEMENTS = 4, 8192


def check_firmware_target(target: Target | None) -> None:
    """None stands for a model whose activations are float."""
    if target and target.compiler:
        raise QoptError(
            f"a model for {target.description} has to be compiled for your board first; write a .tflite file instead"
        )
    if not target or not any(processor.has_arena for processor in target.processors):
        raise QoptError("firmware files are for TFLite Micro; use integer activations and a target such as micro")


class Deployment(NamedTuple):
    target: Target
    schedule: Schedule
    sample: Stream
    """A few steps of the data."""

    @staticmethod
    def of(target: Target, schedule: Schedule, sequence: Episode) -> "Deployment":
        """A stream often starts in silence, so the sample is from its middle."""
        stream = next(sequence.window(sequence.steps // 2, _GOLDEN_STEPS).streams(_GOLDEN_STEPS))
        count = max(_GOLDEN_ELEMENTS // max(sum(steps[0].size for steps in stream.values()), 1), 1)
        return Deployment(target, schedule, {name: np.array(steps[:count]) for name, steps in stream.items()})

    def firmware(self, model: bytes, summary: Summary, path: Path) -> Mapping[Path, bytes]:
        with Workers() as workers:
            inputs, outputs, state, golden = workers.run(_golden_run, model, self.schedule, self.sample)
        operators, variables = summary.operators, summary.variable_count
        return firmware_files(
            Firmware(model, _arena(summary), operators, variables, inputs, outputs, state, golden), path
        )

    def companions(self, summary: Summary, path: Path) -> Mapping[Path, bytes]:
        return self.target.companions(path, _arena(summary)) if self.target.companions else {}


def _arena(summary: Summary) -> int:
    """Enough for any of the target's processors."""
    return max((estimate.arena_to_reserve or 0 for estimate in summary.estimates), default=0)


def _described(port: ports.Port) -> Port:
    scale, zero_point = (float(port.scale), port.zero_point) if port.scale else (None, None)
    return Port(port.label, port.dtype.name, port.shape, scale, zero_point)


def _golden_run(
    model: bytes, schedule: Schedule, sample: Stream
) -> tuple[list[Port], list[Port], dict[int, int], list[Step]]:
    """The first signature's ports, the output that feeds each state input, and the steps, all by position."""
    runner = Runner(model, schedule, "micro" if is_installed("micro") else "builtin")
    main, count = runner.entries[0], len(next(iter(sample.values())))
    names = [port.name for port in main.outputs]
    state, stream = dict[int, int](), dict[str, np.ndarray]()
    for index, port in enumerate(main.inputs):
        sources = (
            [name for name in runner.pairs[port.name].outputs if name in names] if port.name in runner.pairs else []
        )
        if sources:
            state[index] = names.index(sources[-1])
        elif (
            port.name in sample and port.name not in runner.pairs
        ):  # Data for a larger batch is cut to the declared one.
            stream[port.name] = np.stack([np.resize(step, port.shape) for step in sample[port.name]])
        else:
            stream[port.name] = np.zeros((count, *port.shape))
    results = runner.run(stream or {"": np.zeros(count)})
    fed = [port.encode(stream[port.name]) if port.name in stream else np.zeros((count, 0)) for port in main.inputs]
    steps = [Step([values[step] for values in fed], [results[name][step] for name in names]) for step in range(count)]
    return list(map(_described, main.inputs)), list(map(_described, main.outputs)), state, steps
