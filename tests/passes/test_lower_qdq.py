import numpy as np
import pytest
from numpy.testing import assert_array_equal
from on_litert import constant, run_on_litert, type_of
from rational import STORAGE_TYPES, conformance_vectors, exact_quantize, hard_values

from qopt.api import parse, run_passes
from qopt.dialects.tfl import constant_value
from qopt.numerics import ROUNDINGS, dequantize, quantize

NAMES = "x", "scale", "zero"


def one_op(name, operands, expected, constants=(), axis=None, rounding=None, edit=str):
    """A model of one qdq op, whose operands are its arguments unless named in `constants`; and those arguments."""
    named = {name: np.asarray(value) for name, value in zip(NAMES, operands, strict=False)}
    arguments = {name: value for name, value in named.items() if name not in constants}
    attributes = [f"axis = {axis}"] * (axis is not None) + [f'rounding = "{rounding}"'] * bool(rounding)
    result = type_of(expected)
    text = f"""
    func.func @main({", ".join(f"%{name}: {type_of(value)}" for name, value in arguments.items())}) -> {result} {{
      {"".join(constant(name, value) for name, value in named.items() if name in constants)}
      %y = qdq.{name} {", ".join(f"%{name}" for name in named)} {{{", ".join(attributes)}}}
        : ({", ".join(map(type_of, named.values()))}) -> {result}
      return %y : {result}
    }}"""
    return parse(edit(text)), arguments.values()


def check_on_litert(name, operands, expected, passes="lower-qdq", **options):
    module, arguments = one_op(name, operands, expected, **options)
    for (actual,) in run_on_litert(run_passes(module, passes), *arguments):
        assert_array_equal(actual, expected, strict=True)
    return {op.name for op in module.walk()}


def test_conformance_vectors_fold(shared):
    for operands, options, expected in conformance_vectors(shared):
        module, _ = one_op("quantize", operands, expected, NAMES, **options)
        *_, end = run_passes(module, "canonicalize").walk()
        assert_array_equal(constant_value(end.operands[0]), expected, strict=True)


@pytest.mark.parametrize("constants", [(), NAMES[1:]], ids=["run_time", "constant"])
def test_conformance_vectors_on_litert(shared, constants):
    cases = [case for case in conformance_vectors(shared) if case[0][0].dtype != np.float64]
    assert len(cases) == 19
    for operands, options, expected in cases:
        check_on_litert("quantize", operands, expected, constants=constants, **options)


@pytest.mark.parametrize("constants", [(), NAMES[1:]], ids=["run_time", "constant"])
@pytest.mark.parametrize("dtype", STORAGE_TYPES)
@pytest.mark.parametrize("rounding", ROUNDINGS)
def test_quantize_agrees_with_rational_arithmetic(rounding, dtype, constants):
    rng = np.random.default_rng(0)
    limits = np.iinfo(dtype)
    scales = np.float32([2**-7, 0.1, 4, rng.uniform(1e-6, 1e-3), rng.uniform(1, 1e6), 1e-30, 1e27])
    zero_points = np.array([0, 0, limits.min, *rng.integers(limits.min, limits.max, 4)], dtype)
    x = np.stack([hard_values(rng, s, int(z), dtype, np.float32) for s, z in zip(scales, zero_points, strict=True)])
    x[np.abs(x) < np.finfo(np.float32).tiny] = 0  # LiteRT flushes subnormal numbers.
    expected = exact_quantize(x, scales[:, None], zero_points[:, None], dtype, rounding)

    options = {"constants": constants, "rounding": rounding}
    check_on_litert("quantize", (x, scales, zero_points), expected, axis=0, **options)
    for row in 0, 1, 3:
        names = check_on_litert("quantize", (x[row], scales[row], zero_points[row]), expected[row], **options)
        typed = bool(constants) and (limits.bits == 8 or (limits.bits == 16 and not zero_points[row]))
        assert ("tfl.quantize" in names) == typed


@pytest.mark.parametrize("constants", [(), NAMES[1:], NAMES, NAMES[:1], NAMES[1:2]], ids=",".join)
@pytest.mark.parametrize("dtype", STORAGE_TYPES)
@pytest.mark.parametrize("real", [np.float16, np.float32])
def test_dequantize_gives_the_same_bits(real, dtype, constants):
    rng = np.random.default_rng(1)
    limits = np.iinfo(dtype)
    q = rng.integers(limits.min, limits.max, (3, 500), dtype, endpoint=True)
    q[:, :2] = limits.min, limits.max
    scales, zero_points = real([1.3e-5, 0.1, 2**-20]), np.array([limits.max, 0, limits.min], dtype)
    for operands, axis in [
        ((q, scales, zero_points), -2),
        ((q, scales[0], zero_points[0]), None),
        ((q, scales[1]), None),
    ]:
        check_on_litert("dequantize", operands, dequantize(*operands, axis=axis), constants=constants, axis=axis)


def test_float16_values():
    x = hard_values(np.random.default_rng(2), np.float16(0.1), 5, np.int16, np.float16)
    operands = x, np.float16(0.1), np.int16(5)
    check_on_litert("quantize", operands, exact_quantize(*operands, np.int16, "up"), rounding="up")


@pytest.mark.parametrize("constants", [(), NAMES[1:]], ids=["run_time", "constant"])
@pytest.mark.parametrize("shape", [(3,), (2, 3), (3, 1, 2, 4), (2, 3, 2, 1, 2, 3)])
def test_every_axis_and_dynamic_shapes(shape, constants):
    rng = np.random.default_rng(3)
    x = rng.normal(0, 50, shape).astype(np.float32)
    for axis in range(-len(shape), len(shape)):
        operands = x, rng.uniform(0.5, 2, shape[axis]).astype(np.float32), rng.integers(-9, 9, shape[axis], np.int8)
        q = quantize(*operands, axis=axis)
        for edit in str, lambda text: text.replace("<3x", "<?x") if not constants else text:
            check_on_litert("quantize", operands, q, constants=constants, axis=axis, edit=edit)


def test_scalar_without_zero_point():
    check_on_litert("quantize", (np.float32(7), np.float32(2)), np.array(4, np.int8))


def test_bare_kernel_agrees_away_from_ties():
    x = np.arange(-200, 200, dtype=np.float32) / 10 + np.float32(0.02)
    operands = x, np.float32(0.1), np.int8(3)
    names = check_on_litert("quantize", operands, quantize(*operands), "lower-qdq{exact=false}", constants=NAMES[1:])
    assert {name for name in names if name.startswith("tfl.")} == {"tfl.quantize"}
