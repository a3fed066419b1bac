"""Writes a plan into a copy of the float model, as quantize and dequantize ops for the passes to fuse."""

from typing import NamedTuple, cast

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue, Use

from qopt.calibration.graph import Copy, defined_by, is_conduit
from qopt.calibration.layout import Group
from qopt.calibration.plan import Plan, fixed_params, range_params
from qopt.calibration.sums import Sum
from qopt.calibration.weights import Rounded, Terms, WeightRounder, has_bias, total_bias
from qopt.dialects.quant import quantized_type
from qopt.dialects.tensors import is_float, tensor_type
from qopt.dialects.tfl import TflOp
from qopt.dialects.traits import FixedOutput, Recurrent, Weighted, kernel_widths, trait
from qopt.numerics.params import QuantParams, Storage
from qopt.numerics.ranges import bias_params, cell_params
from qopt.passes.support import edit
from qopt.passes.support.constants import float_values
from qopt.passes.support.layers import ACTIVATION, Layer, bias_operand
from qopt.passes.support.tidy import erase_dead_ops
from qopt.passes.support.tracing import Trace, Traced

_BIAS_BITS = {8: 32, 16: 64}
# The integer LSTM kernels take a cell state within these bounds, and hold their gates at this scale.
_LEAST_CELL_BOUND, _MOST_CELL_BOUND, _GATE_SCALE = 1.0, 64.0, 2.0**-12
_SVDF_HEADROOM = 2


class _Form(NamedTuple):
    """A value of the copy, and the parameters that it was last rounded to, if any."""

    value: SSAValue
    params: QuantParams | None


def annotate(plan: Plan, rounder: WeightRounder) -> ModuleOp:
    return _Annotator(plan, rounder).run()


class _Annotator:
    def __init__(self, plan: Plan, rounder: WeightRounder) -> None:
        self.plan, self.layout, self.rounder = plan, plan.layout, rounder
        self.copy = Copy.of(self.layout.module)
        self.integer_ops = set(self.layout.ops)
        self.merged = {total.add: total for total in self.layout.sums if plan.op_bits(total.add) == 8}
        self.born: dict[SSAValue, _Form] = {}
        self.converted: dict[tuple[SSAValue, QuantParams], SSAValue] = {}
        self.joined: dict[tuple[object, ...], Traced] = {}

    def run(self) -> ModuleOp:
        absorbed = {layer.op for total in self.merged.values() for layer in total.layers}
        for op in self.copy.ops:
            if op in absorbed:
                continue
            if op in self.merged:
                self._merge(self.merged[op])
            else:
                self._set_operands(op)
            for value in defined_by(op):
                self._define(value, op)
        erase_dead_ops(self.copy.module)
        return self.copy.module

    def _define(self, value: SSAValue, op: Operation) -> None:
        """Round `value` where it is born, unless a float op makes it."""
        group, copied = self.layout.group_of.get(value), self.copy.values[value]
        if group is None or edit.KEEP_FLOAT in op.attributes or self._is_float_access(op):
            self.born[value] = _Form(copied, None)
            return
        bits = self.plan.op_bits(op) if op in self.integer_ops else self.plan.bits(group)
        fixed, params = trait(op, FixedOutput), self.plan.params(group, bits)
        carrier = next(
            (group for use in op._operand_uses if (group := self.layout.needs.get(use)) and group.parts), None
        )
        if carrier and carrier is not self.layout.group_of[value]:
            packed = _Form(edit.make_pair(copied, stored := self.plan.params(carrier, bits)), stored)
            self.born[value] = _Form(self._relabelled(packed, params), params)
            return
        if op in self.layout.entries and self._is_uint8_port(value):
            params = self._as_uint8(group)
        params = fixed_params(fixed, bits) if fixed else params
        self.born[value] = _Form(edit.make_pair(copied, params), params)

    def _is_float_access(self, op: Operation) -> bool:
        """Whether `op` reads a variable that the user keeps float."""
        return any(op.results[:1] == (read,) for state in self.layout.float_states for read in state.reads)

    def _is_uint8_port(self, end: SSAValue | Use) -> bool:
        """State pairs stay as they are, so that feeding them back loses nothing."""
        pairs = [state for state in self.layout.states if state.kind == "pair"]
        return self.layout.options.io == "uint8" and not any(end in (*state.reads, *state.writes) for state in pairs)

    def _as_uint8(self, group: Group) -> QuantParams:
        signed = self.plan.params(group, 8)
        return QuantParams(Storage.of(8, signed=False), signed.scales, (signed.zero_point + 128,))

    def _set_operands(self, op: Operation) -> None:
        special = self._constant_operands(cast(TflOp, op)) if op in self.integer_ops else {}
        for use, value in zip(op._operand_uses, op.operands, strict=True):
            if use.index in special or is_float(value.type):
                edit.set_operand(self.copy.ops[op], use.index, special.get(use.index) or self._operand(use, value))

    def _operand(self, use: Use, value: SSAValue) -> SSAValue:
        op, plan = use.operation, self.plan
        born = self.born.get(value) or _Form(self.copy.values[value], None)
        needed, own = self.layout.needs.get(use), self.layout.group_of.get(value)
        if op.name == "func.return" and op.parent_op() in self.layout.entries:
            return self._output(use, born, needed or own)
        if is_conduit(op):
            return self._as(born, plan.params(needed, plan.bits(needed))) if needed else born.value
        if op not in self.integer_ops:
            return born.value
        bits = plan.op_bits(op)
        if needed and needed.parts and own and own is not needed:
            part = plan.params(own, bits)
            return self._relabelled(_Form(self._as(born, part), part), plan.params(needed, bits))
        if needed:
            return self._as(born, plan.params(needed, bits))
        if own:
            fits = born.params and born.params.storage == Storage.of(bits) and not own.symmetric
            return born.value if fits else self._as(born, plan.params(own, bits))
        is_table = bits not in kernel_widths(op, self.layout.options.target)
        return born.value if is_table else self._as(born, self._constant_params(use, bits))

    def _output(self, use: Use, born: _Form, group: Group | None) -> SSAValue:
        if group is None:
            constant = float_values(born.value)
            if constant is None or self.layout.options.io == "float32":
                return born.value
            return self._as(born, range_params((constant.min(initial=0), constant.max(initial=0)), 8))
        if self._is_uint8_port(use):
            return self._as(born, self._as_uint8(group))
        if born.params is None and self.layout.options.io == "float32":
            return born.value
        return self._as(born, self.plan.params(group, self.plan.bits(group)))

    def _as(self, form: _Form, params: QuantParams) -> SSAValue:
        if form.params == params:
            return form.value
        if (key := (form.value, params)) not in self.converted:
            kinds = {(storage.bits, storage.signed) for storage in (params.storage, (form.params or params).storage)}
            if kinds == {(8, False), (16, True)}:  # Not every runtime converts between these two directly.
                unsigned = params if params.storage.bits == 8 else cast(QuantParams, form.params)
                between = QuantParams(Storage.of(8), unsigned.scales, (unsigned.zero_point - 128,))
                form = _Form(self._as(form, between), between)
            self.converted[key] = edit.make_pair(form.value, params)
        return self.converted[key]

    def _relabelled(self, form: _Form, wanted: QuantParams) -> SSAValue:
        """The same integers under other parameters. No op says just that, but a sum and a product do so exactly."""
        given = cast(QuantParams, form.params)
        trace = Trace(cast(Operation, cast(Operation, form.value.owner).next_op), edit.location_of(form.value))
        x, bits = trace(form.value), given.storage.bits

        def scalar(number: float) -> Traced:
            return trace.constant(number, np.float32).rounded(range_params((min(number, 0), max(number, 0)), bits))

        if shift := given.zero_point - wanted.zero_point:
            x = (x + scalar(shift * given.scale)).rounded(given._replace(zero_points=wanted.zero_points))
        if given.scale != wanted.scale:
            x = (x * scalar(wanted.scale / given.scale)).rounded(wanted)
        return x.value

    def _constant_params(self, use: Use, bits: int) -> QuantParams:
        values = cast(np.ndarray, float_values(use.operation.operands[use.index]))
        roles, finite = trait(use.operation, Weighted), np.isfinite(values)
        extremes = float(values.min(initial=0, where=finite)), float(values.max(initial=0, where=finite))
        return range_params(extremes, bits, symmetric=bool(roles and use.index == roles.weights))

    def _input_params(self, value: SSAValue, bits: int) -> QuantParams:
        """The parameters with which an op of this width will read an operand."""
        group, born = self.layout.group_of.get(value), self.born.get(value)
        if group is None:
            return self._constant_params(edit.uses(value)[0], bits)
        if born and born.params and born.params.storage == Storage.of(bits) and not group.symmetric:
            return born.params
        return self.plan.params(group, bits)

    def _constant_operands(self, op: TflOp) -> dict[int, SSAValue]:
        """The weights, biases and in-place state of `op`, by operand."""
        trace, bits = Trace(self.copy.ops[op]), self.plan.op_bits(op)
        if layer := Layer.of(op):
            weights, bias = self._weights_and_bias(trace, (layer,), (1.0,), bits)
            return {layer.roles.weights: weights.value} | ({cast(int, layer.roles.bias): bias.value} if bias else {})
        if roles := trait(op, Recurrent):
            return self._recurrent_operands(trace, op, roles, bits)
        if (weighted := trait(op, Weighted)) and (bias := bias_operand(op)):
            factors = [self._input_params(op.operands[index], bits) for index in (weighted.input, weighted.weights)]
            return {cast(int, weighted.bias): _bias(trace, cast(np.ndarray, float_values(bias)), factors, bits).value}
        return {}

    def _weights_and_bias(
        self, trace: Trace, terms: Terms, gains: tuple[float, ...], bits: int, shift: float = 0
    ) -> tuple[Traced, Traced | None]:
        """For inputs that have been multiplied by `gains`, and of which the first has then had `shift` added."""
        rounded = self.rounder.layer(terms, gains, bits, lambda layer: self._input_params(layer.input, bits).scale)
        weights = self._weights(trace, terms[0].op.operands[terms[0].roles.weights], rounded)
        if not has_bias(terms) and not shift:
            return weights, None
        bias = total_bias(terms) + rounded.correction
        if shift:
            bias = bias - shift * rounded.params.dequantize(rounded.stored)[:, : terms[0].weights.shape[1]].sum(1)
        factors = [self._input_params(terms[-1].input, bits), rounded.params]
        return weights, _bias(trace, bias, factors, bits)

    def _weights(self, trace: Trace, original: SSAValue, rounded: Rounded) -> Traced:
        return Trace(trace.anchor, edit.location_of(original)).dequantized_constant(rounded.stored, rounded.params)

    def _merge(self, total: Sum) -> None:
        """layer(a) + layer(b)  becomes  layer(concatenation(a, b)), with a's integers relabelled to be like b's"""
        add = self.copy.ops[total.add]
        trace = Trace(add)
        params = [self._input_params(layer.input, 8) for layer in total.layers]
        first, second = (self._as(self.born[layer.input], own) for layer, own in zip(total.layers, params, strict=True))
        if (key := (first, second, add.parent)) not in self.joined:
            relabelled = trace(self._relabelled(_Form(first, params[0]), params[1]))
            self.joined[key] = trace.concatenate([relabelled, trace(second)], -1).rounded(params[1])
        gain, shift = params[1].scale / params[0].scale, params[1].scale * (params[0].zero_point - params[1].zero_point)
        weights, bias = self._weights_and_bias(trace, total.layers, (gain, 1.0), 8, shift)
        layer = self.copy.ops[total.layers[0].op].clone_without_regions()
        layer.operands = [self.joined[key].value, weights.value, bias.value if bias else trace.no_value().value]
        layer.properties[ACTIVATION], layer.location = add.properties[ACTIVATION], add.location
        edit.substitute(add, layer)
        self.copy.values[total.add.results[0]] = layer.results[0]

    def _recurrent_operands(self, trace: Trace, op: TflOp, roles: Recurrent, bits: int) -> dict[int, SSAValue]:
        constants = {
            index: values for index, value in enumerate(op.operands) if (values := float_values(value)) is not None
        }
        params: dict[int | str, QuantParams] = {0: self._input_params(op.operands[0], bits)}
        operands = {}
        for index, storage in roles.weights:
            if index in constants:
                on_input = roles.output_state is None or any((0, index) == bias.factors for bias in roles.biases)
                applied_to = op.operands[0 if on_input else cast(int, roles.output_state)]
                rounded = self.rounder.matrix(op.operands[index], constants[index], storage, applied_to)
                params[index], operands[index] = rounded.params, self._weights(trace, op.operands[index], rounded).value
        for index in filter(None, (roles.cell_state, roles.wide_state)):
            params[index] = self._state_params(op, index, is_cell=index == roles.cell_state)
            operands[index] = edit.make_pair(self.copy.values[op.operands[index]], params[index])
        for index, factors, _ in roles.biases:
            if index in constants and all(factor in params for factor in factors):
                operands[index] = _bias(trace, constants[index], [params[f] for f in factors], bits).value
        hidden = self.plan.params(self.layout.group_of[op.results[0]], bits)
        for name, storage in roles.intermediates:
            inner = hidden if storage.bits == 8 else QuantParams(storage, (_GATE_SCALE,), (0,))
            trace.anchor.properties[name] = quantized_type(tensor_type([0], op.results[0].type), inner)
        return operands

    def _state_params(self, op: TflOp, index: int, is_cell: bool) -> QuantParams:
        extent = max(map(abs, self.layout.seen[op.operands[index]].range))
        if is_cell:
            return cell_params(0, min(max(extent, _LEAST_CELL_BOUND), _MOST_CELL_BOUND))
        return range_params((0, _SVDF_HEADROOM * extent), 16)


def _bias(trace: Trace, values: np.ndarray, factors: list[QuantParams], bits: int) -> Traced:
    params = cast(QuantParams, bias_params(factors, bits=_BIAS_BITS[bits]))
    return trace.constant(values, np.float32).rounded(params)
