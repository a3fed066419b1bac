import numpy as np
import pytest

from qopt.numerics import ranges
from qopt.numerics.params import QuantParams, Storage

NARROW = Storage.of(8, narrow=True)


@pytest.mark.parametrize("bits", [8, 16])
def test_activations_cover_their_range_and_hold_zero_exactly(bits):
    random = np.random.default_rng(0)
    for ends in random.normal(size=(200, 2)) * 10.0 ** random.integers(-9, 6, (200, 1)):
        params = ranges.activation_params(ends.min(), ends.max(), bits)
        values = np.array([*ends, 0])
        errors = np.abs(params.dequantize(params.quantize(values)) - values)
        assert errors.max() <= params.scale * 0.51
        assert errors[-1] == 0
        assert bits == 8 or params.zero_point == 0


@pytest.mark.parametrize("shape", [(3, 4, 5), (3, 400, 100)])
@pytest.mark.parametrize("axis", [0, 2])
def test_each_channel_of_weights_fills_the_range(shape, axis):
    values = np.random.default_rng(1).normal(size=shape).astype(np.float32)
    stored = ranges.weight_params(values, NARROW, axis).quantize(values)
    assert (np.abs(np.moveaxis(stored, axis, 0)).max((1, 2)) == 127).all()


def test_zeros_get_a_scale_and_what_is_not_finite_gets_none():
    for find in (ranges.weight_params, ranges.constant_params):
        assert find(np.zeros(3), NARROW).scale > 0
        assert find(np.array([1, np.inf]), NARROW) is None
        assert find(np.array([1, np.nan]), NARROW) is None


def test_a_cell_scale_is_the_least_power_of_two():
    assert [ranges.cell_params(-1, high).scale for high in (8, 8.1)] == [2**-12, 2**-11]


def test_a_bias_that_would_overflow_coarsens_only_its_own_channel():
    inputs, weights = QuantParams(NARROW, (0.5,), (0,)), QuantParams(NARROW, (1e-3, 1e-3), (0, 0), 0)
    values = np.array([1, 1e9])
    bias, coarser = ranges.make_room_for_bias(values, ranges.bias_params([inputs, weights]), 0.5, weights)
    assert bias.quantize(values).tolist() == [2000, 2**30 - 1]
    assert bias.scales == tuple(0.5 * scale for scale in coarser.scales)
