import numpy as np
import pytest

from qopt.numerics.weight_rounding import covariance_of, round_with_feedback


def problem(seed, rows, columns):
    random = np.random.default_rng(seed)
    weights = random.normal(size=(rows, columns))
    return weights, abs(weights).max(1) / 127, random.normal(size=(2000, rows, columns)).cumsum(-1)


@pytest.mark.parametrize("columns", [9, 64, 150])
@pytest.mark.parametrize("shared_input", [True, False])
def test_output_error_is_less_than_with_nearest(columns, shared_input):
    weights, scales, inputs = problem(columns, 12, columns)
    inputs = inputs[:, :1] if shared_input else inputs
    stored = round_with_feedback(weights, scales, covariance_of(inputs[:, 0] if shared_input else inputs), 127)
    careful, nearest = (
        np.square((inputs * (weights - integers * scales[:, None])).sum(-1)).sum()
        for integers in (stored, np.rint(weights / scales[:, None]))
    )
    assert abs(stored.astype(int)).max() <= 127
    assert careful < nearest / 2


def test_weights_on_the_grid_stay_there():
    weights, scales, inputs = problem(0, 5, 70)
    exact = np.rint(weights / scales[:, None])
    assert (round_with_feedback(exact * scales[:, None], scales, covariance_of(inputs[:, 0]), 127) == exact).all()


def test_inputs_that_are_always_zero_give_nearest():
    weights, scales, _ = problem(1, 5, 20)
    stored = round_with_feedback(weights, scales, covariance_of(np.zeros((3, 20))), 127)
    assert (stored == np.rint(weights / scales[:, None])).all()
