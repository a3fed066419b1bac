"""Spreads quantization parameters through a function, under each op's constraints, without editing it."""

import math
from dataclasses import dataclass, field
from typing import cast

from xdsl.ir import Operation, SSAValue

from qopt.dialects.arith import ConstantOp
from qopt.dialects.quant import params_of
from qopt.dialects.tensors import is_float, shape_of
from qopt.dialects.tfl import QuantizeOp
from qopt.dialects.traits import Bias, FixedOutput, Rearranges, Weighted, trait
from qopt.numerics import ranges
from qopt.numerics.params import QuantParams
from qopt.passes.scales.biases import factor_params, float_biases, make_room, possible_biases
from qopt.passes.scales.constraints import covers, must_share, rearranged_params, spanning
from qopt.passes.scales.kernels import can_requantize
from qopt.passes.scales.policy import Policy
from qopt.passes.support import edit
from qopt.passes.support.constants import float_attr, float_values

Operand = tuple[Operation, int]


@dataclass(eq=False, slots=True)
class Scale:
    """What is decided for one tensor."""

    params: QuantParams | None = None
    given: bool = False
    """Whether `params` is in the IR already."""
    volatile: bool = True
    """Whether its pair may go again if no op comes to use it."""
    produced: QuantParams | None = None
    """What its producer must give, where that is not `params`."""
    wanted: dict[QuantParams, list[Operand]] = field(default_factory=dict)
    """What some of its users must get, where that is not `params`."""
    private: dict[Operand, QuantParams] = field(default_factory=dict)
    """The users of a constant that need a copy of their own, and its parameters."""


def has_own_range(user: Operation, index: int, policy: Policy) -> bool:
    """Whether a constant in this place is quantized by its values, rather than by the tensors around it."""
    if type(user) is QuantizeOp or policy.shares_scale(user):
        return False
    if policy.plan and not policy.quantizes(user):  # A look-up table is made from the constants as they are.
        return False
    return all(bias.operand != index for bias in possible_biases(type(user)))


class Propagation:
    """Visits ops from last to first, and again whenever one of their tensors gets parameters that they wait for.

    `scales` maps a quantized value, or a float value that has no quantize op, to its `Scale`.
    """

    def __init__(self, function: Operation, policy: Policy) -> None:
        self.policy = policy
        self.scales: dict[SSAValue, Scale] = {}
        self._pending = [op for op in edit.ops_in(function) if type(op) is ConstantOp or policy.quantizes(op)]
        self._waiting = set(self._pending)
        self._quantizable = frozenset(self._pending)
        while self._pending:
            op = self._pending.pop()
            if op in self._waiting and self._visit(op):
                self._waiting.remove(op)

    def may_pair(self, value: SSAValue) -> bool:
        """Whether a value that has no quantize op can be given one."""
        source = edit.producer(value)
        return is_float(value.type) and (not source or source in self._quantizable or self.policy.rules.pair_any_result)

    def _scale(self, value: SSAValue) -> Scale:
        scale = self.scales.get(value)
        if scale is None:
            params = params_of(value.type)
            scale = self.scales[value] = Scale(params, params is not None)
        return scale

    def _of_operand(self, value: SSAValue) -> Scale:
        return self._scale(edit.dequantized(value) or value)

    def _of_result(self, value: SSAValue) -> Scale:
        return self._scale(edit.quantized(value) or value)

    def _requantizes(self, one: QuantParams, other: QuantParams) -> bool:
        """Whether a requantize is needed between these, and can be had. Without it, the op will stay float."""
        has_kernel = can_requantize(one, other) and can_requantize(other, one)
        return one != other and (has_kernel or not self.policy.rules.follow_kernels)

    def _set_result(self, value: SSAValue, params: QuantParams) -> None:
        scale = self._of_result(value)
        if scale.params is None:
            scale.params = params
            self._pending += edit.users(value)
        elif self._requantizes(scale.params, params):
            scale.produced = params

    def _set_operand(self, op: Operation, index: int, params: QuantParams) -> None:
        value = op.operands[index]
        scale = self._of_operand(value)
        if scale.params is None:
            scale.params = params
            if source := edit.producer(value):
                self._pending.append(source)
        elif self._requantizes(scale.params, params):
            operands = scale.wanted.setdefault(params, [])
            if (op, index) not in operands[-len(op.operands) :]:
                operands.append((op, index))

    def _visit(self, op: Operation) -> bool:
        """Apply the op's constraints. Returns False if it has to wait for more parameters."""
        if type(op) is ConstantOp:
            if self.policy.constants:
                self._choose_for_constant(op.results[0])
            return True
        if self.policy.shares_scale(op):
            return self._share(op)
        if (fixed := trait(op, FixedOutput)) and self.policy.fixed_outputs and is_float(op.results[0].type):
            self._set_result(op.results[0], self.policy.fixed_params(fixed))
        return self._derive_biases(op)

    def _choose_for_constant(self, value: SSAValue) -> None:
        own = [use for use in edit.uses(value) if has_own_range(use.operation, use.index, self.policy)]
        values = float_values(value) if own else None
        if values is None or self._of_result(value).params:
            return
        roles = [self.policy.constant_role(use.operation, use.index) for use in own]
        if params := self.policy.constant_params(values, roles):
            self._set_result(value, params)

    def _share(self, op: Operation) -> bool:
        operands = [self._of_operand(value) for value in op.operands]
        results = [self._of_result(value) for value in op.results]
        source = _deciding(operands, results)
        if source is None:
            return False
        params = cast(QuantParams, source.params)
        if params.axis is not None:
            self._share_channels(op, operands[0].params)
            return True
        if self.policy.rules.protect_ranges and len(op.operands) > 1 and len(results) == 1:
            # One operand's range says nothing of the others', which may have given theirs up to the result's.
            wanted = results[0].params
            if wanted and wanted.axis is None and sum(is_float(type_) for type_ in op.operand_types) > 1:
                params = params if covers(params, *wanted.bounds) else wanted
        rescales = not must_share(op, params, self.policy.rules)
        given = [scale.params for scale in operands if scale.given and scale.params] if rescales else []
        if len(given) > 1 and source in operands:
            params = ranges.covering_params(given)
        elif self.policy.rules.protect_ranges and source in operands and not any(scale.params for scale in results):
            params = self._covering(op, operands, params)
        for index, value in enumerate(op.operands):
            if is_float(value.type) and not (rescales and operands[index].given):
                self._set_operand(op, index, params)
        for value in op.results:
            if is_float(value.type):
                self._set_result(value, params)
        return True

    def _covering(self, op: Operation, operands: list[Scale], params: QuantParams) -> QuantParams:
        """`params`, widened if need be to hold each operand whose range is known."""
        bounds = [bound for scale in operands if scale.params for bound in scale.params.bounds]
        for values in map(float_values, op.operands):
            if values is not None:
                bounds += [float(values.min(initial=0)), float(values.max(initial=0))]
        low, high = min(bounds), max(bounds)
        if not math.isfinite(high - low) or covers(params, low, high):
            return params
        return spanning(low, high, params.storage)

    def _share_channels(self, op: Operation, params: QuantParams | None) -> None:
        """Scales along an axis get through an op only if it is known where that axis goes."""
        result = op.results[0]
        if params and params.axis is not None and trait(op, Rearranges) and is_float(result.type):
            moved = rearranged_params(op, params)
            if moved and not self._of_result(result).params:
                self._set_result(result, moved)
                self._of_result(result).volatile = False

    def _derive_biases(self, op: Operation) -> bool:
        complete = True
        for index, bias in float_biases(op).items():
            if not self._of_operand(op.operands[index]).params:
                complete &= self._derive_bias(op, bias)
        return complete

    def _derive_bias(self, op: Operation, bias: Bias) -> bool:
        known = factor_params(op, bias, lambda value: self._of_operand(value).params)
        if not known:
            return False
        shape = shape_of(op.operands[bias.operand].type)
        bits = self.policy.bias_bits(op, known[0])
        params = ranges.bias_params(known, max(len(shape or ()) - 1, 0), bits, bias.gain, self.policy.single)
        if params is None or (self.policy.rules.follow_kernels and not params.fits(shape)):
            return False
        if weighted := trait(op, Weighted):
            params = self._make_room(op, weighted, params, *known)
        self._set_operand(op, bias.operand, params)
        return True

    def _make_room(
        self, op: Operation, roles: Weighted, bias: QuantParams, inputs: QuantParams, weights: QuantParams
    ) -> QuantParams:
        """Coarsen weights whose bias would overflow. Returns the parameters of the bias."""
        filter_ = op.operands[roles.weights]
        values = float_values(op.operands[cast(int, roles.bias)])
        has_accumulator = (inputs.storage.bits, bias.storage.bits) in ((8, 32), (16, 64))
        is_narrow = weights.storage.bits == 8 or (weights.storage.bits < 8 and self.policy.rules.follow_kernels)
        if not has_accumulator or not is_narrow or values is None or float_attr(filter_) is None:
            return bias
        roomy, coarser = make_room(values, bias, inputs, weights)
        if coarser != weights:
            scale = self._scale(filter_)
            if len(edit.uses(filter_)) - len(scale.private) == 1:
                scale.params = coarser
            else:
                scale.private[op, roles.weights] = coarser
        return bias._replace(scales=roomy.scales)


def _deciding(operands: list[Scale], results: list[Scale]) -> Scale | None:
    """The tensor whose parameters an op that does not rescale takes for all.

    What the IR gives comes before what was inferred. Then an only operand comes first, then an only result.
    """
    ranked = results + operands if len(results) == 1 and len(operands) != 1 else operands + results
    inferred = None
    for scale in ranked:
        if scale.given:
            return scale
        if inferred is None and scale.params:
            inferred = scale
    return inferred
