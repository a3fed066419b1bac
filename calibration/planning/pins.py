"""The widths that the user fixes by name."""

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from qopt.calibration.planning.groups import Group
from qopt.calibration.planning.layout import Layout
from qopt.calibration.planning.plan import Plan
from qopt.calibration.states import find_states
from qopt.dialects.errors import QoptError, suggestion
from qopt.dialects.tfl import interface
from qopt.passes.analysis.flow import entry_functions
from qopt.passes.analysis.graph import activations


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


def first_plan(layout: Layout) -> Plan:
    """Minimum and maximum, at the widths that the options dictate."""
    pins = layout.options.pin
    named = values_by_name(layout.module) if pins else {}
    pinned: dict[Group, str] = {}
    for name, width in pins.items():
        states = [layout.group_of_state(state) for state in layout.states if state.name == name]
        for group in filter(None, states or map(layout.group_of.get, named[name])):
            if pins[pinned.setdefault(group, name)] != width:
                raise QoptError(f"'{pinned[group]}' and '{name}' must have one type, so pin both to the same width")
    plan = Plan(layout, narrow=frozenset(group for group, name in pinned.items() if pins[name] == "int8"))
    return plan.widened(layout.groups if layout.options.activations == "int16" else pinned)
