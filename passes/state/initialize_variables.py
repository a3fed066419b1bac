"""`-initialize-variables`: no variable is read before it has a value."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from qopt.dialects.tensors import static_shape
from qopt.passes.analysis.reach import initializers, reachable_ops
from qopt.passes.analysis.variables import find_variables
from qopt.passes.state.initial_state import InitialState


@dataclass(frozen=True)
class InitializeVariablesPass(ModulePass):
    """Assigns zeros, in the function that `tfl.call_once` runs, to each variable that is read but not assigned there.

    TFLite Micro starts such a variable at zero, but LiteRT's kernels fail on it and XNNPACK reads stray memory.
    Leaves alone a variable whose reads have no static shape.
    """

    name = "initialize-variables"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        run_once = set(reachable_ops(op, initializers(op)))
        initial_state = InitialState(op)
        for variable in find_variables(op):
            static = [read.output.type for read in variable.reads if static_shape(read.output.type) is not None]
            if static and run_once.isdisjoint(variable.assigns):
                for container, name in variable.names:
                    initial_state.start_at_zero(name, static[0], container)
