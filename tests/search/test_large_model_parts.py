"""The parts that a driven model is quantized by, each on seeded random input."""

from itertools import product

import numpy as np
import pytest
from graphs import Variable, function, model, normal, weights

from qopt.formats.files import save_in
from qopt.formats.flatbuffer import read_model
from qopt.numerics.basis import Basis
from qopt.numerics.moments import Rows
from qopt.passes.staging.job import Driving, open_driven_job
from qopt.passes.staging.stages import Stages
from qopt.passes.staging.sweep import Sweep, Wanted
from qopt.runtime.judging import judge
from qopt.runtime.objective import Objective
from qopt.runtime.progress import Progress
from qopt.runtime.workers import Workers
from qopt.search.dynamic.encodings import Encoding, cheapest_within


@pytest.mark.parametrize("columns", [1, 7, 48, 192])
def test_a_basis_keeps_the_product(columns):
    inputs, rows = normal(50, columns) * np.exp(normal(columns)), weights(9, columns)
    inputs[:, 0] = 0
    basis = Basis.balancing(np.square(inputs).sum(0), np.square(rows).sum(0))
    changed = basis.of_weights(inputs * basis.gains**2)
    np.testing.assert_allclose(changed @ basis.of_weights(rows).T, inputs @ rows.T, atol=1e-3)
    np.testing.assert_allclose(basis.of_moments(inputs.T @ inputs), changed.T @ changed, rtol=1e-3, atol=1e-2)


def test_one_huge_row_does_not_drown_the_moments():
    rows, values = Rows(), normal(2000, 4)
    values[0] = 25000, 0, 0, 0
    rows.add(np.split(values, 4))
    sums, count = rows.moments()
    assert count == 2000 and 1.05 < sums[0, 0] / np.square(values[1:, 0]).sum() < 1.2


@pytest.mark.parametrize("seed", range(10))
def test_the_choice_of_encodings_is_the_best_that_fits(seed):
    random = np.random.default_rng(seed)
    options = {
        item: [(Encoding(4, block), int(random.integers(1, 100)), random.random()) for block in range(3)]
        for item in range(5)
    }
    totals = [(sum(size for _, size, _ in pick), sum(cost for *_, cost in pick)) for pick in product(*options.values())]
    budget = int(random.integers(min(totals)[0], max(totals)[0]))
    chosen = [options[item][encoding.block] for item, encoding in cheapest_within(budget, options).items()]
    assert sum(size for _, size, _ in chosen) <= budget
    assert sum(cost for *_, cost in chosen) == pytest.approx(min(cost for size, cost in totals if size <= budget))


@pytest.mark.parametrize("seed", range(12))
def test_stages_give_what_the_whole_model_does(seed):
    """Two signatures of random depth, with state that is read and written at random layers, and a hand-over."""
    random, kept = np.random.default_rng(seed), Variable("kept", normal(1, 32))

    def signature(key, takes):
        depth = int(random.integers(1, 6))
        read, write, load, store, side = random.integers(0, depth + 1, 5)

        def compute(x, h, *others):
            outputs = {"h": h}
            for layer in range(depth):
                mixed = x + h if layer == read else x
                mixed = mixed + kept.read(x.trace) if layer == load else mixed
                mixed = mixed + others[0] if others and layer == side else mixed
                x = x + mixed.dense(weights(32, 32, seed=seed + layer)).apply("tanh")
                if layer == write:
                    outputs["h"] = x * 0.5
                if layer == store:
                    kept.assign(x * 0.25)
            return outputs | {f"{key}_out": x}

        return function(compute, dict.fromkeys(["x", "h", *takes], (1, 32)), key)

    def drive(session, example):
        for x in example:
            session.run("second", x=x, other=session.run("first", x=x)["first_out"])

    content = model(signature("first", []), signature("second", ["other"]), variables=[kept])
    module = read_model(content)
    job = open_driven_job(module, Driving(normal(3, 4, 1, 32), {}, drive, None), 0, 0)
    with Workers() as workers:
        sweep = Sweep(Stages(module, job.scripts), [], job.scripts, Wanted(job.scored), workers, Progress(), "builtin")
        references = {output: sweep.files_of(output) for output in job.scored}
        path = save_in(workers.folder, module)
        whole = workers.run(judge, path, "builtin", True, job.scripts, references, Objective())
    assert whole.verdicts(Objective())["second_out"].sqnr_db > 100
