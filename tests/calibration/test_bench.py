"""Searches are given no more data than their time allows."""

import numpy as np
from graphs import function, model, weights

from qopt.calibration.choosing.bench import Pace
from qopt.calibration.options import Options
from qopt.calibration.running.runner import Protocol
from qopt.formats.flatbuffer import read_model


def pace(steps=100, rows=1, has_variables=False, **options):
    data = {"x": np.zeros((1, steps, rows, 256), np.float32)}
    module = read_model(model(function(lambda x: x.dense(weights(256, 256)), data)))
    return Pace.of(module, Protocol([], {}, has_variables=has_variables), [{"x": data["x"][0]}], Options(**options))


def test_slow_kernels_are_run_for_fewer_steps():
    narrow, wide = (pace(rows=64, activations=width, effort="high") for width in ("int8", "int16"))
    assert wide.judged_steps < narrow.judged_steps / 4
    assert wide.step == narrow.step


def test_short_sequences_pay_for_resetting_variables():
    assert pace(1, has_variables=True).step > pace(1).step
    assert pace(100, has_variables=True).step == pace(100).step
