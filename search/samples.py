"""Shares out the data, and the time that an effort allows, among the trials of a search."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp

from qopt.passes.analysis.timing import load_seconds, step_seconds
from qopt.passes.calibration.observing import Observed
from qopt.runtime.dataset import Episode, spread, total_steps
from qopt.runtime.evaluator import Trial, whole
from qopt.runtime.observer import Peak
from qopt.search.config import SearchConfig

_RESTART_SHARE = 0.3
"""Of the time to write and load a model, the part that a new interpreter takes."""


class Samples(NamedTuple):
    """Parts of the data that calibration saw. A model has to do well on each trial of a list."""

    screening: list[Trial]
    refining: list[Trial]
    judging: list[Trial]
    screening_runs: int
    refining_runs: int


def choose_samples(
    module: ModuleOp, observed: Observed, has_variables: bool, may_be_wide: bool, config: SearchConfig
) -> Samples:
    episodes, load = observed.seen, load_seconds(module)
    # Only a new interpreter resets variables. On short sequences that takes longer than running them.
    restart = load * _RESTART_SHARE * len(episodes) / total_steps(episodes) if has_variables else 0
    step, slowest_step = max(step_seconds(module), restart), max(step_seconds(module, int16=may_be_wide), restart)
    known, statistics = set(episodes), observed.tuned or observed.plain
    peaks = [found.peak for found in statistics.values() if found.peak and found.peak.episode in known]

    def trials(steps: float, choose: Callable[[list[Episode], float], list[Episode]]) -> list[Trial]:
        usual = episodes if total_steps(episodes) <= steps else choose(episodes, steps)
        chosen = [whole(usual)]
        if rare := _rare_windows(peaks, steps, config):
            # Half of this trial is rare steps. Alone they might be too quiet at the outputs to judge by.
            chosen.append({**dict.fromkeys(usual, total_steps(rare) / total_steps(usual)), **whole(rare)})
        if observed.long_stream and observed.long_stream.is_covered:
            chosen.append(whole([observed.long_stream.episode]))
        return chosen

    def runs(trials: list[Trial], seconds: float, least: int) -> int:
        steps = total_steps({episode for trial in trials for episode in trial})
        return max(int(seconds / (step * steps + load)), least)

    windows = partial(_windows, config=config)
    screening, refining = (trials(s / step, windows) for s in (config.screening_seconds, config.refining_seconds))
    judged_steps = min(config.judging_seconds / step_seconds(module), config.most_judging_seconds / slowest_step)
    return Samples(
        screening,
        refining,
        trials(judged_steps, spread),
        runs(screening, config.search_seconds / 2, config.least_screenings),
        runs(refining, config.search_seconds, config.least_refinements),
    )


def _rare_windows(peaks: Iterable[Peak], sample_steps: float, config: SearchConfig) -> list[Episode]:
    """The steps around the greatest peaks that most of the data comes nowhere near, which a cut range would clip."""
    size = max(int(sample_steps / 8), min(config.shortest_window, int(sample_steps)), 1)
    chosen: list[Peak] = []
    for peak in sorted(peaks, key=lambda peak: -peak.excess):
        if peak.excess < config.rare_excess or len(chosen) == config.rare_windows:
            break
        if not any(other.episode == peak.episode and abs(other.step - peak.step) < size for other in chosen):
            chosen.append(peak)
    return [peak.episode.window(peak.step, size) for peak in chosen]


def _windows(episodes: list[Episode], steps: float, config: SearchConfig) -> list[Episode]:
    """About so many steps, from as many episodes as can be: quiet ones suffer from rounding, loud ones from clipping.

    One stretch is kept as long as is affordable, for only there does state go far, and gather errors. All come from
    the middle, as recordings often start with silence.
    """
    longest = max(episodes, key=lambda episode: episode.steps)
    rest = [episode for episode in episodes if episode is not longest]
    stretch = longest.window(longest.steps // 2, max(int(steps * (config.stretch_share if rest else 1)), 2))
    if not rest:
        return [stretch]
    steps = max(steps - stretch.steps, 1)
    size = max(int(steps / len(rest)), config.shortest_window)
    return [stretch, *spread([episode.window(episode.steps // 2, size) for episode in rest], steps)]
