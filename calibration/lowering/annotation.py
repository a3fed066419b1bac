"""Writes a plan into a copy of the float model, as quantize and dequantize ops for the passes to fuse."""

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import ReturnOp
from xdsl.ir import Operation, SSAValue, Use

from qopt.calibration.lowering.forms import Form, Forms, with_sign
from qopt.calibration.lowering.layer_operands import LayerOperands
from qopt.calibration.lowering.recurrent_operands import recurrent_operands
from qopt.calibration.lowering.weights import WeightRounder
from qopt.calibration.planning.groups import Group, finite_range
from qopt.calibration.planning.plan import Plan, fixed_params, range_params
from qopt.dialects.tensors import is_float
from qopt.dialects.tfl import TflOp
from qopt.dialects.traits import FixedOutput, Recurrent, trait
from qopt.numerics.params import QuantParams
from qopt.passes.analysis.graph import Copy, defined_by, is_conduit
from qopt.passes.cleanup.tidy import erase_dead_ops
from qopt.passes.support import edit
from qopt.passes.support.constants import float_values
from qopt.targets import find_target


def annotate(plan: Plan, rounder: WeightRounder) -> ModuleOp:
    return _Annotator(plan, rounder).run()


class _Annotator:
    def __init__(self, plan: Plan, rounder: WeightRounder) -> None:
        self.plan, self.layout, self.rounder = plan, plan.layout, rounder
        self.copy, self.forms = Copy.of(self.layout.module), Forms(plan)
        self.layers = LayerOperands(self.copy, self.forms, rounder)
        self.integer_ops = set(self.layout.ops)
        self.float_reads = {read for state in self.layout.float_states for read in state.reads}
        # The ends of pairs that will become variables are no inputs or outputs for long.
        pairs = [state for state in self.layout.states if state.kind == "pair"]
        moving = pairs if self.layout.options.state_as_variables else []
        self.inner_ends = {end for state in moving for end in (*state.reads, *state.writes)}

    def run(self) -> ModuleOp:
        merged = {total.add: total for total in self.layout.sums if self.plan.op_bits(total.add) == 8}
        absorbed = {layer.op for total in merged.values() for layer in total.layers}
        for op in self.copy.ops:
            if op in absorbed:
                continue
            if isinstance(op, TflOp) and op in merged:
                self.layers.merge(merged[op])
            else:
                self._set_operands(op)
            for value in defined_by(op):
                self.forms.born[value] = self._first_form(value, op)
        erase_dead_ops(self.copy.module)
        self._round_unused_values()
        return self.copy.module

    def _round_unused_values(self) -> None:
        """An input or a read that nothing uses needs its type all the same."""
        for value, form in self.forms.born.items():
            op, copied = edit.producer(value), self.copy.values[value]
            is_received = op is None or is_conduit(op)
            if form.params and is_received and copied.first_use is None and self.copy.module.is_ancestor(copied.owner):
                edit.make_pair(copied, form.params)

    def _first_form(self, value: SSAValue, op: Operation) -> Form:
        """Round `value` where it is born, unless a float op makes it."""
        plan, group, copied = self.plan, self.layout.group_of.get(value), self.copy.values[value]
        if group is None or edit.KEEP_FLOAT in op.attributes or value in self.float_reads:
            return Form(copied)
        if op in self.layout.entries:
            return Form.rounded(copied, self._port_params(value, group))
        bits = plan.op_bits(op) if op in self.integer_ops else plan.bits(group)
        carrier = next(
            filter(lambda needed: needed and needed.parts, map(self.layout.needs.get, edit.operand_uses(op))), None
        )
        if carrier and carrier is not group:
            return Form.rounded(copied, plan.params(carrier, bits)).relabelled(plan.params(group, bits))
        fixed = trait(op, FixedOutput)
        return Form.rounded(copied, fixed_params(fixed, bits) if fixed else plan.params(group, bits))

    def _port_params(self, end: SSAValue | Use, group: Group) -> QuantParams:
        if self.layout.options.io == "uint8" and end not in self.inner_ends:
            return with_sign(self.plan.params(group, 8), signed=False)
        return self.plan.params(group, self.plan.bits(group))

    def _set_operands(self, op: Operation) -> None:
        constants = self._constant_operands(op) if op in self.integer_ops else {}
        for use, value in zip(edit.operand_uses(op), op.operands, strict=True):
            if use.index in constants or is_float(value.type):
                edit.set_operand(self.copy.ops[op], use.index, constants.get(use.index) or self._operand(use).value)

    def _constant_operands(self, op: Operation) -> dict[int, SSAValue]:
        bits = self.plan.op_bits(op)
        if trait(op, Recurrent):
            return recurrent_operands(op, self.forms.operand_params(op, 0, bits), self.plan, self.rounder, self.copy)
        return self.layers.constants(op, bits)

    def _operand(self, use: Use) -> Form:
        op, plan, convert = use.operation, self.plan, self.forms.convert
        value = op.operands[use.index]
        born = self.forms.born.get(value) or Form(self.copy.values[value])
        needed, own = self.layout.needs.get(use), self.layout.group_of.get(value)
        if type(op) is ReturnOp and op.parent_op() in self.layout.entries:
            return self._output(use, born, needed or own)
        if is_conduit(op):
            return convert(born, plan.params(needed, plan.bits(needed))) if needed else born
        if op not in self.integer_ops:
            return born
        bits = plan.op_bits(op)
        if needed and needed.parts and own and own is not needed:
            return convert(born, plan.params(own, bits)).relabelled(plan.params(needed, bits))
        if needed:
            return convert(born, plan.params(needed, bits))
        goes_into_table = not own and bits not in find_target(self.layout.options.target).kernel_widths(op)
        return born if goes_into_table else convert(born, self.forms.operand_params(op, use.index, bits))

    def _output(self, use: Use, born: Form, group: Group | None) -> Form:
        io = self.layout.options.io
        if born.params is None and io == "float32" and use not in self.inner_ends:
            return born
        if group:
            return self.forms.convert(born, self._port_params(use, group))
        if (constant := float_values(born.value)) is None:
            return born
        params = range_params(finite_range(constant), min(self.layout.options.widths) if io != "uint8" else 8)
        return self.forms.convert(born, with_sign(params, signed=False) if io == "uint8" else params)
