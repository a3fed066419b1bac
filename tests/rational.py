"""Quantization in exact rational arithmetic, and inputs on which floating point tends to disagree with it."""

import json
import math
from fractions import Fraction

import numpy as np

STORAGE_TYPES = [np.uint8, np.int8, np.int16, np.int32]


def exact_round(x, rounding):
    below, above = math.floor(x), math.ceil(x)
    if rounding.startswith("nearest") and x - below != above - x:
        return below if x - below < above - x else above
    return {
        "even": below if below % 2 == 0 else above,
        "away": above if x > 0 else below,
        "toward_zero": below if x > 0 else above,
        "up": above,
        "down": below,
    }[rounding.removeprefix("nearest_")]


def exact_quantize(x, scale, zero_point, dtype, rounding):
    limits = np.iinfo(dtype)

    def one(x, scale, zero_point):
        if math.isinf(x):
            return limits.max if x > 0 else limits.min
        steps = 0 if math.isnan(x) else exact_round(Fraction(x) / Fraction(scale), rounding)
        return min(max(steps + zero_point, limits.min), limits.max)

    return np.frompyfunc(one, 3, 1)(x, scale, zero_point).astype(dtype)


def hard_values(rng, scale, zero_point, dtype, real):
    """Ties, whole steps and limits, the floats on either side of each, and the ends of the float type."""
    limits, info = np.iinfo(dtype), np.finfo(real)
    centres = [0, limits.min - zero_point, limits.max - zero_point, *rng.integers(-limits.max, limits.max, 5)]
    steps = np.add.outer(centres, np.arange(-1.5, 2, 0.5)).ravel()
    with np.errstate(over="ignore"):
        x = (steps * float(scale)).astype(real)
        x = np.concatenate([x, np.nextafter(x, real(np.inf)), np.nextafter(x, real(-np.inf))])
    ends = [info.max, info.min, info.tiny, -info.tiny, -0.0, np.inf, -np.inf, np.nan]
    return np.concatenate([x, np.array(ends, real)])


def conformance_vectors(shared):
    """nGraph's cases, as the arguments of `quantize` and the expected result."""
    for case in json.loads((shared / "conformance" / "affine.json").read_text()):
        real, dtype = case["input_dtype"], case["dtype"]
        x = np.array(case["x"], real).reshape(case["shape"])
        operands = x, np.array(case["scale"], real), np.array(case["zero_point"], dtype)
        options = {"axis": case["axis"], "rounding": case["rounding"]}
        yield operands, options, np.array(case["expected"], dtype).reshape(case["shape"])
