"""Random stateful graphs, with random options, from float model to all three runtimes."""

import numpy as np
import pytest
from graphs import Variable, branch, loop, normal, run, weights

WIDTH = 6
ROW = (1, WIDTH)


class Grower:
    """Adds ops on rows at random. Each keeps its result about as large as its operands, so state stays bounded."""

    def __init__(self, seed):
        self.random = np.random.default_rng(seed)
        self.variables = []

    def pick(self, options):
        return options[self.random.integers(len(options))]

    def grow(self, values, count, depth=0):
        values = list(values)
        kinds = [self.unary, self.binary, self.binary, self.layer, self.moved, self.gated, self.stateful, self.ring]
        for _ in range(count):
            kind = self.pick(kinds + [self.looped, self.branched] * (depth == 0))
            values.append(kind(self.pick(values[-2:]), self.pick(values)))
        return values

    def unary(self, x, _):
        if self.random.random() < 0.3:
            return x * self.pick([0.5, -1, np.linspace(0.5, 1, WIDTH)]) + self.pick([0, 0.5, normal(WIDTH) / 3])
        return x.apply(self.pick(["tanh", "logistic", "relu", "relu6", "abs", "sin", "elu", "neg", "gelu"]))

    def binary(self, x, y):
        forms = (lambda: (x + y) * 0.6, lambda: x - y * 0.5, lambda: x * y.apply("tanh"), lambda: np.maximum(x, y))
        return self.pick([*forms, lambda: x / (abs(y) + 1)])()

    def layer(self, x, y):
        matrices = [weights(WIDTH, WIDTH, seed=self.random.integers(3)) * 0.7 for _ in range(2)]
        result = x.dense(matrices[0], self.pick([None, normal(WIDTH) / 3]))
        return self.pick([lambda: result, lambda: result + y.dense(matrices[1] / 2)])()

    def moved(self, x, y):
        if self.random.random() < 0.5:
            return x.trace.concatenate([x, y], 1).part(1, 2, 2 + WIDTH)
        return self.pick(x.trace.pack([x, y], 0).unpack(0))

    def gated(self, x, y):
        gate = x.dense(weights(WIDTH, WIDTH)).apply("logistic")
        return gate * y + (1 - gate) * x.apply("tanh")

    def variable(self, *shape):
        name = f"v{len(self.variables)}"
        self.variables.append(Variable(name, normal(*shape) * self.pick([0, 0, 1])))
        return self.variables[-1]

    def stateful(self, x, y):
        state = self.variable(*ROW)
        old = state.read(x.trace)
        new = state.assign(self.pick([lambda: x, lambda: x * 0.5, lambda: (old + x) * 0.5])())
        return self.pick([lambda: old, lambda: new, lambda: (old + y) * 0.6, lambda: state.read(x.trace)])()

    def ring(self, x, _):
        state = self.variable(2, WIDTH)
        window = x.trace.concatenate([state.read(x.trace), x], 0)
        state.assign(window.part(0, 1, 3))
        return window.reshape([1, 3 * WIDTH]).dense(weights(WIDTH, 3 * WIDTH))

    def looped(self, x, y):
        return loop(2, lambda i, a, b: [self.grow([b, a], 2, 1)[-1], self.pick([a, b])], x, y)[0]

    def branched(self, x, y):
        return branch(self.flag, x, lambda: self.grow([y, x], 2, 1)[-1], lambda: self.grow([x, y], 1, 1)[-1])

    def __call__(self, x, flag, carried):
        self.flag = flag
        values = self.grow([carried, x], self.random.integers(3, 10))
        return {"y": values[-1] + x * 0.25, "next": self.pick(values[1:]).apply("tanh") * 0.5}


def check_random_model(seed):
    grower = Grower(seed)
    options = {
        "activations": grower.pick(["int8", "int16", "mixed"]),
        "effort": grower.pick(["low", "low", "normal"]),
        "io": grower.pick(["integer", "integer", "float32", "uint8"]),
        "state_as_variables": grower.pick([False, True]),
    }
    inputs = {"x": normal(4, 10, *ROW, seed=seed), "flag": normal(4, 10) > 0, "carried": ROW}
    found = run(grower, inputs, grower.variables, state={"carried": "next"}, target_sqnr=35, **options)
    assert not found.summary.float_operators
    assert all(state.type != "float32" for state in found.summary.states if state.kind == "variable")
    floor = 30 if options["activations"] == "int16" and options["io"] != "uint8" else 20
    assert (reached := found.sqnr()) > floor, (reached, found.summary.sqnr_db)


@pytest.mark.parametrize("seed", range(8))
def test_random_model(seed):
    check_random_model(seed)
