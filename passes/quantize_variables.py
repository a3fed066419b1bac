"""`-quantize-variables`: one quantized element type for each variable."""

from dataclasses import dataclass, field
from typing import NamedTuple

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.passes import ModulePass

from qopt.dialects.errors import emit
from qopt.dialects.quant import UniformType, params_of
from qopt.dialects.tensors import element_type, is_float, shape_of, tensor_type
from qopt.dialects.tf_type import ResourceType
from qopt.dialects.tfl import AssignVariableOp, QuantizeOp, ReadVariableOp, VarHandleOp
from qopt.numerics.params import QuantParams
from qopt.passes.analysis.variables import Variable, find_variables
from qopt.passes.state.ends import receive_as, send_as
from qopt.passes.support import edit


class Choice(NamedTuple):
    """A variable's parameters, or None to leave it as it is, and why."""

    params: QuantParams | None
    reason: str


_UNDECIDED = Choice(None, "no read is quantized and no assigned value is dequantized; add statistics to one")


def _choose(variable: Variable) -> Choice:
    contents = _contents(variable)
    if variable.escapes:
        return Choice(None, f"{variable.escapes[0].name} takes or gives its handle, and may access it unseen")
    if any(edit.KEEP_FLOAT in op.attributes for op in map(edit.producer, variable.handles) if op):
        return Choice(None, f"a handle is marked {edit.KEEP_FLOAT}")
    if not contents:
        return Choice(None, "it is never read or assigned")
    if other := next((type_ for type_ in contents if not is_float(type_) and not params_of(type_)), None):
        return Choice(None, f"it holds {element_type(other)}")
    return _if_it_fits(variable, _preferred(variable, contents))


def _spread_to_copies(choices: dict[Variable, Choice]) -> None:
    """Give a type to each undecided variable that is copied straight to or from one that has a type."""
    read_from: dict[SSAValue, Variable] = {read.results[0]: variable for variable in choices for read in variable.reads}
    copies: dict[Variable, list[Variable]] = {variable: [] for variable in choices}
    for variable in choices:
        for assign in variable.assigns:
            if source := read_from.get(assign.operands[1]):
                copies[variable].append(source)
                copies[source].append(variable)
    decided = [variable for variable, choice in choices.items() if choice.params]
    for variable in decided:
        for other in copies[variable]:
            if choices[other] is _UNDECIDED:
                reason = f"it is copied to or from '{variable.name}'"
                choices[other] = _if_it_fits(other, Choice(choices[variable].params, reason))
                decided += [other] if choices[other].params else []


def _if_it_fits(variable: Variable, choice: Choice) -> Choice:
    if choice.params and not all(choice.params.fits(shape_of(type_)) for type_ in _contents(variable)):
        return Choice(None, f"scales along axis {choice.params.axis} do not fit all of its shapes")
    return choice


def _contents(variable: Variable) -> list[Attribute]:
    return [op.results[0].type for op in variable.reads] + [op.operands[1].type for op in variable.assigns]


def _preferred(variable: Variable, contents: list[Attribute]) -> Choice:
    for type_ in contents:
        if params := params_of(type_):
            return Choice(params, "it is already read or assigned as that")
    for handle in variable.handles:
        accesses = edit.users(handle)
        for read in accesses:
            for user in edit.users(read.results[0]) if type(read) is ReadVariableOp else ():
                if type(user) is QuantizeOp and (params := params_of(user.results[0].type)):
                    return Choice(params, "a read is quantized to that")
        for assign in accesses:
            source = edit.dequantized(assign.operands[1]) if type(assign) is AssignVariableOp else None
            if source and (params := params_of(source.type)):
                return Choice(params, "an assigned value is dequantized from that")
    return _UNDECIDED


def _retype_handles(variable: Variable, params: QuantParams) -> set[Operation]:
    """Returns the functions whose signatures this may have changed."""
    shapes = {shape_of(type_) for type_ in _contents(variable)}
    content = tensor_type(shapes.pop() if len(shapes) == 1 else None, UniformType(params))
    handle_type = tensor_type(None, ResourceType((content,)))
    owners = set()
    for handle in variable.handles:
        edit.retype(handle, handle_type)
        if type(edit.producer(handle)) is not VarHandleOp:
            owners.add(handle.owner.parent_op())
        owners.update(op.parent_op() for op in edit.users(handle) if type(op) is ReturnOp)
    return {owner for owner in owners if type(owner) is FuncOp}


@dataclass(frozen=True)
class QuantizeVariablesPass(ModulePass):
    """Gives every handle, read and assign of a variable one quantized element type.

    Expects quantize ops after reads or dequantize ops before assigns, as `-post-quantize` leaves them. Handles are
    followed through calls, loops and branches. The type is the first that these rules find:

    1. that of a read or assign that is quantized already;
    2. for each handle in turn, that to which its last read is quantized, or else that from which its last assigned
       value is dequantized;
    3. that of a variable that it is copied to or from.

    Each access keeps its shape, and converts to or from what its neighbours expect; `-quantize` then fuses those
    conversions. A second run changes nothing. Leaves alone a variable that no rule fits, that holds anything but
    float32, or whose handle is marked `qopt.keep_float` or goes where it cannot be followed.
    """

    name = "quantize-variables"

    explain: bool = field(default=False, metadata={"help": "Remark on each variable's type, or on why it has none."})

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        choices = {variable: _choose(variable) for variable in find_variables(op)}
        _spread_to_copies(choices)
        if self.explain:
            for variable, (params, reason) in choices.items():
                outcome = f"is {UniformType(params)}" if params else "is left alone"
                emit("remark", f"variable '{variable.name}' {outcome}: {reason}", edit.producer(variable.handles[0]))

        chosen = [(variable, params) for variable, (params, _) in choices.items() if params]
        changed: set[Operation] = set()
        for variable, params in chosen:
            changed |= _retype_handles(variable, params)
            for read in variable.reads:
                receive_as(read.results[0], params)
        # Assigns come last, so that one fed by a read sees the read's quantized value.
        for variable, params in chosen:
            for assign in variable.assigns:
                send_as(edit.operand_uses(assign)[1], params)
        for function in changed:
            edit.update_signature(function)
