"""Fused recurrent ops, spelled out in ordinary ones."""

from collections.abc import Callable
from typing import NamedTuple, cast

import numpy as np

from qopt.dialects.errors import op_error
from qopt.dialects.tensors import is_absent, static_shape
from qopt.dialects.tfl import TflOp
from qopt.dialects.traits import StateOperands, trait
from qopt.passes.analysis.layers import ACTIVATION
from qopt.passes.support.builder import Trace, Traced
from qopt.passes.support.constants import float_values

MOST_STEPS = 2000
_LAYER_NORM_EPSILON = 1e-8
# Peepholes (9-11), the projection (16, 17) and layer norms (20-23).
_LSTM_EXTRAS = (9, 10, 11, 16, 17, 20, 21, 22, 23)

_States = list[Traced]
_Constants = dict[int, np.ndarray]
"""An op's weights and biases, by operand. The catalogue's row for the op says which is which."""
_Step = Callable[[TflOp, _Constants, Traced, _States], tuple[Traced, _States]]


class Unrolled(NamedTuple):
    result: Traced
    states: list[_States]
    """The op's state operands after each time step."""


def can_unroll(op: TflOp) -> bool:
    """Whether `op` is a fused recurrent op with constant weights, static shapes and a bearable number of steps."""
    if op.name not in CELLS or not (shape := static_shape(op.operands[0].type)):
        return False
    return has_constant_weights(op) and max(shape[:-1], default=0) <= MOST_STEPS


def has_constant_weights(op: TflOp) -> bool:
    return all(is_absent(value) or float_values(value) is not None for value in op.operands[1:])


def is_plain_lstm(op: TflOp) -> bool:
    """Whether `op` has all four gates and nothing else: the only form that TFLite Micro runs."""
    constants = _constants(op)
    return 1 in constants and constants.keys().isdisjoint(_LSTM_EXTRAS) and op.option(ACTIVATION) == "TANH"


def state_indices(op: TflOp) -> tuple[int, ...]:
    return cast(StateOperands, trait(op, StateOperands)).operands


def unroll(trace: Trace, op: TflOp, states: _States) -> Unrolled:
    """Compute what `op` does from these values of its state operands."""
    step, constants, x = CELLS[op.name], _constants(op), trace(op.operands[0])
    _check_shapes(op, constants, x, states)
    time_axis = 0 if op.option("time_major") else 1
    is_sequence = len(x.dims) == 3
    frames = x.unpack(time_axis) if is_sequence else [x]
    outputs, history = [], []
    for frame in frames:
        output, states = step(op, constants, frame, states)
        outputs.append(output)
        history.append(states)
    return Unrolled(trace.pack(outputs, time_axis) if is_sequence else outputs[0], history)


def _check_shapes(op: TflOp, constants: _Constants, x: Traced, states: _States) -> None:
    """LiteRT's verifier lets these faults through, and its own test files have them, so qopt's must too."""
    matrices, needed = _MATRICES[CELLS[op.name]]
    if len(x.dims) not in (2, 3) or 0 in x.dims or any(len(state.dims) != 2 for state in states):
        raise op_error(op, "needs an input of rank 2 or 3 that is not empty, and state of rank 2; correct the types")
    for index, name in enumerate(op.spec.operands):
        values = constants.get(index)
        if values is None and index in needed:
            raise op_error(op, f"needs a constant for its operand '{name.rstrip('?')}'")
        if values is not None and (not values.size or (index in matrices and values.ndim != 2)):
            raise op_error(op, f"cannot take the shape {list(values.shape)} for its operand '{name.rstrip('?')}'")
    if op.name == "tfl.svdf" and ((rank := op.option("rank")) < 1 or len(constants[2]) % rank):
        raise op_error(op, f"needs a 'rank' that divides its {len(constants[2])} filters, not {rank}")


def _constants(op: TflOp) -> _Constants:
    return {index: values for index, value in enumerate(op.operands) if (values := float_values(value)) is not None}


def _clipped(x: Traced, limit: float) -> Traced:
    return x.clip(-limit, limit) if limit else x


def _lstm(op: TflOp, w: _Constants, x: Traced, states: _States) -> tuple[Traced, _States]:
    hidden, cell = states

    def gate(number: int, peephole: int | None, peeked: Traced) -> Traced:
        norm = w.get(20 + number)
        total = x.dense(w[1 + number], w[12 + number] if norm is None else None) + hidden.dense(w[5 + number])
        if peephole is not None and peephole in w:
            total = total + peeked * w[peephole]
        if norm is None:
            return total
        centred = total - total.reduce("mean", 1)
        variance = (centred * centred).reduce("mean", 1) + _LAYER_NORM_EPSILON
        return centred * variance.apply("rsqrt") * norm + w[12 + number]

    forget = gate(1, 10, cell).apply("logistic")
    admit = gate(0, 9, cell).apply("logistic") if 1 in w else 1 - forget
    candidate = gate(2, None, cell).activated(op.option(ACTIVATION))
    cell = _clipped(forget * cell + admit * candidate, op.option("cell_clip"))
    output = gate(3, 11, cell).apply("logistic") * cell.activated(op.option(ACTIVATION))
    if 16 in w:
        output = _clipped(output.dense(w[16], w.get(17)), op.option("proj_clip"))
    return output, [output, cell]


def _rnn(op: TflOp, w: _Constants, x: Traced, states: _States) -> tuple[Traced, _States]:
    output = (x.dense(w[1], w[3]) + states[0].dense(w[2])).activated(op.option(ACTIVATION))
    return output, [output]


def _svdf(op: TflOp, w: _Constants, x: Traced, states: _States) -> tuple[Traced, _States]:
    """The state holds the last values of each filter. Here time is the outer axis, as a convolution wants it."""
    (filters, memory), rank, batch = w[2].shape, op.option("rank"), x.dims[0]
    window = x.dense(w[1]).reshape([batch, 1, 1, filters])
    if memory > 1:
        window = x.trace.concatenate([states[0].reshape([batch, memory, 1, filters]).part(1, 1, memory), window], 1)
    operands = [window, x.trace.constant(w[2].T[None, :, None]), x.trace.constant(np.zeros(filters, np.float32))]
    ones = dict.fromkeys(("stride_h", "stride_w", "depth_multiplier"), 1)
    output = x.trace.op("depthwise_conv_2d", operands, [batch, 1, 1, filters], x.element, padding="VALID", **ones)
    output = output.reshape([batch, filters // rank, rank]).reduce("sum", 2) if rank > 1 else output
    output = output.reshape([batch, filters // rank])
    output = (output + w[3] if 3 in w else output).activated(op.option(ACTIVATION))
    return output, [window.reshape([batch, filters * memory])]


_MATRICES: dict[_Step, tuple[tuple[int, ...], tuple[int, ...]]] = {
    _lstm: ((*range(1, 9), 16), (2, 3, 4, 6, 7, 8, 13, 14, 15)),
    _rnn: ((1, 2), (1, 2, 3)),
    _svdf: ((1, 2), (1, 2)),
}
"""For each cell, the operands that are matrices, and those that it cannot do without."""

CELLS: dict[str, _Step] = {
    "tfl.lstm": _lstm,
    "tfl.unidirectional_sequence_lstm": _lstm,
    "tfl.rnn": _rnn,
    "tfl.unidirectional_sequence_rnn": _rnn,
    "tfl.svdf": _svdf,
}
