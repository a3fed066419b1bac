"""The roundings that each value of an annotated model goes through, and the conversions between them."""

from typing import NamedTuple, cast

import numpy as np
from xdsl.ir import Operation, SSAValue

from qopt.calibration.planning.groups import finite_range
from qopt.calibration.planning.plan import Plan, range_params
from qopt.dialects.traits import Weighted, trait
from qopt.numerics.params import QuantParams, Storage
from qopt.passes.support import edit
from qopt.passes.support.builder import Trace, Traced
from qopt.passes.support.constants import float_values

_INT8, _UINT8, _INT16 = Storage.of(8), Storage.of(8, signed=False), Storage.of(16)


class Form(NamedTuple):
    """A value of the annotated copy, and the parameters that it was last rounded to, if any."""

    value: SSAValue
    params: QuantParams | None = None

    @staticmethod
    def rounded(value: SSAValue, params: QuantParams) -> "Form":
        return Form(edit.make_pair(value, params), params)

    def relabelled(self, wanted: QuantParams) -> "Form":
        """The same integers under other parameters. No op says just that, but a sum and a product do so exactly."""
        given = cast(QuantParams, self.params)
        trace = Trace(cast(Operation, cast(Operation, self.value.owner).next_op), edit.location_of(self.value))
        x, bits = trace(self.value), given.storage.bits

        def scalar(number: float) -> Traced:
            return trace.constant(number, np.float32).rounded(range_params((min(number, 0), max(number, 0)), bits))

        if shift := given.zero_point - wanted.zero_point:
            x = (x + scalar(shift * given.scale)).rounded(given._replace(zero_points=wanted.zero_points))
        if given.scale != wanted.scale:
            x = (x * scalar(wanted.scale / given.scale)).rounded(wanted)
        return Form(x.value, wanted)


class Forms:
    """`born` has the form in which each value of the plan's model is first given."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self.born: dict[SSAValue, Form] = {}
        self._converted: dict[tuple[SSAValue, QuantParams], Form] = {}

    def convert(self, form: Form, params: QuantParams) -> Form:
        """Each conversion is made once, however many ops want it."""
        if form.params == params:
            return form
        if (key := (form.value, params)) not in self._converted:
            # Not every runtime converts directly between uint8 and int16, or from float to uint8.
            if form.params and {form.params.storage, params.storage} == {_UINT8, _INT16}:
                form = self.convert(form, with_sign(params if params.storage == _UINT8 else form.params, True))
            elif not form.params and params.storage == _UINT8 and float_values(form.value) is None:
                form = self.convert(form, with_sign(params, True))
            self._converted[key] = Form.rounded(form.value, params)
        return self._converted[key]

    def operand_params(self, op: Operation, index: int, bits: int) -> QuantParams:
        """The parameters with which an op of this width reads an operand that it is free to rescale."""
        value, roles = op.operands[index], trait(op, Weighted)
        is_weights = roles is not None and index == roles.weights
        bits = 8 if roles and is_weights and roles.channel_axis is not None else bits
        group, born = self._plan.layout.group_of.get(value), self.born.get(value)
        if group is None:
            return range_params(finite_range(cast(np.ndarray, float_values(value))), bits, symmetric=is_weights)
        if born and born.params and born.params.storage == Storage.of(bits) and not group.symmetric:
            return born.params
        return self._plan.params(group, bits)


def with_sign(params: QuantParams, signed: bool) -> QuantParams:
    """The same levels as int8 if they were uint8, or the other way round."""
    return QuantParams(_INT8 if signed else _UINT8, params.scales, (params.zero_point + (-128 if signed else 128),))
