import re
import tracemalloc
from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from rational import STORAGE_TYPES, conformance_vectors, exact_quantize, exact_round, hard_values

from qopt.numerics import ROUNDINGS, dequantize, quantize

pytestmark = pytest.mark.filterwarnings("error")


def test_conformance_vectors(shared):
    cases = list(conformance_vectors(shared))
    assert len(cases) == 20
    for operands, options, expected in cases:
        assert_array_equal(quantize(*operands, dtype=expected.dtype, **options), expected, strict=True)


@pytest.mark.parametrize("rounding", ROUNDINGS)
@pytest.mark.parametrize("real", [np.float16, np.float32, np.float64])
def test_agrees_with_rational_arithmetic(rounding, real):
    rng = np.random.default_rng(0)
    for dtype in STORAGE_TYPES:
        # A float64 quotient is only exact if the scale is a power of two.
        for scale in real([2**-40, 2**-10, 1] if real is np.float64 else [2**-10, 3, 0.1, rng.uniform(1e-4, 10)]):
            zero_point = int(rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max))
            x = hard_values(rng, scale, zero_point, dtype, real)
            actual = quantize(x, scale, zero_point, dtype=dtype, rounding=rounding)
            assert_array_equal(actual, exact_quantize(x, scale, zero_point, dtype, rounding), strict=True)


def test_float32_quotient_is_exact_where_float64_would_round_it():
    scale = 2**24 - 3
    x = np.float32(pow(2**31, -1, scale) * 2.0**31)  # One more than a multiple of the scale.
    steps = Fraction(float(x)) / scale
    assert (float(x) / scale).is_integer() and steps.denominator == scale
    assert quantize(x, np.float32(scale), dtype=np.int32, rounding="up") == exact_round(steps, "up")


@pytest.mark.parametrize("rounding", ROUNDINGS)
@pytest.mark.parametrize("dtype", [np.int16, np.int32, np.int64])
def test_float64_scale_rounds_the_float64_quotient(rounding, dtype):
    x = hard_values(np.random.default_rng(1), 0.1, 0, dtype, np.float32)
    expected = exact_quantize(x.astype(np.float64) / 0.1, 1, 0, dtype, rounding)
    assert_array_equal(quantize(x, 0.1, dtype=dtype, rounding=rounding), expected, strict=True)


def test_zero_point_first_changes_the_direction_of_ties():
    assert quantize([0.5, 200.5], 1, -128, rounding="nearest_away").tolist() == [-127, 73]
    assert quantize([0.5, 200.5], 1, -128, rounding="nearest_away", zero_point_first=True).tolist() == [-128, 73]


@pytest.mark.parametrize("zero_point", [-1000, 0, 1000])
def test_int64_saturates_exactly(zero_point):
    assert quantize([-np.inf, 1e30], 1, zero_point, dtype=np.int64).tolist() == [-(2**63), 2**63 - 1]


def test_limits_narrow_the_range():
    assert quantize([-9.0, np.nan, 9.0], 1, 2, limits=(-7, 7)).tolist() == [-7, 2, 7]


@pytest.mark.parametrize("shape", [(70_001,), (3, 40_000), (40_000, 3), (2, 3, 9, 2_000), (0, 3), (2, 1)])
def test_every_axis_of_arrays_larger_than_a_block(shape):
    rng = np.random.default_rng(2)
    x = rng.normal(0, 30, shape[::-1]).astype(np.float32).T
    for axis in range(-len(shape), len(shape)):
        scale, zero_point = rng.uniform(0.1, 2, shape[axis]), rng.integers(-20, 20, shape[axis])
        q = quantize(x, scale, zero_point, axis=axis)
        expected = np.clip(np.rint(np.moveaxis(x, axis, -1) / scale) + zero_point, -128, 127)
        assert_array_equal(np.moveaxis(q, axis, -1), expected)
        real = dequantize(q, scale, zero_point, axis=axis)
        assert_array_equal(np.moveaxis(real, axis, -1), scale * (expected - zero_point))


def test_scalars_stay_scalars():
    assert_array_equal(quantize(1e30, 1, dtype=np.int64), np.array(2**63 - 1), strict=True)
    assert_array_equal(dequantize(np.int8(3), np.float32(2), 1), np.array(4, np.float32), strict=True)


def test_makes_no_full_size_temporary():
    x = np.ones((1000, 2000), np.float32)
    tracemalloc.start()
    q = quantize(x, np.ones(1000), axis=0, rounding="nearest_away")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 1.5 * q.nbytes


@pytest.mark.parametrize("real", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("dtype", STORAGE_TYPES)
def test_dequantize_is_in_the_scales_type_and_never_wraps(real, dtype):
    limits, scale = np.iinfo(dtype), real(1.3e-5)
    q = np.array([limits.min, limits.max, *np.random.default_rng(3).integers(limits.min, limits.max, 50)], dtype)
    for zero_point in limits.min, 0, limits.max:
        with np.errstate(over="ignore"):
            expected = real([float(Fraction(float(scale)) * (int(stored) - zero_point)) for stored in q])
        assert_array_equal(dequantize(q, scale, dtype(zero_point)), expected, strict=True)


def test_dequantize_to_another_type():
    assert_array_equal(dequantize([3], 0.1, dtype=np.float32), np.float32([3 * 0.1]), strict=True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"x": ["a"]}, "x must hold real numbers"),
        ({"rounding": "half"}, "rounding is 'half'; use one of nearest_even, "),
        ({"dtype": np.float32}, "dtype is float32; use an integer type"),
        ({"limits": (0, 255)}, "must be in order and within (-128, 127)"),
        ({"scale": 0}, "scale must be positive and finite, not 0"),
        ({"scale": np.nan}, "scale must be positive and finite, not nan"),
        ({"scale": [1, np.inf], "axis": 0}, "scale must be positive and finite, not inf"),
        ({"scale": [[1, 2]]}, "it must be a scalar or a vector"),
        ({"scale": [1, 2]}, "scale has 2 values; give the axis"),
        ({"scale": [1, 2], "axis": 1}, "scale has 2 values, but axis 1 has length 3"),
        ({"axis": 2}, "axis is 2; for rank 2 it must be in [-2, 2)"),
        ({"zero_point": 0.5}, "zero_point must be a whole number, not 0.5"),
        ({"zero_point": [0, 128], "axis": 0}, "zero_point must fit the storage type, not 128"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        quantize(**{"x": np.zeros((2, 3)), "scale": 1} | arguments)


def test_bad_arguments_to_dequantize():
    with pytest.raises(ValueError, match="q must hold integers, not float64"):
        dequantize([1.5], 1)
    with pytest.raises(ValueError, match="dtype is int8; use float16"):
        dequantize([1], 1, dtype=np.int8)
