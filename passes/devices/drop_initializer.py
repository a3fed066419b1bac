"""`-drop-initializer`: no CALL_ONCE where TFLite Micro's own start will do."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass

from qopt.dialects.quant import params_of
from qopt.dialects.tfl import AssignVariableOp, CallOnceOp, VarHandleOp, constant_value
from qopt.passes.analysis.flow import function_name
from qopt.passes.analysis.variables import Variable, find_variables
from qopt.passes.cleanup.tidy import erase_dead_ops
from qopt.passes.support import edit


def _is_needless(assign: Operation, variable: Variable) -> bool:
    """TFLite Micro fills each byte with the zero point, when it prepares an assign to a handle of the same subgraph."""
    values, params = constant_value(assign.operands[1]), params_of(assign.operands[1].type)
    if (
        values is None
        or (values != (params.zero_point if params else 0)).any()
        or (values.itemsize > 1 and values.any())
    ):
        return False
    others = [other for other in variable.assigns if other.parent is not assign.parent]
    is_allocated = any(
        other.operands[0].owner.parent is other.parent and isinstance(other.operands[0].owner, VarHandleOp)
        for other in others
    )
    return is_allocated and len(variable.names) == 1 and len(others) == len(variable.assigns) - 1


@dataclass(frozen=True)
class DropInitializerPass(ModulePass):
    """Removes `tfl.call_once` and its function, if all that it does is to set variables to zero.

    TFLite Micro starts them there anyway, and Vela stores a model's weights twice if it has an initializer. LiteRT
    cannot run the result until `-initialize-variables` undoes this.
    """

    name = "drop-initializer"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        erase_dead_ops(op)
        variables = {assign: variable for variable in find_variables(op) for assign in variable.assigns}
        calls = [call for call in edit.ops_in(op) if isinstance(call, CallOnceOp)]
        for function in edit.functions(op):
            callers = [
                call
                for call in calls
                if call.parent and call.option("session_init_function") == function_name(function)
            ]
            work = [inner for inner in edit.entry_block(function).ops if inner.operands or inner.regions]
            if callers and all(
                isinstance(inner, AssignVariableOp) and inner in variables and _is_needless(inner, variables[inner])
                for inner in work
            ):
                for gone in (*callers, function):
                    edit.erase(gone)
