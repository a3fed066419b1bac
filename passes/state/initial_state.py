"""Adds variables to a model, and gives variables their first values."""

from itertools import chain, count
from typing import cast

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Attribute, Operation

from qopt.dialects import tfl
from qopt.dialects.quant import params_of
from qopt.dialects.tensors import element_type, numpy_dtype, shape_of
from qopt.passes.analysis.flow import entry_functions, function_name
from qopt.passes.analysis.variables import find_variables
from qopt.passes.support import edit
from qopt.passes.support.builder import Trace


class InitialState:
    """The function that runs once before all else. It is made, and called by every entry, when first needed."""

    def __init__(self, module: ModuleOp) -> None:
        self._module = module
        self._taken = {name for variable in find_variables(module) for _, name in variable.names}
        self._end: Operation | None = None

    def new_variable(self, wanted_name: str, type_: Attribute) -> str:
        """Add a variable that starts at zero. Returns its name."""
        name = _unused(wanted_name, self._taken)
        self._taken.add(name)
        self.start_at_zero(name, type_)
        return name

    def start_at_zero(self, name: str, type_: Attribute, container: str = "") -> None:
        self._end = self._end or self._make_initializer()
        trace, shape = Trace(self._end), [abs(size) for size in shape_of(type_) or ()]
        if params := params_of(type_):
            zeros = trace.insert(tfl.QConstOp.of(params.quantize(np.zeros(shape)), params))
        else:
            zeros = trace.constant(np.zeros(shape, numpy_dtype(element_type(type_))))
        trace.variable(name, container).assign(zeros)

    def _make_initializer(self) -> Operation:
        functions = {function_name(function): function for function in edit.functions(self._module)}
        calls = [op for op in edit.ops_in(self._module) if type(op) is tfl.CallOnceOp]
        name = calls[0].session_init_function.data if calls else _unused("initialize", set(functions))
        if not calls:
            functions[name] = FuncOp(name, ((), ()), visibility="private")
            edit.entry_block(functions[name]).add_op(ReturnOp())
            self._module.body.block.add_op(functions[name])
        callers = {call.parent_op() for call in calls if call.session_init_function.data == name}
        for entry in entry_functions(self._module):
            if entry not in callers:
                edit.insert_after(edit.entry_block(entry), tfl.CallOnceOp.build([], [], session_init_function=name))
        return cast(Operation, edit.entry_block(functions[name]).first_op)


def _unused(name: str, taken: set[str]) -> str:
    numbered = (f"{name}_{number}" for number in count(1))
    return next(option for option in chain([name], numbered) if option not in taken)
