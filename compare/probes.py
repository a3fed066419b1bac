"""Makes a model, float or quantized, give its state after each step as extra outputs."""

from collections.abc import Iterator
from math import prod
from typing import NamedTuple, cast

from xdsl.dialects.builtin import ModuleOp, UnknownLoc
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue

from qopt.dialects.context import make_context
from qopt.dialects.quant import params_of
from qopt.dialects.tfl import DequantizeOp, interface
from qopt.formats.flatbuffer import export_model
from qopt.formats.flatbuffer.names import unique_names
from qopt.passes.analysis.flow import entry_functions
from qopt.passes.analysis.reach import reachable_ops
from qopt.passes.analysis.states import find_states
from qopt.passes.analysis.variables import find_variables
from qopt.passes.state.initialize_variables import InitializeVariablesPass
from qopt.passes.support.builder import Trace
from qopt.runtime.ports import ADDED_PREFIX, Port
from qopt.runtime.runner import Runner, Schedule
from qopt.targets.target import Runtime


class Probe(NamedTuple):
    name: str
    kind: str
    ports: dict[str | None, Port]
    """The output that shows the state, for each signature that uses it."""

    @property
    def port(self) -> Port:
        return next(iter(self.ports.values()))


class Probed(NamedTuple):
    runner: Runner
    probes: list[Probe]

    @staticmethod
    def pairs_only(runner: Runner) -> "Probed":
        ends = [(entry.key, port) for entry in runner.entries for port in entry.outputs]
        pairs = dict.fromkeys(runner.pairs.values())
        sources = [{key: port for key, port in ends if port.name in pair.outputs} for pair in pairs]
        return Probed(
            runner, [Probe(p.inputs[0], "pair", ports) for p, ports in zip(pairs, sources, strict=True) if ports]
        )

    @staticmethod
    def of(module: ModuleOp, schedule: Schedule, runtime: Runtime) -> "Probed":
        """Raises `QoptError` if the runtime will not load the result."""
        InitializeVariablesPass().apply(make_context(), module)
        shown: dict[tuple[str, str], list[str]] = {}
        for number, (name, kind, function, value) in enumerate(list(_held_values(module, schedule))):
            shown.setdefault((name, kind), []).append(output := f"{ADDED_PREFIX}state{number}")
            params = params_of(value.type)
            if params and (params.axis is not None or params.storage.bits < 8):  # An output cannot have such a type.
                value = Trace(cast(Operation, function.body.block.last_op)).insert(DequantizeOp.of(value)).value
            interface.add_output(function, value, interface.Port(output, (output,)))
        runner = Runner(bytes(export_model(module)), schedule, runtime)
        runner.reset()
        keys = {port.name: entry.key for entry in runner.entries for port in entry.outputs}
        probes = [Probe(*state, {keys[name]: runner.outputs[name] for name in names}) for state, names in shown.items()]
        return Probed(runner, [*Probed.pairs_only(runner).probes, *probes])


def _held_values(module: ModuleOp, schedule: Schedule) -> Iterator[tuple[str, str, FuncOp, SSAValue]]:
    """The name and kind of each state, a function that uses it, and its value as that function returns."""
    entries = [
        entry for entry in entry_functions(module) if schedule.resets.isdisjoint(interface.signature_keys(entry))
    ]
    variables = find_variables(module)
    for entry in entries:
        reached = set(reachable_ops(module, [entry]))
        end = Trace(cast(Operation, entry.body.block.last_op), UnknownLoc())
        for variable in variables:
            if variable.reads and not reached.isdisjoint(variable.reads):
                container, name = variable.names[0]
                value = end.variable(name, container).read(variable.reads[0].results[0].type).value
                yield variable.name, "variable", entry, value
    fused = [state for state in find_states(module) if state.kind == "fused"]
    for name, state in zip(unique_names([state.name for state in fused]), fused, strict=True):
        if (owner := state.reads[0].owner.parent_op()) in entries:
            yield name, "fused", cast(FuncOp, owner), state.reads[0]


def counterparts(probes: list[Probe], originals: list[Probe]) -> list[Probe | None]:
    """The float model's state for each probe: that of its name, or else the next one left of its size."""
    left = {original.name: original for original in originals}
    named = [left.pop(probe.name, None) for probe in probes]
    by_size: dict[int, list[Probe]] = {}
    for original in reversed(left.values()):
        by_size.setdefault(prod(original.port.shape), []).append(original)
    return [
        match or (by_size.get(prod(probe.port.shape)) or [None]).pop()
        for probe, match in zip(probes, named, strict=True)
    ]
