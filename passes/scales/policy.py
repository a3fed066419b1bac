"""How to choose the parameters that nothing in the IR dictates."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from xdsl.ir import Operation

from qopt.dialects.traits import FixedOutput, Recurrent, Weighted, trait
from qopt.numerics import ranges
from qopt.numerics.params import QuantParams, Storage
from qopt.passes.scales.constraints import is_quantizable, shares_scale, weights_operand
from qopt.passes.scales.kernels import fixed_params, has_kernel
from qopt.passes.support.rules import SAFE, Rules

if TYPE_CHECKING:  # Only a run with a target needs planning, and start-up is most of a small run's time.
    from qopt.passes.scales.plan import Plan


class ConstantRole(NamedTuple):
    """What an op needs of a constant operand."""

    is_weights: bool
    channel_axis: int | None
    bits: int


class Policy(NamedTuple):
    """The options of one run of `-prepare-quantize`, and what follows from them."""

    rules: Rules
    storage: Storage
    """That of activations."""
    per_channel: bool
    single: bool
    """Compute scales in float32."""
    constants: bool = True
    """Take a constant's parameters from its values."""
    fixed_outputs: bool = True
    """Give an op with a fixed output its parameters."""

    plan: "Plan | None" = None
    """Has decided the activations' parameters and each op's width, for a target."""

    @staticmethod
    def of_plan(plan: "Plan", per_channel: bool = True) -> "Policy":
        return Policy(SAFE, Storage.of(8), per_channel, single=True, fixed_outputs=False, plan=plan)

    def op_bits(self, op: Operation) -> int:
        return self.plan.op_bits(op) if self.plan else self.storage.bits

    def quantizes(self, op: Operation) -> bool:
        """Whether `op` is to get quantized tensors."""
        if self.plan:
            return self.op_bits(op) in self.plan.target.kernel_widths(op)
        return is_quantizable(op) and (not self.rules.follow_kernels or has_kernel(op, self.storage))

    def shares_scale(self, op: Operation) -> bool:
        return shares_scale(op, self.rules) and self.quantizes(op)

    def activation_params(self, low: float, high: float) -> QuantParams:
        """The parameters of a tensor that was seen to take these values."""
        wide = self.storage.bits == 16
        if wide and self.rules.follow_kernels:
            return ranges.activation_params(low, high, 16)
        return ranges.range_params(*ranges.calibrated_range(low, high, wide), self.storage, self.single)

    def fixed_params(self, fixed: FixedOutput) -> QuantParams:
        if self.storage.bits == 16 and fixed.converter16 and not self.rules.follow_kernels:
            scale, zero_point = fixed.converter16
            return QuantParams(self.storage, (scale,), (zero_point if self.storage.signed else zero_point + 2**15,))
        return fixed_params(fixed, self.storage)

    def bias_bits(self, op: Operation, inputs: QuantParams) -> int:
        is_wide = self.rules.follow_kernels and trait(op, Weighted) and inputs.storage.bits == 16
        return 64 if is_wide else 32

    def constant_role(self, op: Operation, index: int) -> ConstantRole:
        weights_index, axis = weights_operand(op) or (None, None)
        is_weights = index == weights_index
        weighted = trait(op, Weighted)
        stays_narrow = bool(weighted or trait(op, Recurrent))
        if weighted and self.rules.follow_kernels:
            stays_narrow = is_weights
        if self.op_bits(op) == 16 and self.storage.signed and is_quantizable(op) and not stays_narrow:
            return ConstantRole(is_weights, None, 16)
        if self.plan and weighted and index == weighted.weights:
            return ConstantRole(True, *self.plan.weights_form(op, weighted))
        return ConstantRole(is_weights, axis if is_weights else None, 8)

    def constant_params(self, values: np.ndarray, roles: list[ConstantRole]) -> QuantParams | None:
        """The parameters of a constant that has these roles, or None if it is not finite."""
        bits = max(role.bits for role in roles)
        weights = next((role for role in roles if role.is_weights), None)
        if self.plan and not weights:
            return self.plan.constant_params(values, bits)
        if bits == 16:
            return ranges.weight_params(values, Storage.of(16), single=self.single)
        storage = Storage.of(bits, self.storage.signed, narrow=weights is not None)
        if weights is None or not storage.signed:
            return ranges.constant_params(values, storage, self.single)
        has_axis = self.per_channel and (weights.channel_axis or 0) < values.ndim
        return ranges.weight_params(values, storage, weights.channel_axis if has_axis else None, self.single)
