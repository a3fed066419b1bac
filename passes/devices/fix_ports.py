"""`-fix-ports`: each input and output gets the type that is demanded of it."""

import math
from dataclasses import dataclass
from typing import cast

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, UnknownLoc, f32
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from qopt.dialects.errors import QoptError
from qopt.dialects.quant import params_of, quantized_type
from qopt.dialects.tensors import with_element_type
from qopt.dialects.tfl import DequantizeOp, QConstOp, QuantizeOp
from qopt.numerics.params import QuantParams, Storage
from qopt.passes.cleanup.tidy import erase_dead_ops
from qopt.passes.devices import integers
from qopt.passes.devices.ports import End, find_ends
from qopt.passes.support import edit
from qopt.passes.support.builder import Trace, Traced
from qopt.passes.support.tolerance import Tolerance
from qopt.targets import PortSpec

_INT8, _UINT8 = Storage.of(8), Storage.of(8, signed=False)


def _signed(params: QuantParams) -> QuantParams:
    """The same levels as int8, if they are uint8."""
    return QuantParams(_INT8, params.scales, (params.zero_point - 128,)) if params.storage == _UINT8 else params


def _converted(x: Traced, wanted: QuantParams | None) -> Traced:
    """None stands for float. Every runtime converts uint8 to and from int8, but not all from anything else."""
    given = params_of(x.value.type)
    if given == wanted:
        return x
    if wanted is None:
        return x.trace.insert(DequantizeOp.of(x.value))
    storages = {given and given.storage, wanted.storage}
    if _UINT8 in storages and _INT8 not in storages:
        x = integers.requantized(x, _signed(given if given and given.storage == _UINT8 else wanted))
    return integers.requantized(x, wanted)


def _wanted(end: End, spec: PortSpec, natural: QuantParams | None) -> QuantParams | None:
    if spec.is_float:
        return None
    if natural:
        return spec.params(natural)
    if spec.storage is None or spec.scale is None or spec.zero_point is None:
        raise QoptError(f"'{end.label}' has no range to go by; give its type, its scale and its zero point")
    return QuantParams(spec.storage, (spec.scale,), (spec.zero_point,))


def _make_exact(module: ModuleOp, wanted: QuantParams, natural: QuantParams) -> None:
    """A scale that came by way of a range can be off in its last bits, which is no cause to convert."""
    is_alike = (wanted.storage, wanted.zero_point) == (natural.storage, natural.zero_point)
    if wanted == natural or not (is_alike and math.isclose(wanted.scale, natural.scale, rel_tol=1e-6)):
        return
    for op in edit.ops_in(module):
        for value in (*op.results, *(argument for region in op.regions for b in region.blocks for argument in b.args)):
            if params_of(value.type) == natural:
                edit.retype(value, quantized_type(value.type, wanted))
                if isinstance(op, QConstOp):
                    op.properties["qtype"] = value.type


def _fix_input(module: ModuleOp, end: End, spec: PortSpec) -> None:
    argument = end.value
    wanted = _wanted(end, spec, params_of(argument.type))
    if wanted and (natural := params_of(argument.type)):
        _make_exact(module, _signed(wanted), natural)
    natural, uses = params_of(argument.type), edit.uses(argument)
    edit.retype(argument, quantized_type(argument.type, wanted) if wanted else with_element_type(argument.type, f32))
    x = Trace(cast(Operation, end.function.body.block.first_op), UnknownLoc())(argument)
    as_before = _converted(x, natural).value
    for use in uses:
        # A conversion of the input may as well start from the new type.
        if isinstance(use.operation, QuantizeOp):
            edit.replace(use.operation, _converted(x, params_of(use.operation.output.type)).value)
        else:
            edit.set_operand(use.operation, use.index, as_before)


def _fix_output(end: End, spec: PortSpec) -> None:
    value: SSAValue = edit.dequantized(end.value) or end.value
    wanted, source = _wanted(end, spec, params_of(value.type)), edit.producer(value)
    if isinstance(source, QuantizeOp) and params_of(value.type) != wanted:
        value = source.input
    last = cast(Operation, end.function.body.block.last_op)
    edit.set_operand(last, end.position, _converted(Trace(last, UnknownLoc())(value), wanted).value)


@dataclass(frozen=True)
class FixPortsPass(ModulePass):
    """Gives each input and output that has a `qopt.port` attribute that type, by a conversion where one is needed.

    Expects a finished integer model. The attribute is `TYPE:SCALE:ZERO_POINT`, as in `uint8:1/256:0`, and a part that
    is empty follows from what the port was. The ops within keep their widths.
    """

    name = "fix-ports"
    tolerance = Tolerance(adds_roundings=True)

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        specs = {end: spec for end in find_ends(op) if (spec := end.spec)}
        for end, spec in specs.items():
            if end.is_input:
                _fix_input(op, end, spec)
            else:
                _fix_output(end, spec)
            end.set_spec(None)
        if specs:
            erase_dead_ops(op)
            for function in edit.functions(op):
                edit.update_signature(function)
