"""`-expand-for-integer`: float ops that have no integer kernel, in terms of ops that have."""

from dataclasses import dataclass, field
from typing import cast

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.dialects.func import CallOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass

from qopt.dialects.errors import QoptError
from qopt.dialects.quant import params_of
from qopt.dialects.tensors import is_absent, is_float, shape_of
from qopt.dialects.tfl import DequantizeOp, SVDFOp, TflOp, UnidirectionalSequenceLSTMOp, constant_value, interface
from qopt.dialects.traits import Recurrent, SameScale, StateOperands, Weighted, keeps_float, trait
from qopt.passes.analysis.layers import ACTIVATION, bias_operand, channels, set_constant
from qopt.passes.analysis.trained import WEIGHTS, exact_weights
from qopt.passes.cleanup.tidy import erase_dead_ops
from qopt.passes.legalize import cells
from qopt.passes.legalize.avoided_forms import AVOIDED
from qopt.passes.legalize.identities import CHEAP, COSTLY
from qopt.passes.legalize.masks import shrink_masks
from qopt.passes.state.initial_state import InitialState
from qopt.passes.support import edit
from qopt.passes.support.builder import Trace
from qopt.passes.support.constants import float_values
from qopt.passes.support.tolerance import Tolerance
from qopt.targets import ALL, Form, Target, find_target

_FORGETFUL = (
    "CMSIS-NN forgets a fused LSTM's state between invocations, and this one cannot be unrolled, as that takes "
    f"constant weights and a fixed length of up to {cells.MOST_STEPS:,} steps; give sequences of one step, "
    "or use --target litert"
)


def _restore_constant(op: DequantizeOp) -> None:
    """dequantize(constant)  becomes  a float32 constant, unless layers can take its integers as they are"""
    stored, params = constant_value(op.input), params_of(op.input.type)
    is_weights = (
        stored is not None and params and params.storage == WEIGHTS and exact_weights(op.output, stored, params)
    )
    if stored is not None and not is_weights:
        values = params.dequantize(stored) if params else stored
        edit.replace(op, Trace(op).constant(values, np.float32).value)


def _call_decomposition(op: TflOp) -> None:
    call = CallOp(op.option("decomposition"), op.operands, op.result_types)
    edit.insert_before(op, call)
    for old, new in zip(op.results, call.results, strict=True):
        edit.replace_uses(old, new)
    edit.erase(op)


def _unfuse_bias_and_activation(op: TflOp, has_kernel: bool) -> None:
    """Integer kernels add only a constant bias, and fuse only an activation that clips, and only if they rescale."""
    activation, roles, bias = op.option(ACTIVATION), trait(op, Weighted), bias_operand(op)
    late_bias = bias if bias and float_values(bias) is None else None
    can_clip = has_kernel and not (trait(op, SameScale) and len(op.operands) > 1)
    if late_bias is None and (activation in (None, "NONE") or (activation.startswith("RELU") and can_clip)):
        return
    result, later_uses = op.results[0], edit.uses(op.results[0])
    trace = Trace(cast(Operation, op.next_op), op.location)
    ending = trace(result)
    if late_bias and roles and roles.bias:
        set_constant(op, roles.bias, np.zeros(channels(late_bias) or 1))
        ending = ending + trace(late_bias)
    ending = ending.activated(activation)
    if activation:
        op.properties[ACTIVATION] = StringAttr("NONE")
    edit.redirect(later_uses, ending.value)


def _give_convolution_bias(op: TflOp) -> None:
    """Their integer kernels need one."""
    roles = trait(op, Weighted)
    if roles and roles.bias and roles.channel_axis is not None and bias_operand(op) is None:
        shape = shape_of(op.operands[roles.weights].type) or ()
        if len(shape) > 2:
            set_constant(op, roles.bias, np.zeros(shape[roles.channel_axis]))


def _unroll(op: TflOp, initial_state: InitialState) -> None:
    trace, operands = Trace(op), [op.operands[index] for index in cells.state_indices(op)]
    names = [initial_state.new_variable(interface.tensor_name(value) or "state", value.type) for value in operands]
    variables = [trace.variable(name) for name in names]
    unrolled = cells.unroll(trace, op, [v.read(value.type) for v, value in zip(variables, operands, strict=True)])
    for variable, last in zip(variables, unrolled.states[-1], strict=True):
        variable.assign(last)
    edit.replace(op, unrolled.result.value)


def _expand_recurrent(op: TflOp, has_kernel: bool, initial_state: InitialState) -> None:
    if not is_float(op.results[0].type):
        return
    if has_kernel and runs_fused(op):
        # TFLite Micro's SVDF crashes without a bias.
        if isinstance(op, SVDFOp) and is_absent(op.bias):
            set_constant(op, op.operands.index(op.bias), np.zeros(channels(op.output) or 1))
    elif cells.can_unroll(op):
        _unroll(op, initial_state)


def loses_state(op: Operation, target: Target) -> bool:
    """Whether some kernel of the target starts this op's state afresh at each invocation."""
    return isinstance(op, UnidirectionalSequenceLSTMOp) and Form.STREAMING_FUSED_LSTM in target.avoids


def runs_fused(op: Operation) -> bool:
    """Whether every runtime's integer kernel computes this form of a recurrent op."""
    roles = trait(op, Recurrent)
    if not (isinstance(op, TflOp) and roles and ALL.kernel_widths(op) and cells.has_constant_weights(op)):
        return False
    return cells.is_plain_lstm(op) if roles.cell_state else op.option(ACTIVATION) == "RELU"


@dataclass(frozen=True)
class ExpandForIntegerPass(ModulePass):
    """Rewrites each float op that lacks an integer kernel on the target, where an identity gives ops that have one.

    The values stay the same but for float rounding. It also widens float16 constants to float32, calls
    the decomposition of each composite, gives every convolution a constant bias, shrinks the huge constants of
    attention masks, avoids the forms that TFLite Micro gets wrong, and unrolls a recurrent op that the target cannot
    fuse, or whose state its kernel would forget. That state then moves into variables. Leaves alone an op marked
    `qopt.keep_float`, and an elementwise function, which is for `-lower-to-lookup`.
    """

    name = "expand-for-integer"
    tolerance = Tolerance(moves_roundings=True)

    target: str = field(default="all", metadata={"help": "The runtime whose kernels may be used."})
    widths: tuple[int, ...] = field(default=(8,), metadata={"help": "The activation widths that must have kernels."})
    streaming: bool = field(default=True, metadata={"help": "Fused state must last from one invocation to the next."})

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        initial_state = InitialState(op)
        pending = edit.ops_in(op)[::-1]
        while pending:
            inner = pending.pop()
            before, after = inner.prev_op, inner.next_op
            if type(inner) is DequantizeOp:
                _restore_constant(inner)
            elif isinstance(inner, TflOp) and not keeps_float(inner):
                self._expand(inner, initial_state)
            # What a rewrite made may need one in turn.
            made = after and after.prev_op
            while made and made is not before and made is not inner:
                pending.append(made)
                made = made.prev_op
        erase_dead_ops(op)

    def _expand(self, op: TflOp, initial_state: InitialState) -> None:
        if "decomposition" in op.properties:
            return _call_decomposition(op)
        if len(op.results) != 1:
            return None
        target = find_target(self.target)
        kernels = [bits in target.kernel_widths(op) and target.has_operator(op) for bits in self.widths]
        if trait(op, StateOperands):
            forgets = self.streaming and loses_state(op, target) and is_float(op.results[0].type)
            if forgets and not cells.can_unroll(op):
                raise QoptError(_FORGETFUL, op)
            return _expand_recurrent(op, any(kernels) and not forgets, initial_state)
        rules = [AVOIDED[form] for form in AVOIDED if form in target.avoids]
        if is_float(op.results[0].type):
            shrink_masks(op)
            _unfuse_bias_and_activation(op, all(bits in target.kernel_widths(op) for bits in self.widths))
            _give_convolution_bias(op)
        if any(is_float(type_) for type_ in (*op.operand_types, *op.result_types)):
            if not all(kernels):
                rules.append(CHEAP)
            if not any(kernels):
                rules.append(COSTLY)
        for rule in (table[op.name] for table in rules if op.name in table):
            if (equal := rule(op, *map(Trace(op), op.operands))) is not None:
                return edit.replace(op, equal.value)
