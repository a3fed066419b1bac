"""Each metric's figure, on values small enough to work out by hand."""

import threading

import numpy as np
import pytest

from qopt.dialects.errors import QoptError
from qopt.runtime.objective import Objective
from qopt.runtime.user_metrics import find_metric


def sums(objective, wanted, got):
    wanted, got = np.array(wanted, float), np.array(got, float)
    return objective.measure("y", wanted, got, objective.baseline("y", wanted))


def verdict(metric, wanted, got, **options):
    objective = Objective(metric=find_metric(metric), **options)
    return objective.verdict("y", sums(objective, wanted, got))


def pulses(*spans, steps=40):
    values = np.zeros((steps, 1))
    for start, stop in spans:
        values[start:stop] = 1
    return values


@pytest.mark.parametrize(
    ("metric", "wanted", "got", "figure"),
    [
        ("segmental", [[100], [1], [0]], [[101], [1.1], [5]], (35 + 20) / 2),
        ("segmental", [[1], [1]], [[100], [2]], (-10 + 0) / 2),
        ("segmental:length=2", [[10, 0, 1]], [[10, 1, 2]], (20 + 0) / 2),
        ("top1", [[1, 2, 0], [3, 2, 0], [0, 1, 1], [0, 1, 2]], [[1, 5, 0], [1, 2, 0], [0, 1, 2], [0, 2, 2]], 0.5),
        ("top1", [[[1], [2]]], [[[1], [3]]], 1),
        ("kl", [[0.5, 0.5]], [[0.25, 0.75]], np.log(4 / 3) / 2),
        ("kl", [[-1, -1]], [[5, 5 + np.log(3)]], np.log(4 / 3) / 2),
        ("kl", [[0.5], [0.9]], [[0.25], [0.9]], np.log(4 / 3) / 4),
        ("kl", [[0.999, 0.001]], [[0.999, 0]], 0),
        ("detections", pulses((5, 8), (20, 22)), pulses((8, 9), (30, 31)), 0.5),
        ("detections:cutoff=0.9,window=3", pulses((5, 9), (20, 22)), pulses((7, 11), (30, 32)), 1),
        ("detections:window=3,cutoff=0.9", pulses((5, 9), (20, 23)), pulses((5, 9), (20, 22)), 2 / 3),
        ("detections", np.hstack([pulses((38, 40)), pulses((0, 2))]), np.hstack([pulses(), pulses((0, 2))]), 2 / 3),
        ("detections", pulses(), pulses((3, 4)), 0),
        ("detections", pulses(), pulses(), None),
    ],
)
def test_figures(metric, wanted, got, figure):
    assert verdict(metric, wanted, got).figure == pytest.approx(figure, abs=1e-9)


RANDOM = np.random.default_rng(0)
SCORES, NOISE = RANDOM.uniform(0.05, 0.95, size=(300, 1, 5)), RANDOM.normal(size=(300, 1, 5))


def mean_error(wanted, got):
    return abs(got - wanted).mean()


def decibels(wanted, got):
    return 10 * np.log10(np.square(wanted).sum() / np.square(got - wanted).sum())


ALL = ["segmental", "top1", "kl", "detections:cutoff=0.75,window=2", mean_error, decibels]


@pytest.mark.parametrize("metric", ALL)
def test_the_search_sees_every_change_and_the_floor_sees_the_figure(metric):
    objective = Objective(metric=find_metric(metric))
    totals = [sums(objective, SCORES, SCORES + size * NOISE) for size in (1e-6, 1e-5, 1e-3, 1e-2, 0.3)]
    errors = [objective.error("y", each) for each in totals]
    assert errors == sorted(set(errors))
    assert objective.verdict("y", totals[0]).score >= objective.floor > objective.verdict("y", totals[-1]).score


@pytest.mark.parametrize("metric", ALL)
def test_a_figure_reaches_itself_and_no_more(metric):
    got = SCORES + 0.04 * NOISE
    figure = verdict(metric, SCORES, got).figure
    better = figure * (0.999 if metric in ("kl", mean_error) else 1.001)
    assert verdict(metric, SCORES, got, target=figure).margin >= 0 > verdict(metric, SCORES, got, target=better).margin


@pytest.mark.parametrize("metric", ALL)
def test_a_perfect_output_passes_and_nan_does_not(metric):
    assert verdict(metric, SCORES, SCORES).score >= 20
    assert verdict(metric, SCORES, np.where(NOISE > 2.5, np.nan, SCORES)).margin < 0


@pytest.mark.parametrize("metric", ALL[:3])
def test_pieces_add_up(metric):
    objective, got = Objective(metric=find_metric(metric)), SCORES + 0.01 * NOISE
    pieces = sums(objective, SCORES[:7], got[:7]) + sums(objective, SCORES[7:], got[7:])
    assert objective.verdict("y", pieces).figure == pytest.approx(verdict(metric, SCORES, got).figure)


def test_the_stand_in_for_top_one_estimates_the_flips():
    wanted, noise = np.random.default_rng(1).normal(size=(2, 20_000, 10))
    _, _, agreed, count, moved, _ = sums(Objective(metric=find_metric("top1")), wanted, wanted + 0.03 * noise)
    assert moved == pytest.approx(count - agreed, rel=0.25)


def test_a_function_is_held_to_what_noise_at_the_floor_gives():
    assert verdict(decibels, SCORES, SCORES).target == pytest.approx(20, abs=0.7)


def test_a_sequence_that_a_function_cannot_judge_is_left_out():
    objective, got = Objective(metric=find_metric(decibels)), SCORES + 0.1 * NOISE
    both = sums(objective, SCORES, got) + sums(objective, np.zeros((9, 1)), np.zeros((9, 1)))
    assert objective.verdict("y", both).figure == pytest.approx(decibels(SCORES, got))


def test_a_function_that_gives_nan_for_the_quantized_model_misses_its_target():
    def only_for_positives(wanted, got):
        return abs(np.log(got / wanted)).mean()

    objective = Objective(metric=find_metric(only_for_positives))
    total = 50 * sums(objective, SCORES, SCORES) + sums(objective, SCORES, -SCORES)
    assert objective.verdict("y", total).margin < 0


LOCK = threading.Lock()


@pytest.mark.parametrize(
    ("metric", "options", "message"),
    [
        ("top-1", {}, "did you mean 'top1'"),
        ("detections:cut=1", {}, "write detections:cutoff=NUMBER,window=COUNT"),
        ("detections:window=0", {}, "one step or more"),
        ("kl:3", {}, "write kl$"),
        ("segmental:length=0", {}, "length cannot be 0"),
        ("no_such_module:f", {}, "cannot load the metric: ModuleNotFoundError"),
        ("missing.py:f", {}, "cannot load the metric: FileNotFoundError"),
        ("math:hypo", {}, "did you mean 'hypot'"),
        (3, {}, "give a name or a function"),
        (lambda wanted, got: LOCK.locked(), {}, "cannot be sent"),
        (lambda wanted: 0, {}, "failed with TypeError"),
        ("top1", {"target": 99}, "from 0 to 1"),
        (decibels, {"target": np.nan}, "a finite number"),
        ("sqnr", {"target": 1}, "need a --metric"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_metrics(metric, options, message):
    with pytest.raises(QoptError, match=message):
        verdict(metric, SCORES, SCORES, **options)
