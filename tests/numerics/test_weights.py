import numpy as np
import pytest

from qopt.numerics.gptq import covariance_of, gptq
from qopt.numerics.params import QuantParams, Storage
from qopt.numerics.weights import quantize_weights, round_weights

INT4, INT8 = Storage.of(4, narrow=True), Storage.of(8, narrow=True)


def problem(seed, rows, columns):
    random = np.random.default_rng(seed)
    weights = random.normal(size=(rows, columns))
    return weights, abs(weights).max(1) / 127, random.normal(size=(2000, rows, columns)).cumsum(-1)


@pytest.mark.parametrize("columns", [9, 64, 150])
@pytest.mark.parametrize("shared_input", [True, False])
def test_output_error_is_less_than_with_nearest(columns, shared_input):
    weights, scales, inputs = problem(columns, 12, columns)
    inputs = inputs[:, :1] if shared_input else inputs
    stored = gptq(weights, scales, covariance_of(inputs[:, 0] if shared_input else inputs), 127)
    careful, nearest = (
        np.square((inputs * (weights - integers * scales[:, None])).sum(-1)).sum()
        for integers in (stored, np.rint(weights / scales[:, None]))
    )
    assert abs(stored.astype(int)).max() <= 127
    assert careful < nearest / 2


def test_weights_on_the_grid_stay_there():
    weights, scales, inputs = problem(0, 5, 70)
    exact = np.rint(weights / scales[:, None])
    assert (gptq(exact * scales[:, None], scales, covariance_of(inputs[:, 0]), 127) == exact).all()


def test_inputs_that_are_always_zero_give_nearest():
    weights, scales, _ = problem(1, 5, 20)
    stored = gptq(weights, scales, covariance_of(np.zeros((3, 20))), 127)
    assert (stored == np.rint(weights / scales[:, None])).all()


@pytest.mark.parametrize("options", [{}, {"axis": 0}, {"axis": 2}, {"block": 16}])
@pytest.mark.parametrize("bits", [2, 4, 8, 16])
def test_no_weight_moves_by_over_half_a_step(bits, options):
    values = np.random.default_rng(bits).standard_t(3, (5, 3, 32)).astype(np.float32)
    stored, params = quantize_weights(values, Storage.of(bits, narrow=True), **options)
    scales, _ = params.broadcast(values.shape)
    assert params.fits(values.shape)
    assert (abs(params.dequantize(stored) - values) <= scales * 0.505).all()
    np.testing.assert_allclose(params.dequantize(stored), stored * scales, rtol=1e-6)


@pytest.mark.parametrize("options", [{"axis": 0}, {"block": 32}])
def test_fitted_scales_and_then_gptq_lower_the_error(options):
    weights, _, inputs = problem(2, 12, 128)
    inputs, errors = inputs[:, 0], []
    for more in {}, {"fit_scales": True}, {"fit_scales": True, "covariance": covariance_of(inputs)}:
        stored, params = quantize_weights(weights, INT4, **options, **more)
        error = params.dequantize(stored) - weights
        errors.append((np.square(error).sum(), np.square(inputs @ error.T).sum()))
    assert errors[1][0] < errors[0][0]
    assert errors[2][1] < errors[1][1] / 4


def test_least_scales():
    _, params = quantize_weights(np.float32([[127, 1], [127, 1]]), INT8, 0, least_scales=[0.5, 4])
    assert params == QuantParams(INT8, (1.0, 4.0), (0, 0), 0)


@pytest.mark.parametrize(("value", "block"), [(np.nan, None), (np.inf, 2), (1, 3), (1e9, 2)])
def test_weights_that_cannot_be_quantized(value, block):
    with pytest.raises(ValueError, match=r"weights|blocks"):
        quantize_weights(np.full((2, 4), value, np.float32), INT4, block=block)


def test_blocks_along_any_axes():
    scales = np.arange(1.0, 7).reshape(3, 1, 2)
    params = QuantParams(INT8, scales, np.arange(6), blocks=((2, 2), (0, 4)))
    stored = np.random.default_rng(0).integers(-100, 100, (12, 5, 4), np.int8)
    real = params.dequantize(stored)
    assert real[9, 3, 1] == 5 * (stored[9, 3, 1] - 4)
    assert (params.quantize(real) == stored).all()
    assert not params.fits((12, 5, 6)) and not params.fits((8, 5, 6))
    assert {params} == {params._replace(scales=scales.copy())} != {params._replace(blocks=((2, 4), (0, 4)))}


@pytest.mark.parametrize("storage", [INT4, INT8, Storage.of(4)])
def test_large_weights_round_exactly_as_small_ones(storage):
    random = np.random.default_rng(0)
    scales = np.geomspace(1e-42, 1e34, 96)
    values = (random.integers(-300, 300, (96, 1024)) / 2 * scales[:, None]).astype(np.float32)
    values[:, ::3] = np.nextafter(values[:, ::3], np.float32(0))
    values[:, 1::5] *= np.float32(0.77)
    values[50, :3] = np.nan, np.inf, -np.inf
    params = QuantParams(storage, scales, np.zeros(96, int), 0)
    assert (round_weights(values, params) == params.quantize(values, zero_point_first=storage.bits == 8)).all()
