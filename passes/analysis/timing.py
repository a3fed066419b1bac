"""How long running a model takes here, estimated from its graph so that no choice depends on a clock."""

from collections import Counter

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from qopt.dialects.tensors import shape_of
from qopt.dialects.tfl import WhileOp, constant_value
from qopt.passes.analysis.reach import reachable_ops
from qopt.passes.support import edit
from qopt.targets.cost import arithmetic, elements

# Microseconds on one core of a desktop machine.
_PER_STEP, _PER_OP, _PER_WEIGHT = 3.0, 0.08, 4e-5
# For each product and each result. XNNPACK takes float and int8 ops, but int16 ones run on far slower kernels.
_FAST, _SLOW = (1e-5, 2e-4), (4e-4, 4e-3)
_LOAD_PER_OP, _LOAD_PER_WEIGHT = 20.0, 2e-3


def _holds_constant(op: Operation) -> bool:
    return len(op.results) == 1 and constant_value(op.results[0]) is not None


def load_seconds(module: ModuleOp) -> float:
    """For writing the model and loading it into a runtime."""
    ops = edit.ops_in(module)
    weights = sum(elements(op.results[0]) for op in ops if _holds_constant(op))
    return (_LOAD_PER_OP * len(ops) + _LOAD_PER_WEIGHT * weights) / 1e6


def step_seconds(module: ModuleOp, *, int16: bool = False) -> float:
    ops, (per_product, per_result) = edit.ops_in(module), _SLOW if int16 else _FAST
    repeats = Counter[Operation]()
    for loop in (op for op in ops if type(op) is WhileOp):
        # A loop most likely walks along the longest leading axis of what it carries.
        trips = max((size for value in loop.operands for size in (shape_of(value.type) or ())[:-1]), default=1)
        repeats.update(dict.fromkeys(reachable_ops(module, [loop]), 2 * trips))
    micros = _PER_STEP
    for op in ops:
        if _holds_constant(op):
            work = _PER_WEIGHT * elements(op.results[0])
        else:
            work = _PER_OP + per_product * arithmetic(op) + per_result * sum(map(elements, op.results))
        micros += work * (repeats[op] or 1)
    return micros / 1e6
