"""The parameters that a model came with, from training or from another tool."""

import numpy as np
from xdsl.ir import SSAValue

from qopt.dialects.tfl import FakeQuantOp
from qopt.dialects.traits import Weighted, trait
from qopt.numerics.params import QuantParams, Storage
from qopt.numerics.ranges import range_params
from qopt.passes.support import edit

WEIGHTS = Storage.of(8, narrow=True)


def trained_params(op: FakeQuantOp) -> QuantParams:
    """The signed levels that `op` rounds to."""
    storage = Storage.of(op.option("num_bits"), narrow=bool(op.option("narrow_range")))
    return range_params(op.option("min"), op.option("max"), storage)


def int8_range(op: FakeQuantOp) -> tuple[float, float]:
    """The range under which int8 has the levels of `op`, and perhaps more beyond them."""
    return trained_params(op)._replace(storage=Storage.of(8)).bounds


def exact_weights(value: SSAValue, stored: np.ndarray, params: QuantParams) -> tuple[np.ndarray, QuantParams] | None:
    """A quantized constant as int8, if `value` stands for it only as the weights of layers that can take it so."""
    for use in edit.uses(value):
        roles = trait(use.operation, Weighted)
        if not roles or use.index != roles.weights or roles.channel_axis is None:
            return None
        if params.blocks or params.axis not in (None, roles.channel_axis):
            return None
    levels = stored.astype(np.int32) - params.broadcast(stored.shape)[1].astype(np.int32)
    if not levels.size or abs(levels).max() > WEIGHTS.max:
        return None
    return levels.astype(np.int8), params._replace(storage=WEIGHTS, zero_points=(0,) * len(params.scales))
