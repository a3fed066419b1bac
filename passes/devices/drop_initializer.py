"""`-drop-initializer`: no CALL_ONCE where TFLite Micro's own start will do."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass

from qopt.dialects.quant import params_of
from qopt.dialects.tensors import element_type, tensor_type
from qopt.dialects.tfl import CallOnceOp, VarHandleOp, constant_value
from qopt.passes.analysis.flow import function_name
from qopt.passes.analysis.variables import Variable, find_variables
from qopt.passes.cleanup.tidy import erase_dead_ops
from qopt.passes.support import edit

# Vela moves a U85's variables into memory that nothing fills. It takes no op on a tensor of this shape.
_KEPT_OFF_THE_NPU = 1, -1


def _is_needless(assign: Operation, variable: Variable) -> bool:
    """TFLite Micro fills each byte with the zero point when it prepares an assign, if it can see the handle's op."""
    values, params = constant_value(assign.operands[1]), params_of(assign.operands[1].type)
    if values is None or not all(isinstance(handle.owner, VarHandleOp) for handle in variable.handles):
        return False
    fill = params.zero_point if params and values.itemsize == 1 else 0
    others = [other for other in variable.assigns if other is not assign]
    is_allocated = any(other.operands[0].owner.parent is other.parent for other in others)
    return bool((values == fill).all()) and is_allocated and all(other.parent is not assign.parent for other in others)


@dataclass(frozen=True)
class DropInitializerPass(ModulePass):
    """Removes `tfl.call_once` and its function, if all that it does is to set variables to zero.

    TFLite Micro starts them there anyway, and Vela stores a model's weights twice if it has an initializer. The handles
    get a dynamic shape, for which Vela leaves the variables to TFLite Micro. LiteRT cannot run the result until
    `-initialize-variables` has given it an initializer again.
    """

    name = "drop-initializer"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        erase_dead_ops(op)
        variables: dict[Operation, Variable] = {
            assign: variable for variable in find_variables(op) for assign in variable.assigns
        }
        calls = [(call.option("session_init_function"), call) for call in edit.ops_in(op) if type(call) is CallOnceOp]
        for function in edit.functions(op):
            callers = [call for name, call in calls if name == function_name(function)]
            work = [inner for inner in edit.entry_block(function).ops if inner.operands or inner.regions]
            if not callers or not all(inner in variables and _is_needless(inner, variables[inner]) for inner in work):
                continue
            for handle in (handle for assign in work for handle in variables[assign].handles):
                edit.retype(handle, tensor_type(_KEPT_OFF_THE_NPU, element_type(handle.type)))
            for gone in (*callers, function):
                edit.erase(gone)
