"""GPTQ: rounding a layer's weights for the sake of its output, given the covariance of its input."""

import numpy as np

_BLOCK = 64
_DOUBT, _FLOOR = 0.05, 0.002
_COMMON_MEAN = 0.2


def covariance_of(samples: np.ndarray) -> np.ndarray:
    """The second moments of [count, columns] or [count, rows, columns], trusted less the fewer samples there are."""
    stacked = np.moveaxis(samples, 0, -1)
    return damped(stacked @ np.swapaxes(stacked, -1, -2), len(samples))


def damped(sums: np.ndarray, count: int) -> np.ndarray:
    """The same, from the sums of the products of `count` samples."""
    moments, columns = sums.astype(np.float64) / count, sums.shape[-1]
    diagonal = np.einsum("...ii->...i", moments)
    diagonal *= 1 + _DOUBT * columns / count
    diagonal += _FLOOR * diagonal.mean(-1, keepdims=True) + 1e-30
    return moments


def assumed_covariance(weights: np.ndarray) -> np.ndarray:
    """A guess without data: inputs lie as much along the rows that were trained on them as not, and share a mean."""
    rows = weights.astype(np.float64)
    rows /= np.linalg.norm(rows, axis=1, keepdims=True) + 1e-30
    along_rows = rows.T @ rows * (rows.shape[1] / len(rows))
    return np.eye(len(along_rows)) + along_rows + _COMMON_MEAN


def gptq(
    weights: np.ndarray, scales: np.ndarray, covariance: np.ndarray, limit: int, least: int | None = None
) -> np.ndarray:
    """Round `weights / scales`, of shape [rows, columns], offsetting each column's error in the columns to come.

    This is the GPTQ method of Frantar et al. (2022). There is a scale for each row, or for each of the
    equal runs that a row is cut into. `covariance` is positive definite: [columns, columns] if all rows see the same
    input, or else [rows, columns, columns]. Levels run from `least`, by default `-limit`, to `limit`.
    """
    columns, least = weights.shape[1], -limit if least is None else least
    covariance = covariance.reshape(-1, columns, columns)
    # Busy inputs go first, while there are still many columns left to absorb their errors.
    order = np.argsort(-np.einsum("rii->i", covariance), kind="stable")
    # With covariance = U U^T, U upper triangular, the output error is |error U|^2, whose column j
    # depends only on columns up to j: so each in turn is rounded to cancel those before it.
    backwards = order[::-1]
    upper = np.linalg.cholesky(covariance.take(backwards, 1).take(backwards, 2))[:, ::-1, ::-1]
    feedback = (upper / np.einsum("rii->ri", upper)[:, None, :]).transpose(2, 1, 0).astype(np.float32)

    # Each row is measured in its own greatest step.
    scales = scales.reshape(len(weights), -1)
    units = scales.max(1, keepdims=True)
    wanted = np.ascontiguousarray((weights / units)[:, order].T, np.float32)
    steps = np.ascontiguousarray((scales / units).T, np.float32)
    runs = order // (columns // len(steps))
    errors = np.zeros_like(wanted)
    stored = np.empty(wanted.shape, np.min_scalar_type(least))
    for start in range(0, columns, _BLOCK):
        block = slice(start, start + _BLOCK)
        targets = wanted[block] + _carried(feedback[block, :start], errors[:start])
        for column, target in enumerate(targets, start):
            target += _carried(feedback[column, start:column], errors[start:column])
            step = steps[runs[column]]
            stored[column] = np.minimum(np.maximum(np.rint(target / step), least), limit)
            errors[column] = wanted[column] - stored[column] * step
    return stored[np.argsort(order)].T


def _carried(feedback: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """Weigh earlier columns' errors, [earlier, rows], by `feedback`, [..., earlier, 1 or rows]."""
    return feedback[..., 0] @ errors if feedback.shape[-1] == 1 else (feedback * errors).sum(-2)
