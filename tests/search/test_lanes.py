"""A model in lanes gives in each lane what it gives alone."""

import numpy as np
import pytest
from graphs import Variable, function, model, normal, weights
from op_cases import CASES

from qopt.formats.flatbuffer import read_model
from qopt.numerics.ranges import activation_params
from qopt.passes.analysis.graph import activations
from qopt.passes.calibration.lanes import in_lanes
from qopt.passes.calibration.simulation import with_rounded_lanes, with_rounding
from qopt.runtime.runner import Runner, Schedule, entries_of

MEMORY = Variable("memory", normal(1, 8))


def results(file, original, data, lanes=1):
    [entry] = entries_of(original)
    runner = Runner(file, Schedule([entry], scored=tuple(port.name for port in entry.outputs)), lanes=lanes)
    return runner.results({port.name: data[port.alias][0] for port in entry.inputs})


def check(original, data):
    module = read_model(original)
    values = activations(module)
    roundings = [{value: activation_params(-1, 2) for value in chosen} for chosen in (values[:1], [], values[-1:])]
    lanes = in_lanes(module, len(roundings))
    if lanes is None:
        return False
    together = results(with_rounded_lanes(lanes, roundings), original, data, len(roundings))
    for lane, rounding in enumerate(roundings):
        for name, alone in results(with_rounding(module, rounding), original, data).items():
            np.testing.assert_allclose(np.split(together[name], len(roundings), 1)[lane], alone, rtol=1e-4, atol=1e-5)
    return True


@pytest.mark.parametrize("name", CASES)
def test_an_op_keeps_lanes_apart_or_is_declined(name):
    data = {f"x{index}": steps for index, steps in enumerate(CASES[name].inputs)}
    is_taken = check(model(function(CASES[name].compute, data)), data)
    assert is_taken or name not in ("add", "conv_2d", "fully_connected", "softmax", "reshape", "transpose_conv")


def test_state_and_steps_along_the_first_axis():
    def compute(x):
        state, outputs = MEMORY.read(x.trace), []
        for step in x.unpack(0):
            state = (step + state.dense(weights(8, 8))).apply("tanh")
            outputs.append(state)
        MEMORY.assign(state)
        return x.trace.pack(outputs, 0) * normal(3, 1, 8)

    data = {"x": normal(1, 6, 3, 1, 8)}
    assert check(model(function(compute, data), variables=[MEMORY]), data)
