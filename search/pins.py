"""The widths that the user fixes by name."""

from collections.abc import Mapping

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from qopt.dialects.errors import QoptError, suggestion
from qopt.dialects.tfl import interface
from qopt.passes.analysis.flow import entry_functions
from qopt.passes.analysis.graph import activations
from qopt.passes.analysis.states import find_states
from qopt.passes.scales.groups import Group, ScaleGroups


def values_by_name(module: ModuleOp) -> dict[str, list[SSAValue]]:
    """Under the name of their tensor, of their variable, or in a signature."""
    named = [(interface.tensor_name(value), value) for value in activations(module)]
    named += [(state.name, value) for state in find_states(module) for value in state.reads or state.values]
    for entry in entry_functions(module):
        ports = *interface.inputs(entry), *interface.outputs(entry)
        for port, value in zip(ports, (*entry.args, *interface.returned_values(entry)), strict=True):
            named += [(name, value) for name in (port.name, *port.signature_names)]
    found: dict[str, list[SSAValue]] = {}
    for name, value in named:
        found.setdefault(name or "", []).append(value)
    return found


def check_pins(module: ModuleOp, names: list[str]) -> None:
    known = values_by_name(module) if names else {}
    for name in names:
        if name not in known:
            hint = suggestion(name, list(known)) or "; `qopt model.tflite -mlir-print-debuginfo` shows the names"
            raise QoptError(f"there is no float tensor or variable '{name}' to pin{hint}")


def pinned_widths(groups: ScaleGroups, pins: Mapping[str, str]) -> dict[Group, int]:
    named = values_by_name(groups.module) if pins else {}
    pinned: dict[Group, str] = {}
    for name, width in pins.items():
        states = [groups.of_state(state) for state in groups.states if state.name == name]
        for group in filter(None, states or map(groups.of.get, named.get(name, ()))):
            if pins[pinned.setdefault(group, name)] != width:
                raise QoptError(f"'{pinned[group]}' and '{name}' must have one type, so pin both to the same width")
    return {group: int(pins[name].removeprefix("int")) for group, name in pinned.items()}
