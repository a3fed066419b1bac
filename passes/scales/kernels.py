"""Whether the runtimes have an integer kernel for an op with given types, or for a conversion."""

import math

from xdsl.dialects.builtin import StringAttr
from xdsl.ir import Operation

from qopt.dialects.traits import FixedOutput, Kernels, Quantizable, Recurrent, SameScale, SignedOnly, Weighted, trait
from qopt.numerics.params import QuantParams, Storage

_INT8, _UINT8, _INT16, _INT32 = (8, True), (8, False), (16, True), (32, True)
_REQUANTIZES = {
    _INT8: (_INT8, _UINT8, _INT16),
    _UINT8: (_INT8, _UINT8, _INT16),
    _INT16: (_INT8, _INT16, _INT32),
    _INT32: (_INT8, _INT16),
}
_FLOAT_ONLY_ACTIVATIONS = StringAttr("TANH"), StringAttr("SIGN_BIT")


def can_requantize(source: QuantParams, target: QuantParams) -> bool:
    """Whether one `tfl.quantize` can convert between these. If not, the value has to go through float."""
    per_tensor = source.axis is None and target.axis is None
    return per_tensor and target.storage[:2] in _REQUANTIZES.get(source.storage[:2], ())


def has_kernel(op: Operation, storage: Storage) -> bool:
    """Whether every runtime that runs `op` in float also runs it on activations of this type."""
    kernels = trait(op, Kernels)
    if trait(op, Recurrent):
        return storage[:2] == _INT8
    if kernels is None:
        # An op of another dialect that asks to be quantized brings its own kernel.
        return not trait(op, Quantizable)
    if op.properties.get("fused_activation_function") in _FLOAT_ONLY_ACTIVATIONS:
        return False
    if not storage.signed:  # TFLite Micro has no unsigned arithmetic at all.
        return storage.bits == 8 and not trait(op, SignedOnly)
    return storage.bits in kernels.litert and (storage.bits in kernels.micro or not kernels.float_on_micro)


def fixed_params(fixed: FixedOutput, storage: Storage) -> QuantParams:
    """The parameters that a kernel with a fixed output gives its result."""
    scale, zero_point = (fixed.scale, fixed.zero_point) if storage.bits == 8 else (fixed.scale16, 0)
    offset = 0 if storage.signed else 1 << storage.bits - 1
    return QuantParams(storage, (scale,), (zero_point + offset,))


def kernel_takes(op: Operation, operands: dict[int, QuantParams], results: list[QuantParams]) -> bool:
    """Whether `op` computes the right values with these parameters for its real operands, by index, and results."""
    weighted = trait(op, Weighted)
    coefficients = (weighted.weights, weighted.bias) if weighted and weighted.in_converter else ()
    activations = [params for index, params in operands.items() if index not in coefficients] + results
    if not activations or not has_kernel(op, activations[-1].storage):
        return False
    if trait(op, Recurrent) or not trait(op, Kernels):
        return True
    last = activations[-1]
    if trait(op, SameScale):
        return all(other == last or last.axis is not None or can_requantize(other, last) for other in activations)
    if (fixed := trait(op, FixedOutput)) and not _is_close(last, fixed_params(fixed, last.storage)):
        return False
    if weighted and coefficients and not _takes_weights(last.storage, operands.get(weighted.weights)):
        return False
    return all(_is_activation(other, last.storage) for other in activations)


def _is_activation(params: QuantParams, storage: Storage) -> bool:
    return params.axis is None and params.storage[:2] == storage[:2] and (storage.bits == 8 or params.zero_point == 0)


def _takes_weights(activations: Storage, weights: QuantParams | None) -> bool:
    if weights is None or weights.storage.bits > 8 or weights.storage.signed != activations.signed:
        return False
    return not any(weights.zero_points) if activations.signed else weights.axis is None


def _is_close(one: QuantParams, other: QuantParams) -> bool:
    return one.zero_point == other.zero_point and math.isclose(one.scale, other.scale, rel_tol=1e-6)
