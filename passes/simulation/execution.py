"""Runs a module on data, step by step with its state, and gives every output's real values."""

from collections.abc import Mapping, Sequence
from typing import cast

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from qopt.dialects.context import make_context
from qopt.dialects.tensors import is_absent
from qopt.dialects.tfl import ControlNodeOp, interface
from qopt.formats.flatbuffer import export_model
from qopt.passes.analysis.flow import entry_functions
from qopt.passes.analysis.graph import Copy
from qopt.passes.calibration.schedule import has_variables, open_job
from qopt.passes.simulation.simulate_quantization import SimulateQuantizationPass
from qopt.passes.state.initialize_variables import InitializeVariablesPass
from qopt.passes.support import edit
from qopt.passes.support.builder import Trace
from qopt.runtime.data import Data
from qopt.runtime.dataset import Episode, read_sequences
from qopt.runtime.engines import Engine, LiteRT
from qopt.runtime.ports import output_labels
from qopt.runtime.progress import Progress
from qopt.runtime.runner import Runner, Schedule, entries_of
from qopt.runtime.workers import Workers
from qopt.targets.target import Runtime

Results = dict[str, list[list[np.ndarray]]]
"""By an output's name, its value at each step of each sequence."""


def with_named_ports(module: ModuleOp) -> ModuleOp:
    """A copy in which every input and output has a name, no input is `none`, and no op is in a control node."""
    module = Copy.of(module).module
    for op in reversed(edit.ops_in(module)):
        if isinstance(op, ControlNodeOp):
            _unwrap(op)
    for function in entry_functions(module):
        for argument in reversed([argument for argument in function.args if is_absent(argument)]):
            edit.replace_uses(argument, Trace(cast(Operation, function.body.block.first_op)).no_value().value)
            interface.remove_input(function, argument.index)
        inputs, outputs = interface.inputs(function), interface.outputs(function)
        for position, (port, argument) in enumerate(zip(inputs, function.args, strict=True)):
            port.name = port.name or interface.tensor_name(argument) or f"arg{position}"
        for position, port in enumerate(outputs):
            port.name = port.name or f"output{position}"
        interface.set_inputs(function, inputs)
        interface.set_outputs(function, outputs)
    return module


def _unwrap(node: ControlNodeOp) -> None:
    """Ops run in the order of the text anyway, and a handle cannot be followed through a node."""
    *inner, end = node.regions[0].block.ops
    for op in inner:
        op.detach()
        edit.insert_before(node, op)
    for result, value in zip(node.results, end.operands, strict=False):
        edit.replace_uses(result, value)
    edit.erase(node)


def runnable(module: ModuleOp) -> ModuleOp:
    """Such a copy, in which every variable also has a first value."""
    module = with_named_ports(module)
    InitializeVariablesPass().apply(make_context(), module)
    return module


def simulated(module: ModuleOp, rounding: bool = True) -> ModuleOp:
    """A runnable float copy, to which LiteRT's own kernels give the meaning of `module`."""
    module = with_named_ports(module)
    for step in SimulateQuantizationPass(rounding), InitializeVariablesPass():
        step.apply(make_context(), module)
    return module


def execute(
    module: ModuleOp, data: "Data | None", state: Mapping[str, str], runtime: Runtime | None, workers: Workers
) -> Results:
    """Expects a runnable module, and marks its state pairs. With no `data`, one that has no inputs runs one step.

    No `runtime` stands for the plainest there is, which a simulated module needs.
    """
    if data is None:
        return workers.run(_one_step, bytes(export_model(module)), has_variables(module), runtime)
    job = open_job(module, data, state, workers)
    sequences = read_sequences(job.pieces, workers.folder, Progress())
    return workers.run(_play, job.model, job.schedule, runtime, sequences)


class _PlainRunner(Runner):
    """LiteRT's own kernels, with a buffer for each tensor. When tensors share one, it can overwrite a live value."""

    def _load(self) -> Engine:
        engine = LiteRT(self._model, "builtin", keeps_tensors=True)
        for entry in self.entries:
            engine.allocate(entry.subgraph, {})
        return engine


def _runner(model: bytes, schedule: Schedule, runtime: Runtime | None) -> Runner:
    return Runner(model, schedule, runtime) if runtime else _PlainRunner(model, schedule, "builtin")


def _play(model: bytes, schedule: Schedule, runtime: Runtime | None, sequences: Sequence[Episode]) -> Results:
    runner = _runner(model, schedule, runtime)
    results: Results = {name: [[] for _ in sequences] for name in runner.outputs}
    for number, sequence in enumerate(sequences):
        for stream in sequence.played(runner, schedule.steps_at_once()):
            for name, steps in runner.run(stream).items():
                results[name][number] += map(runner.outputs[name].decode, steps)
    return _labelled(results, runner)


def _one_step(model: bytes, has_state: bool, runtime: Runtime | None) -> Results:
    runner = _runner(model, Schedule(entries_of(model), has_variables=has_state), runtime)
    outputs = runner.run({"": np.zeros(1)})
    return _labelled({name: [list(map(runner.outputs[name].decode, steps))] for name, steps in outputs.items()}, runner)


def _labelled(results: Results, runner: Runner) -> Results:
    labels = output_labels(runner.entries)
    return {labels[name]: sequences for name, sequences in results.items()}
