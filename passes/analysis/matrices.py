"""The weights of dense layers and embeddings, each once, however many ops and signatures share it."""

from dataclasses import dataclass, field

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from qopt.dialects.tensors import static_shape
from qopt.dialects.tfl import DequantizeOp, EmbeddingLookupOp, FullyConnectedOp, constant_value, interface
from qopt.dialects.traits import DynamicRange, trait
from qopt.passes.analysis.flow import entry_functions
from qopt.passes.analysis.layers import channels
from qopt.passes.analysis.partition import Partition
from qopt.passes.support import edit
from qopt.passes.support.constants import float_values

_LEAST_ELEMENTS = 1024


@dataclass(eq=False)
class Matrix:
    values: np.ndarray
    """As they are stored, in float32 or float16."""
    layers: list[Operation] = field(default_factory=list)
    """Those that multiply their input by it."""
    lookups: list[Operation] = field(default_factory=list)
    """Those that pick its rows. A matrix that has both is a tied embedding."""

    @property
    def ops(self) -> list[Operation]:
        return [*self.layers, *self.lookups]

    @property
    def name(self) -> str:
        return interface.tensor_name(self.ops[0].results[0]) or self.ops[0].name


def find_matrices(module: ModuleOp) -> list[Matrix]:
    """Those that signatures use outside of loops and branches, and that may be quantized, in order of first use."""
    found: list[Matrix] = []
    # Only the ends of the weights are read, unless two look alike: most of a mapped file stays on disk.
    alike: dict[tuple[object, ...], list[Matrix]] = {}
    for function in entry_functions(module):
        for op in function.body.block.ops:
            if (values := _matrix_of(op)) is None:
                continue
            candidates = alike.setdefault((values.shape, values[0].tobytes(), values[-1].tobytes()), [])
            matrix = next((known for known in candidates if _are_equal(known.values, values)), None)
            if matrix is None:
                candidates.append(matrix := Matrix(values))
                found.append(matrix)
            (matrix.layers if isinstance(op, FullyConnectedOp) else matrix.lookups).append(op)
    return found


def by_shared_input(matrices: list[Matrix]) -> list[list[Matrix]]:
    """Groups whose layers read the same tensors, as attention's three projections do."""
    joined = Partition[Matrix | SSAValue]()
    for matrix in matrices:
        joined.join(matrix, *(layer.operands[0] for layer in matrix.layers))
    return [[item for item in part if isinstance(item, Matrix)] for part in joined.parts()]


def inputs_of(group: list[Matrix]) -> list[SSAValue]:
    return list(dict.fromkeys(layer.operands[0] for matrix in group for layer in matrix.layers))


def stored_floats(value: SSAValue) -> np.ndarray | None:
    """Those of a float32 constant, or of a float16 one that is widened when the model runs."""
    op = edit.producer(value)
    if not isinstance(op, DequantizeOp):
        return float_values(value)
    halves = constant_value(op.input)
    return halves if halves is not None and halves.dtype == np.float16 else None


def _matrix_of(op: Operation) -> np.ndarray | None:
    if not isinstance(op, FullyConnectedOp | EmbeddingLookupOp) or not trait(op, DynamicRange):
        return None
    values = stored_floats(op.operands[1])
    if values is None or values.ndim != 2 or values.size < _LEAST_ELEMENTS or len(op.results) != 1:
        return None
    rows = op.operands[0] if isinstance(op, FullyConnectedOp) else op.results[0]
    is_plain = channels(rows) == values.shape[1] and static_shape(rows.type) and float_values(rows) is None
    return values if is_plain and edit.users(op.results[0]) else None


def _are_equal(one: np.ndarray, other: np.ndarray) -> bool:
    return one.__array_interface__ == other.__array_interface__ or np.array_equal(one, other)
