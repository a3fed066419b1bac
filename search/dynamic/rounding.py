"""Rounds a model's matrices for the inputs that they were seen to get, a few at a time in the workers."""

from collections import deque
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
from xdsl.ir import Operation

from qopt.dialects.errors import QoptError
from qopt.dialects.tfl import QConstOp
from qopt.formats import files
from qopt.numerics.basis import Basis
from qopt.numerics.gptq import damped
from qopt.numerics.moments import Moments, SavedMoments
from qopt.numerics.params import QuantParams
from qopt.numerics.weights import quantize_weights
from qopt.passes.analysis.matrices import Matrix
from qopt.runtime.progress import Progress
from qopt.runtime.workers import Pending, Workers, wait_all
from qopt.search.config import SearchConfig
from qopt.search.dynamic.encodings import Encoding

_Rounded = tuple[np.ndarray, QuantParams]

_WEIGHTS_AT_ONCE = 1 << 21
_SAMPLED_ROWS = 32


class Group(NamedTuple):
    """Matrices that share their input, and so a basis."""

    matrices: list[Matrix]
    moments: SavedMoments | None
    """None if there is no input, as for a plain embedding, or if the data never reached it."""
    basis: Basis | None

    @staticmethod
    def of(matrices: list[Matrix], moments: SavedMoments | None, config: SearchConfig) -> "Group":
        energies = sum(np.einsum("ij,ij->j", matrix.values, matrix.values, dtype=np.float32) for matrix in matrices)
        files.release(matrices[0].values)
        if not np.isfinite(energies).all():
            raise QoptError(f"the weights of '{matrices[0].name}' hold NaN or infinity; leave them to --keep-float")
        if moments is None or not config.uses("equalize"):
            return Group(matrices, moments, None)
        inputs = _moments(moments, _is_tied(matrices)).sums.diagonal()
        return Group(matrices, moments, Basis.balancing(inputs, np.asarray(energies)))

    def relative_errors(self, matrix: Matrix, encodings: list[Encoding]) -> list[float]:
        """The energy of the error under each encoding, as a multiple of that under the first."""
        rows = matrix.values[:: max(len(matrix.values) // _SAMPLED_ROWS, 1)].astype(np.float32)
        rows = self.basis.of_weights(rows) if self.basis else rows
        rounded = (_quantized(rows, encoding, None) for encoding in encodings)
        errors = [float(np.square(params.dequantize(stored) - rows).sum()) for stored, params in rounded]
        files.release(matrix.values)
        return [error / (errors[0] or 1) for error in errors]


def round_matrices(
    groups: list[Group],
    encodings: Mapping[Matrix, Encoding],
    config: SearchConfig,
    workers: Workers,
    progress: Progress,
) -> dict[Matrix, Operation]:
    """A quantized constant for each matrix that has an encoding. It is in its group's basis."""
    progress.start("rounding", sum(matrix.values.size for matrix in encodings))
    constants, waiting = {}, deque[tuple[list[Matrix], list[Pending[_Rounded]]]]()

    def collect() -> None:
        matrices, pending = waiting.popleft()
        constants.update(_constants(matrices, wait_all(pending)))
        progress.advance(sum(matrix.values.size for matrix in matrices))

    for group in groups:
        moments = group.moments if config.uses("rounding") else None
        for encoding in dict.fromkeys(encodings[matrix] for matrix in group.matrices if matrix in encodings):
            matrices = [matrix for matrix in group.matrices if encodings.get(matrix) == encoding]
            pending = []
            for rows in _batches(matrices):
                pending.append(workers.start(_round, rows, encoding, group.basis, moments, _is_tied(group.matrices)))
                files.release(rows[0])
            waiting.append((matrices, pending))
            if len(waiting) > 2 * workers.count:  # A job that waits holds a copy of its weights.
                collect()
    while waiting:
        collect()
    return constants


def _constants(matrices: list[Matrix], parts: list[_Rounded]) -> Iterator[tuple[Matrix, Operation]]:
    ends = np.cumsum([len(matrix.values) for matrix in matrices])[:-1]
    stored = np.split(np.concatenate([stored for stored, _ in parts]), ends)
    scales = np.split(np.concatenate([params.scale_array for _, params in parts]), ends)
    for matrix, levels, own in zip(matrices, stored, scales, strict=True):
        yield matrix, QConstOp.of(levels, parts[0][1]._replace(scales=own, zero_points=np.zeros(own.shape, int)))


def _batches(matrices: list[Matrix]) -> list[list[np.ndarray]]:
    """Rows are rounded apart from each other, so small matrices go together and large ones in parts."""
    if sum(matrix.values.size for matrix in matrices) <= _WEIGHTS_AT_ONCE:
        return [[matrix.values for matrix in matrices]]
    columns = matrices[0].values.shape[1]
    rows = max(_WEIGHTS_AT_ONCE // columns, columns)  # Each batch has to factorize the moments again.
    return [[matrix.values[at : at + rows]] for matrix in matrices for at in range(0, len(matrix.values), rows)]


def _is_tied(matrices: list[Matrix]) -> bool:
    return any(matrix.lookups for matrix in matrices)


def _moments(saved: SavedMoments, is_tied: bool) -> Moments:
    """Rows that are also looked up matter in every direction, and not only in those that the layer's input takes."""
    moments = saved.load()
    if is_tied:
        np.einsum("ii->i", moments.sums)[:] += moments.sums.diagonal().mean()
    return moments


def _round(
    parts: list[np.ndarray], encoding: Encoding, basis: Basis | None, saved: SavedMoments | None, is_tied: bool
) -> _Rounded:
    rows, covariance = np.concatenate(parts, dtype=np.float32), None
    if saved:
        sums, count = _moments(saved, is_tied)
        covariance = damped(basis.of_moments(sums) if basis else sums, count)
    return _quantized(basis.of_weights(rows) if basis else rows, encoding, covariance)


def _quantized(rows: np.ndarray, encoding: Encoding, covariance: np.ndarray | None) -> _Rounded:
    options = {"block": encoding.block, "covariance": covariance, "fit_scales": encoding.bits < 8}
    try:
        return quantize_weights(rows, encoding.storage, 0, **options)
    except ValueError as error:
        raise QoptError(f"{error}; use --weights int8") from None
