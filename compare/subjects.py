"""A model to compare: as IR, as a file that runs, and with the types that it declares."""

from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from qopt.dialects.errors import QoptError
from qopt.dialects.quant import params_of
from qopt.dialects.tfl import interface
from qopt.formats.flatbuffer import export_model
from qopt.numerics.params import QuantParams
from qopt.passes.analysis.flow import entry_functions
from qopt.passes.analysis.states import find_states
from qopt.passes.simulation.execution import runnable, simulated
from qopt.runtime.blanks import run_on_blanks
from qopt.runtime.workers import Workers


class Declared(NamedTuple):
    """The parameters of states and of outputs, by name. A file that runs may store them wider, or as floats."""

    states: dict[str, QuantParams]
    outputs: dict[str, QuantParams]

    @staticmethod
    def of(module: ModuleOp) -> "Declared":
        states = {state.name: state.values[0] for state in find_states(module)}
        outputs = {}
        for function in entry_functions(module):
            names = [str(port.name) for port in interface.outputs(function)]
            outputs.update(zip(names, interface.returned_values(function), strict=True))
        return Declared(_quantized(states), _quantized(outputs))


def _quantized(values: dict[str, SSAValue]) -> dict[str, QuantParams]:
    return {name: params for name, value in values.items() if (params := params_of(value.type))}


class Subject(NamedTuple):
    module: ModuleOp
    """With the types that it declares."""
    model: bytes
    why_simulated: str | None = None
    """If `model` is the float form that gives the module's meaning, what kept the module itself from running."""

    @staticmethod
    def of(module: ModuleOp, may_simulate: bool) -> "Subject":
        module = runnable(module)
        try:
            model = bytes(export_model(module))
            if may_simulate:
                with Workers() as workers:  # A type that has no kernels may crash the runtime.
                    workers.run(run_on_blanks, model, "xnnpack")
        except QoptError as error:
            if not may_simulate:
                raise
            return Subject(module, bytes(export_model(simulated(module))), error.message)
        return Subject(module, model)
