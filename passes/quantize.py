"""`-quantize`: from float ops between dequantize and quantize ops to quantized ops."""

from collections.abc import Callable
from dataclasses import dataclass, field

from xdsl.context import Context
from xdsl.dialects.builtin import BoolAttr, ModuleOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass

from qopt.dialects.quant import params_of
from qopt.dialects.tensors import is_float, shape_of
from qopt.dialects.tfl import ConstOp, DequantizeOp, QuantizeOp
from qopt.dialects.tfl.interface import location_names
from qopt.dialects.traits import DynamicRange, Kernels, Quantizable, SameScale, keeps_float, trait
from qopt.passes.cleanup.tidy import erase_dead_ops, gather_constants, respelled
from qopt.passes.fusion.fusion import Fusion, full_fusion, fuse, has_kernel, hybrid_fusion, is_weights, quantized_source
from qopt.passes.fusion.numeric_verify import Verification
from qopt.passes.scales.constraints import custom_code, is_quantizable
from qopt.passes.scales.kernels import can_requantize
from qopt.passes.support import edit
from qopt.passes.support.constants import float_attr, quantized_constant
from qopt.passes.support.options import QdqMode, custom_op_flags
from qopt.passes.support.rules import Rules, rules_of
from qopt.passes.support.tolerance import Tolerance

_CONVERSIONS = QuantizeOp, DequantizeOp
_TRUE = BoolAttr.from_bool(True)


def _skip_round_trip(quantize: QuantizeOp, requantize: bool, rules: Rules) -> None:
    """quantize(dequantize(x))  becomes  x, if that has the type, or else perhaps  quantize(x)"""
    source = edit.dequantized(quantize.input)
    if source is not None and source.type == quantize.output.type:
        edit.replace(quantize, source)
    elif source is not None and requantize:
        old, new = params_of(source.type), params_of(quantize.output.type)
        if old and new and (can_requantize(old, new) or not rules.follow_kernels):
            edit.set_operand(quantize, 0, source)


def _round_unused_results(op: Operation) -> None:
    """Of a split, say, nothing quantizes the parts that nothing uses. They take the operand's parameters."""
    source = next(filter(None, map(quantized_source, op.operands)), None)
    params = params_of(source.type) if source else None
    if params and not edit.is_unused(op):
        for result in op.results:
            if result.first_use is None and is_float(result.type):
                edit.make_pair(result, params)


def _restore_constant(dequantize: DequantizeOp, any_kind: bool) -> bool:
    """dequantize(quantize(constant))  becomes  constant, for what still reads it is float and loses nothing by that

    LiteRT does so only for an `arith.constant`, as its own passes leave them. A model's own rounding stays.
    """
    quantize = edit.producer(dequantize.input)
    constant = edit.producer(quantize.input) if type(quantize) is QuantizeOp else None
    if constant is None or float_attr(constant.results[0]) is None or (type(constant) is ConstOp and not any_kind):
        return False
    edit.substitute(dequantize, respelled(constant, ConstOp))
    return True


def _quantize_constant(quantize: QuantizeOp, legacy: bool) -> None:
    """quantize(constant)  becomes  a quantized constant"""
    value, qtype = quantize.input, quantize.output.type
    source, params, shape = edit.producer(value), params_of(qtype), shape_of(qtype)
    attr = float_attr(value)
    if source and attr is not None and params and shape_of(attr.type) == shape and params.fits(shape):
        constant = quantized_constant(source, qtype, legacy)
        if edit.VOLATILE in quantize.attributes:
            constant.attributes[edit.VOLATILE] = quantize.attributes[edit.VOLATILE]
        edit.substitute(quantize, constant)
        if value.first_use is None:
            edit.erase(source)


def _takes_quantized_gives_float(op: Operation) -> bool:
    """Whether a wrapped TensorFlow op says so of itself, as the post-processing of detections does."""
    flags = ("_output_quantized", "_support_output_type_float_in_quantized_op")
    return "_output_types" in op.attributes and all(op.attributes.get(flag) == _TRUE for flag in flags)


@dataclass(frozen=True)
class QuantizePass(ModulePass):
    """Fuses each op with the dequantize ops before it and the quantize ops after it, and quantizes constants.

    Expects the pairs that `-prepare-quantize` or `-prepare-quantize-dynamic-range` adds. An op is fused if it is
    quantizable, its float operands are all dequantized, its float results are all only quantized, and the runtimes have
    a kernel for those types. With dynamic range, an op whose kernel can takes just its weights quantized. Any other op
    stays float, as does one marked `qopt.keep_float`, and gets each `arith.constant` back unrounded. A custom op may
    have side effects, so it is a copy that is fused: `-post-quantize` removes the original when told that this is safe.
    """

    name = "quantize"
    tolerance = Tolerance(moves_roundings=True)

    ops_blocklist: tuple[str, ...] = field(default=(), metadata={"help": "Kinds of op to leave float: tfl.add,..."})
    locs_blocklist: tuple[str, ...] = field(default=(), metadata={"help": "Names in the locations of ops to leave."})
    integer_only: bool = field(
        default=False,
        metadata={"help": "Also fuse ops whose integer kernels LiteRT's converter ignores, and requantize directly."},
    )
    legacy_quantize: bool = field(default=False, metadata={"help": "Round weights and biases in float32."})
    qdq_conversion_mode: QdqMode = field(
        default="NONE", metadata={"help": "Strict fuses as annotated, and keeps every rounding; see -fuse-qdq."}
    )
    enable_dynamic_range_quantization: bool = field(
        default=False, metadata={"help": "Give float ops quantized weights, where their kernels take them."}
    )
    enable_weight_only_quantization: bool = field(
        default=False, metadata={"help": "Store weights quantized, but dequantize them for the ops."}
    )
    enable_float16_quantization: bool = field(
        default=False, metadata={"help": "Accepted as in LiteRT. Float16 weights are always dequantized for the ops."}
    )
    enable_custom_op_weight_only: tuple[str, ...] = field(
        default=(), metadata={"help": "Custom ops that take quantized weights (MyOp=false) or do not (MyOp=true)."}
    )
    numeric_verify: bool = field(default=False, metadata={"help": "Compare each fused op with a float twin."})
    whole_model_verify: bool = field(default=False, metadata={"help": "Chain those twins into a whole float model."})
    error_tolerance: float = field(default=5.0, metadata={"help": "The difference from a twin to allow, in steps."})
    log_if_failed: bool = field(default=False, metadata={"help": "Make a greater difference an error at run time."})

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in edit.functions(op):
            self.quantize(function, rules_of(self))

    def quantize(self, function: Operation, rules: Rules, keep_round_trips: bool = False) -> None:
        weight_only_customs = custom_op_flags(self, "enable_custom_op_weight_only")
        gather_constants(function)
        if self.qdq_conversion_mode == "Strict":
            self._fuse_annotated(function, rules, keep_round_trips)
        else:
            self._fuse_ops(function, rules, lambda op: self._fusion(op, rules, weight_only_customs))
        erase_dead_ops(function)
        self._settle_constants(function, weight_only_customs)

    @property
    def _dynamic(self) -> bool:
        return self.enable_dynamic_range_quantization or self.enable_weight_only_quantization

    def _fuse_annotated(self, function: Operation, rules: Rules, keep_round_trips: bool) -> None:
        # Imported here to keep the usual pipeline's start quick.
        from qopt.passes.trained import pairs, strict

        pairs.adopt_qdq_pairs(function)
        for op in edit.ops_in(function):
            if type(op) is QuantizeOp and not keep_round_trips:
                _skip_round_trip(op, requantize=False, rules=rules)
        erase_dead_ops(function)
        chosen = {op for op in strict.strict_fusions(function, rules) if not self._is_blocked(op)}
        self._fuse_ops(function, rules, lambda op: strict.strict_fusion(op, rules) if op in chosen else None)
        strict.erase_unused_marks(function)
        erase_dead_ops(function)
        pairs.simplify_conversions(function, rules, skip_roundings=False)

    def _fuse_ops(self, function: Operation, rules: Rules, find: Callable[[Operation], Fusion | None]) -> None:
        verification = None
        if self.numeric_verify:
            verification = Verification(self.error_tolerance, self.log_if_failed, self.whole_model_verify)
        for op in edit.ops_in(function):
            if op.parent is None:
                continue
            if type(op) is QuantizeOp and self.qdq_conversion_mode != "Strict":
                _skip_round_trip(op, self.integer_only, rules)
            elif self.integer_only and len(op.results) > 1 and trait(op, SameScale):
                _round_unused_results(op)
            is_candidate = op.operands and op.results and type(op) not in _CONVERSIONS
            fusion = find(op) if is_candidate else None
            if fusion is None:
                if verification and op.parent:
                    verification.follow(op)
                continue
            if verification and fusion.results:
                verification.check(op, fusion)
            elif (fusion.results or custom_code(op)) and not (trait(op, Quantizable) or trait(op, Kernels)):
                edit.insert_before(op, op.clone())
            fuse(op, fusion, rules)

    def _fusion(self, op: Operation, rules: Rules, weight_only_customs: dict[str, bool]) -> Fusion | None:
        if keeps_float(op):
            return None
        weights = trait(op, DynamicRange)
        blocked = self._is_blocked(op)
        fusable = is_quantizable(op) or (self.integer_only and trait(op, Kernels))
        fusion = full_fusion(op) if fusable and not blocked else None
        # With `integer_only`, whoever placed the pairs has a target in mind, and has checked its kernels.
        if fusion and (self.integer_only or not rules.follow_kernels or has_kernel(op, fusion)):
            return fusion
        hybrid = self._dynamic and not self.enable_weight_only_quantization and not blocked
        if weights and ((weights.always and not blocked) or (hybrid and weights.kernel)):
            given = [index for index in weights.operands if index < len(op.operands)]
            indices = [index for index in given if is_weights(op.operands[index])] if rules.follow_kernels else given
            return hybrid_fusion(op, indices, least_bits=4 if weights.int4 else 8)
        takes_any = hybrid and not weight_only_customs.get(custom_code(op) or "", True) and not edit.is_unused(op)
        if takes_any or _takes_quantized_gives_float(op):
            return hybrid_fusion(op, range(len(op.operands)))
        return None

    def _is_blocked(self, op: Operation) -> bool:
        if op.name in self.ops_blocklist:
            return True
        return bool(self.locs_blocklist) and any(name in self.locs_blocklist for name in location_names(op.location))

    def _settle_constants(self, function: Operation, weight_only_customs: dict[str, bool]) -> None:
        ops = [op for op in edit.ops_in(function) if type(op) in _CONVERSIONS]
        restored = [
            _restore_constant(op, any_kind=self.integer_only)
            for op in ops
            if type(op) is DequantizeOp and not self._stays_quantized(op, weight_only_customs)
        ]
        if any(restored):
            gather_constants(function)
            erase_dead_ops(function)
        for op in ops:
            if type(op) is QuantizeOp and op.parent and is_float(op.operands[0].type):
                _quantize_constant(op, self.legacy_quantize)

    def _stays_quantized(self, dequantize: DequantizeOp, weight_only_customs: dict[str, bool]) -> bool:
        """Whether a constant is meant to be stored quantized, though an op reads it as float."""
        if self.qdq_conversion_mode == "Strict":
            return True
        return self._dynamic and any(
            trait(user, DynamicRange) or custom_code(user) in weight_only_customs
            for user in edit.users(dequantize.output)
        )
