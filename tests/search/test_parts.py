"""The parts of the search, each on its own."""

from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pytest
from graphs import Variable, function, model, normal, weights
from on_litert import run_on_litert

from qopt.api import load, quantize, run_passes
from qopt.dialects import tfl
from qopt.formats.flatbuffer import export_model, read_model
from qopt.passes.calibration.calibration import Calibration
from qopt.passes.calibration.observing import Observing
from qopt.passes.scales.groups import ScaleGroups
from qopt.passes.scales.plan import Plan
from qopt.runtime.dataset import total_steps
from qopt.runtime.progress import Progress
from qopt.runtime.workers import Workers
from qopt.search.config import EFFORTS, SearchConfig
from qopt.search.equalization import equalized
from qopt.search.headroom import Reach
from qopt.search.options import Options
from qopt.search.pattern_search import PatternSearch
from qopt.search.samples import choose_samples
from qopt.search.variant import Variant
from qopt.search.widths import choose_widths

X = {"x": normal(8, 16, 1, 8)}
MEMORY = Variable("memory", np.zeros((1, 8), np.float32))


@contextmanager
def calibrated(compute, data=X, variables=()):
    module, options = read_model(model(function(compute, data), variables=variables)), Options()
    with Workers() as workers:
        calibration = Calibration(module, data, {}, options.device, options.objective, workers, Progress())
        observed = Observing(calibration, module, (8,), module).finish()
        yield Variant(module, observed.tuned, options, options.config), observed


def cell(x):
    gate = (x.dense(weights(8, 8)) + MEMORY.read(x.trace).dense(weights(8, 8, seed=2))).apply("logistic")
    return MEMORY.assign(gate * MEMORY.read(x.trace) + (1 - gate) * x).dense(weights(4, 8))


def test_equalizing_evens_out_channels_and_keeps_the_values():
    gains = np.logspace(0, 1, 8, dtype=np.float32)
    with calibrated(lambda x: x.dense(weights(8, 8) * gains[:, None]).dense(weights(4, 8) / gains)) as (variant, _):
        even = equalized(variant)

    def unevenness(variant):
        peaks = variant.statistics[variant.groups.ops[0].results[0]].greatest.max((0, 1))
        return peaks.max() / peaks.min()

    assert unevenness(even) < unevenness(variant) / 3
    before, after = (next(run_on_litert(each.module, X["x"][0, 0]))[0] for each in (variant, even))
    np.testing.assert_allclose(after, before, atol=1e-5)


@pytest.mark.parametrize("seed", range(4))
def test_statistics_hold_all_of_a_plan(seed):
    with calibrated(cell, variables=[MEMORY]) as (variant, _):
        groups, random = variant.groups, np.random.default_rng(seed)
    cut = {group: tuple(edge * random.uniform(0.3, 1) for edge in group.observed) for group in groups.all}
    plan = variant.first_plan().with_ranges(cut, 8).widened(g for g in groups.all if random.random() < 0.3)
    found = ScaleGroups(variant.module, plan.to_statistics(), "integer")
    again = Plan.from_statistics(found, plan.target, 8, 8)
    assert [group.values for group in found.all] == [group.values for group in groups.all]
    for old, new in zip(groups.all, found.all, strict=True):
        assert again.params(new, again.bits(new)) == plan.params(old, plan.bits(old))


def test_widths_go_where_they_remove_most_error():
    with calibrated(lambda x: ((x * x + 1) * x).apply("tanh") + x) as (variant, _):
        plan = variant.first_plan()
    shares = dict(zip(plan.groups.all, [1e-6, 1e-6, 0.1, 1e-6, 0.02, 1e-6], strict=True))

    def score(plan):
        return -10 * np.log10(sum(share for group, share in shares.items() if group not in plan.wide) + 1e-9)

    def widened(goal):
        chosen = choose_widths(plan, shares, goal, score, EFFORTS["high"])
        return [shares[group] for group in plan.groups.all if group in chosen.wide]

    assert widened(15) == [0.1]
    assert widened(30) == [0.1, 0.02]
    assert len(widened(200)) == 6


@pytest.mark.parametrize("excess_db", [-6, 0, 6, 25])
def test_widths_reach_the_goal_in_few_runs_however_wrong_the_shares_are(excess_db):
    def chain(x):
        for _ in range(15):
            x = (x * 0.9).apply("tanh")
        return x

    with calibrated(chain) as (variant, _):
        plan, runs = variant.first_plan(), []
    shares = {group: 0.5**index for index, group in enumerate(plan.groups.all)}

    def score(plan):
        runs.append(plan)
        return (
            -10 * np.log10(sum(share for group, share in shares.items() if group not in plan.wide) + 1e-9) - excess_db
        )

    chosen = choose_widths(plan, shares, 30, score, SearchConfig())
    assert len(runs) <= 4
    assert 30 <= score(chosen) < 42


def test_a_pattern_search_finds_the_best_edges():
    search = PatternSearch(((-8.0, 8.0),), 1, [Reach((-8, 8), (-7, 7), (-8, 8))], False, 8, SearchConfig())
    while search.proposal:
        [(low, high)] = search.proposal
        search = search.after(np.log(-low / 1) ** 2 + np.log(high / 4) ** 2 + 0.01)
    assert search.ranges[0] == pytest.approx((-1, 4), rel=0.1)


def test_slow_kernels_are_judged_on_fewer_steps():
    data = {"x": normal(1, 256, 8, 64)}
    with calibrated(lambda x: x.dense(weights(64, 64)), data) as (variant, observed):
        config = replace(variant.config, most_judging_seconds=0.001)
        narrow, wide = (choose_samples(variant.module, observed, False, wide, config) for wide in (False, True))
    assert total_steps(wide.judging[0]) < total_steps(narrow.judging[0]) / 2


def test_two_passes_give_what_low_effort_does(tmp_path):
    (tmp_path / "float.tflite").write_bytes(model(function(cell, X), variables=[MEMORY]))
    np.savez(tmp_path / "data.npz", **X)
    module = run_passes(load(tmp_path / "float.tflite"), f"calibrate{{data={tmp_path}/data.npz}},integer-pipeline")
    low = quantize(tmp_path / "float.tflite", X, activations="int8", effort="low")
    assert bytes(export_model(module)) == low.model


def test_a_large_tensor_is_digested_without_changing_its_channels_extremes():
    data = {"x": normal(2, 4, 1, 70_000, 8)}
    with calibrated(lambda x: x.dense(weights(4, 8)), data) as (variant, _):
        seen, result = (
            variant.statistics[v] for v in (variant.groups.ops[0].operands[0], *variant.groups.ops[0].results)
        )
    np.testing.assert_allclose(result.greatest.max((0, 1)), (data["x"] @ weights(4, 8).T).max((0, 1, 2, 3)), rtol=1e-5)
    assert seen.least[0].size < data["x"][0, 0].size / 10
    np.testing.assert_array_equal(seen.least.min((0, 1)), data["x"].min((0, 1, 2, 3)))
    np.testing.assert_array_equal(seen.greatest.max((0, 1)), data["x"].max((0, 1, 2, 3)))
    np.testing.assert_array_equal(seen.samples[0, [0, -1]], data["x"][0, 0, 0, [0, -1]])


def test_layers_of_one_input_are_rounded_as_each_would_be_alone():
    data = {"x": normal(200, 1, 24).cumsum(-1)}
    layers = {"a": (weights(8, 24), normal(8)), "b": (weights(5, 24, seed=1), normal(5))}

    def rounded(*names):
        original = model(function(lambda x: {name: x.dense(*layers[name]) for name in names}, data))
        result = quantize(original, data, activations="int8", target="litert", without={"restructure", "equalize"})
        found = [op for op in read_model(result.model).walk() if isinstance(op, tfl.FullyConnectedOp)]
        return [tfl.constant_value(op.operands[1]).tolist() for op in found]

    assert rounded("a", "b") == rounded("a") + rounded("b")
