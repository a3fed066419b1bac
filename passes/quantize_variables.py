"""`-quantize-variables`: one quantized element type for each variable."""

from dataclasses import dataclass, field

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from qopt.dialects.errors import emit
from qopt.dialects.quant import UniformType, params_of
from qopt.dialects.tensors import element_type, is_float, shape_of, tensor_type
from qopt.dialects.tf_type import ResourceType
from qopt.dialects.tfl import VarHandleOp
from qopt.dialects.traits import KEEP_FLOAT, keeps_float
from qopt.numerics.params import QuantParams
from qopt.passes.analysis.variables import Variable, find_variables
from qopt.passes.state.ends import receive_as, send_as
from qopt.passes.state.variable_types import (
    UNDECIDED,
    Choice,
    covering_type,
    first_type,
    is_emptied_into,
    is_filled_from,
)
from qopt.passes.support import edit
from qopt.passes.support.rules import Rules, rules_of
from qopt.passes.support.tolerance import Tolerance


def _choose(variable: Variable, rules: Rules) -> Choice:
    if variable.escapes:
        return Choice(None, f"{variable.escapes[0].name} takes or gives its handle, and may access it unseen")
    if any(keeps_float(edit.producer(handle)) for handle in variable.handles):
        return Choice(None, f"a handle is marked {KEEP_FLOAT}")
    if not variable.contents:
        return Choice(None, "it is never read or assigned")
    if other := next((type_ for type_ in variable.contents if not is_float(type_) and not params_of(type_)), None):
        return Choice(None, f"it holds {element_type(other)}")
    if held := next(filter(None, map(params_of, variable.contents)), None):
        return _if_it_fits(variable, Choice(held, "it is already read or assigned as that"))
    return _if_it_fits(variable, covering_type(variable) if rules.protect_ranges else first_type(variable))


def _spread_to_copies(choices: dict[Variable, Choice], rules: Rules) -> None:
    """Give a type to each undecided variable that is copied straight to or from one that has a type."""
    read_from: dict[SSAValue, Variable] = {read.output: variable for variable in choices for read in variable.reads}
    copies: dict[Variable, list[Variable]] = {variable: [] for variable in choices}
    for variable in choices:
        for assign in variable.assigns:
            source = read_from.get(assign.value)
            if source is None:
                continue
            # A type is safe for a variable that gets values from nowhere else, or gives them to nothing else.
            if not rules.protect_ranges or is_filled_from(variable, source):
                copies[source].append(variable)
            if not rules.protect_ranges or is_emptied_into(source, variable):
                copies[variable].append(source)
    decided = [variable for variable, choice in choices.items() if choice.params]
    for variable in decided:
        for other in copies[variable]:
            if choices[other] is UNDECIDED:
                reason = f"it is copied to or from '{variable.name}'"
                choices[other] = _if_it_fits(other, Choice(choices[variable].params, reason))
                if choices[other].params:
                    decided.append(other)


def _if_it_fits(variable: Variable, choice: Choice) -> Choice:
    if choice.params and not all(choice.params.fits(shape_of(type_)) for type_ in variable.contents):
        return Choice(None, f"scales along axis {choice.params.axis} do not fit all of its shapes")
    return choice


def _retype_handles(variable: Variable, params: QuantParams) -> set[Operation]:
    """Returns the functions whose signatures this may have changed."""
    shapes = {shape_of(type_) for type_ in variable.contents}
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
    2. the one type to which all reads are quantized, or else from which all assigned values are dequantized;
    3. one that holds every value that is both assigned and read, at most a bit coarser than the accesses need;
    4. that of a variable that it is copied to or from.

    It remarks on accesses that conflict. Variables of nested modules are separate.
    Each access keeps its shape, and converts to or from what its neighbours expect; `-quantize` then fuses those
    conversions. A second run changes nothing. Leaves alone a variable that no rule fits, that holds anything but
    float32, or whose handle is marked `qopt.keep_float` or goes where it cannot be followed.
    """

    name = "quantize-variables"
    tolerance = Tolerance(moves_roundings=True)

    explain: bool = field(default=False, metadata={"help": "Remark on each variable's type, or on why it has none."})

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        rules = rules_of(self)
        choices = {variable: _choose(variable, rules) for variable in find_variables(op)}
        _spread_to_copies(choices, rules)
        for variable, (params, reason, conflict, _) in choices.items():
            if self.explain or conflict:
                outcome = f"is {UniformType(params)}" if params else "is left alone"
                emit("remark", f"variable '{variable.name}' {outcome}: {reason}", edit.producer(variable.handles[0]))

        for choice in choices.values():
            for read, assigned in choice.bypassed:
                edit.replace_uses(read, assigned)
        chosen = [(variable, choice.params) for variable, choice in choices.items() if choice.params]
        changed: set[Operation] = set()
        for variable, params in chosen:
            changed |= _retype_handles(variable, params)
            for read in variable.reads:
                receive_as(read.output, params)
        # Assigns come last, so that one fed by a read sees the read's quantized value.
        for variable, params in chosen:
            for assign in variable.assigns:
                send_as(edit.operand_uses(assign)[1], params, rules)
        for function in changed:
            edit.update_signature(function)
