"""`-lower-quant-annotations`: a framework's marks as quantize and dequantize ops."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.utils.exceptions import VerifyException

from qopt.dialects.errors import QoptError
from qopt.dialects.quant import params_of, quantized_type, verify_axis
from qopt.dialects.tfl import CompositeOp, DequantizeOp, QuantizeOp, constant_value
from qopt.numerics.params import QuantParams
from qopt.passes.analysis.flow import called_functions, function_name
from qopt.passes.cleanup.tidy import tidy
from qopt.passes.support import edit
from qopt.passes.support.constants import stored_constant
from qopt.passes.support.rules import Rules, rules_of
from qopt.passes.support.tolerance import Tolerance
from qopt.passes.trained.annotations import DEQUANTIZE, FAKE_QUANT, QUANTIZE, annotated_params
from qopt.passes.trained.pairs import adopt_qdq_pairs

_IDENTITIES = "tf.Identity", "tf.PreventGradient"


def _quantized_type(op: CompositeOp, params: QuantParams) -> Attribute:
    try:
        qtype = quantized_type(op.inputs[-1].type, params)
        verify_axis(qtype)
    except VerifyException as error:
        raise QoptError(f"the attributes of {op.option('name')} are no quantization: {error}", op) from None
    return qtype


def _only_dequantized(value: SSAValue, params: QuantParams, may_return: bool) -> bool:
    """Whether no user of `value` takes it for plain integers, or for other parameters."""
    return all(
        user.option("name") == DEQUANTIZE and annotated_params(user) == params
        if isinstance(user, CompositeOp)
        else may_return and isinstance(user, ReturnOp)
        for user in edit.users(value)
    )


def _lower(op: CompositeOp, rules: Rules, is_entry: bool) -> None:
    kind, params = op.option("name"), annotated_params(op)
    if kind == QUANTIZE and params is None:
        raise QoptError(f"{kind} needs dtype, narrow_range, scale, and for several scales quantization_dimension", op)
    if kind not in (FAKE_QUANT, QUANTIZE, DEQUANTIZE) or params is None or not op.inputs or len(op.outputs) != 1:
        return
    # Any operands before the last give dynamic dimensions.
    value, qtype = op.inputs[-1], _quantized_type(op, params)
    if kind == QUANTIZE:
        if not rules.follow_kernels or _only_dequantized(op.outputs[0], params, is_entry):
            edit.substitute(op, QuantizeOp.of(value, qtype, op.location))
        return
    source, stored = edit.producer(value), constant_value(value)
    if kind == FAKE_QUANT:
        edit.insert_before(op, quantize := QuantizeOp.of(value, qtype, op.location))
        value = quantize.output
    elif source and stored is not None:
        edit.insert_before(op, constant := stored_constant(stored, qtype, source))
        value = constant.results[0]
    elif params_of(value.type) != params:
        is_input = is_entry and source is None and isinstance(value.owner.parent_op(), FuncOp)
        if rules.follow_kernels and not (is_input and _only_dequantized(value, params, may_return=True)):
            return
        edit.retype(value, qtype)
    edit.substitute(op, DequantizeOp.build([value], op.result_types, op.location))


def _erase_unused(functions: list[Operation], names: set[str]) -> None:
    for function in functions:
        if isinstance(function, FuncOp) and function.sym_visibility and function_name(function) in names:
            edit.erase(function)


@dataclass(frozen=True)
class LowerQuantAnnotationsPass(ModulePass):
    """Replaces the composites `quant.fake_quant`, `quant.quantize` and `quant.dequantize` by `tfl` conversions.

    Their attributes give the parameters. Integer inputs, outputs and constants take the quantized type, and
    decompositions that are no longer needed go. A `qdq.dequantize` with constant parameters, of a constant or of a
    `qdq.quantize` to the nearest, counts as an annotation too, here and in the three passes that follow; its ties may
    then round otherwise. Leaves alone a fake quantization with no scale, which is for `-fuse-qdq`, and a composite
    whose integers an ordinary op also takes or gives.
    """

    name = "lower-quant-annotations"
    tolerance = Tolerance(moves_roundings=True, adds_roundings=True)

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        rules, called = rules_of(self), called_functions(op)
        for function in edit.functions(op):
            adopt_qdq_pairs(function)
            for identity in edit.ops_in(function):
                if identity.name in _IDENTITIES and identity.operand_types == identity.result_types:
                    edit.replace(identity, identity.operands[0])
            for composite in edit.ops_in(function):
                if isinstance(composite, CompositeOp):
                    _lower(composite, rules, is_entry=function_name(function) not in called)
            edit.update_signature(function)
            tidy(function)
        if rules.follow_kernels:  # A runtime refuses a model for an op that it lacks, even if nothing calls it.
            _erase_unused(list(op.ops), called - called_functions(op))
