"""Storage ranges that a model's types cannot say, such as i6's. Kernels saturate only at a whole type's limits."""

import numpy as np
from xdsl.ir import Operation, SSAValue

from qopt.dialects import tfl
from qopt.dialects.errors import QoptError
from qopt.dialects.quant import params_of
from qopt.dialects.tensors import element_type, is_float
from qopt.dialects.traits import SameScale
from qopt.formats.flatbuffer.tensor_types import stored_as
from qopt.numerics.params import QuantParams


def clamps(value: SSAValue) -> list[tuple[str, tfl.QConstOp]]:
    """The operators, each with its constant, that keep a computed or fed value within the range of its type."""
    params = params_of(value.type)
    if params is None:
        return []
    storage, whole = params.storage, stored_as(params.storage)
    if storage == whole or (isinstance(value.owner, Operation) and _stays_in_range(value.owner, params)):
        return []
    if params.axis is not None or whole.bits not in (8, 16):
        raise QoptError(
            f"a model would let {element_type(value.type)} take any value from {whole.min} to {whole.max}, and only "
            "8-bit and 16-bit tensors with one scale can be clamped; use the whole range of the type"
        )
    bounds = {"MAXIMUM": storage.min, "MINIMUM": storage.max}
    return [
        (builtin, tfl.QConstOp.of(np.array(bound, storage.dtype), params))
        for builtin, bound in bounds.items()
        if whole.min < bound < whole.max
    ]


def _stays_in_range(op: Operation, params: QuantParams) -> bool:
    """Whether the op only hands on values that are in this range already, or rounds a constant that fits it."""
    if isinstance(op, tfl.ReadVariableOp):
        return True
    if isinstance(op, tfl.QuantizeOp) and is_float(op.input.type):
        values, unclamped = tfl.constant_value(op.input), params._replace(storage=stored_as(params.storage))
        return values is not None and np.array_equal(unclamped.quantize(values), params.quantize(values))
    given = [found.storage for type_ in op.operand_types if (found := params_of(type_))]
    return op.has_trait(SameScale) and all(storage == params.storage for storage in given)
