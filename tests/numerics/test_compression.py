import numpy as np
import pytest
from numpy.testing import assert_array_equal

from qopt.numerics.grid import fit_grid
from qopt.numerics.kmeans import fit_table
from qopt.numerics.packing import pack, unpack

pytestmark = pytest.mark.filterwarnings("error")
NORMAL = np.random.default_rng(0).standard_normal((4, 25_000), np.float32)


def decibels(squared_error):
    return -10 * np.log10(squared_error / NORMAL.size)


@pytest.mark.parametrize("bits", range(1, 9))
@pytest.mark.parametrize("size", [1, 8, 1001])
def test_packing_wastes_no_bits(bits, size):
    values = np.random.default_rng(size).integers(0, 1 << bits, size, np.uint8)
    packed = pack(values, bits)
    assert packed.nbytes == bits * -(-size // 8)
    assert_array_equal(unpack(packed, bits, size), values)


@pytest.mark.parametrize("symmetric", [False, True])
@pytest.mark.parametrize("bits", range(5, 9))
def test_wide_grids_move_no_value_by_over_half_a_step(bits, symmetric):
    rows = NORMAL * np.float32([[1], [1e-6], [0], [1e6]])
    grid, codes, error = fit_grid(rows, bits, symmetric)
    errors = ((codes - grid.zero_points) * grid.scales + grid.offsets).astype(np.float64) - rows
    assert (np.abs(errors) <= grid.scales * 0.5001).all()
    assert error == pytest.approx(np.square(errors).sum())
    assert not (symmetric and grid.zero_points.any())


@pytest.mark.parametrize(("bits", "least"), [(1, 4.3), (2, 7.0), (3, 13.0), (4, 18.5)])
def test_narrow_grids_clip(bits, least):
    assert decibels(fit_grid(NORMAL, bits, False)[2]) > least
    assert decibels(fit_grid(NORMAL, bits, True)[2]) > least


def test_a_range_far_from_zero_keeps_its_resolution():
    assert decibels(fit_grid(NORMAL + 1000, 8, False)[2]) > 40


def test_one_bit_holds_two_values_exactly():
    assert fit_grid(np.where(NORMAL > 1, np.float32(3), np.float32(-1)), 1, False)[2] == 0


@pytest.mark.parametrize(("bits", "optimum"), [(1, 4.40), (2, 9.30), (3, 14.62), (4, 20.22), (5, 26.01)])
def test_table_nears_the_lloyd_max_optimum(bits, optimum):
    table, indices, error = fit_table(NORMAL, 1 << bits)
    assert decibels(error) > optimum - 0.2
    assert error == pytest.approx(np.square(table[indices] - NORMAL, dtype=np.float64).sum())
    assert_array_equal(np.abs(table[indices] - NORMAL), np.abs(NORMAL[..., None] - table).min(-1))


def test_table_holds_few_values_exactly():
    one, top = np.float32(1), np.finfo(np.float32).max
    after = np.nextafter(one, top)
    choices = np.float32([-np.inf, -top, 0, one, after, np.nextafter(after, top), np.inf, np.nan])
    values = np.random.default_rng(1).choice(choices, 1000)
    table, indices, error = fit_table(values, 8)
    assert_array_equal(table[indices], values)
    assert error == 0


def test_table_spends_one_entry_on_an_outlier():
    values = NORMAL.copy()
    values[0, 0] = -1e30
    assert decibels(fit_table(values, 17)[2]) > 20


def test_table_needs_room_for_finite_values():
    assert fit_table(np.float32([np.inf, -np.inf, 0]), 2) is None
    assert fit_table(np.float32([np.inf, -np.inf]), 2)[0].tolist() == [-np.inf, np.inf]
