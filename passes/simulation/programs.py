"""Cuts a module into the programs that can be run alone, and makes up inputs for them."""

from itertools import chain
from typing import cast

import numpy as np
from xdsl.dialects.builtin import AnyFloat, ModuleOp, i1, i32
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue

from qopt.dialects.quant import params_of
from qopt.dialects.quantfork import StatsOp
from qopt.dialects.tensors import element_type, shape_of, tensor_type
from qopt.dialects.tfl import CallOnceOp, QuantizeOp, WhileOp, interface
from qopt.passes.analysis.flow import called_functions, entry_functions, function_name
from qopt.passes.analysis.reach import reachable_ops
from qopt.passes.state.initial_state import InitialState
from qopt.passes.support import edit
from qopt.passes.support.builder import Trace

_STEPS = 8
_LOUDNESS = np.array([1, 1, 3, 3])
"""The standard deviation in each sequence, for an input that has no range."""


def programs_of(module: ModuleOp) -> dict[str, ModuleOp]:
    """Copies, by name: a model's signatures together, and each other public function that nothing calls."""
    functions = [op for op in module.ops if isinstance(op, FuncOp) and op.body.blocks]
    taken = called_functions(module) | _initializers(module)
    signatures = [function for function in functions if interface.signature_keys(function)]
    others = [f for f in functions if f not in signatures and interface.is_entry(f) and function_name(f) not in taken]
    groups = [[function] for function in others]
    if signatures:
        groups.insert(0, signatures)
    programs = {f"@{function_name(group[0])}": _extracted(module, group) for group in groups}
    for number, nested in enumerate(op for op in module.ops if isinstance(op, ModuleOp)):
        programs |= {f"{name} of module {number}": program for name, program in programs_of(nested).items()}
    return programs


def _initializers(root: Operation) -> set[str]:
    return {op.option("session_init_function") for op in edit.ops_in(root) if isinstance(op, CallOnceOp)}


def _extracted(module: ModuleOp, entries: list[FuncOp]) -> ModuleOp:
    names = {name for entry in entries for name in _initializers(entry)}
    functions = [op for op in module.ops if isinstance(op, FuncOp)]
    roots = [*entries, *(function for function in functions if function_name(function) in names)]
    owners = {op.parent_op() for op in reachable_ops(module, roots)}
    return ModuleOp([f.clone() for f in dict.fromkeys(chain(entries, filter(owners.__contains__, functions)))])


def bound_loops(module: ModuleOp, most_trips: int) -> None:
    """Ends all loops once they have made so many trips in one step. Made-up inputs may never end them otherwise."""
    loops = [op for op in edit.ops_in(module) if isinstance(op, WhileOp)]
    if not loops:
        return
    counter_type = tensor_type((), i32)
    name = InitialState(module).new_variable("trips", counter_type)
    for function in entry_functions(module):
        end = Trace(cast(Operation, function.body.block.last_op))
        end.variable(name).assign(end.constant(0, np.int32))
    for loop in loops:
        trace = Trace(cast(Operation, loop.regions[0].block.last_op))
        counter, go_on = trace.variable(name), trace(trace.anchor.operands[0])
        counter.assign(trips := counter.read(counter_type) + 1)
        within = trace.op("less", [trips, trace.constant(most_trips, np.int32)], (), i1)
        edit.set_operand(trace.anchor, 0, trace.op("logical_and", [go_on, within], go_on.shape, i1).value)


def random_steps(argument: SSAValue, random: np.random.Generator) -> np.ndarray:
    """A few sequences for an input: within its range if the IR gives one, and 0 or 1 if it holds integers."""
    shape = len(_LOUDNESS), _STEPS, *map(abs, shape_of(argument.type) or ())
    if bounds := _declared_range(argument):
        return random.uniform(*bounds, shape).astype(np.float32)
    if isinstance(element_type(argument.type), AnyFloat):
        return (random.standard_normal(shape).T * _LOUDNESS).T.astype(np.float32)
    return random.integers(0, 2, shape)


def _declared_range(argument: SSAValue) -> tuple[float, float] | None:
    users = edit.users(argument)
    for value in (argument, *(user.output for user in users if isinstance(user, QuantizeOp))):
        if params := params_of(value.type):
            return params.bounds
    return next((user.bounds for user in users if isinstance(user, StatsOp)), None)
