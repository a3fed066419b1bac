"""Shares out the data, and the time that an effort allows, among the trials of a search."""

from collections.abc import Iterable
from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp

from qopt.passes.analysis.timing import load_seconds, step_seconds
from qopt.passes.calibration.calibration import Observed
from qopt.runtime.dataset import Episode, spread, total_steps
from qopt.runtime.evaluator import Trial, whole
from qopt.runtime.observer import Peak
from qopt.search.config import SearchConfig

_RESTART_SHARE = 0.3
"""Of the time to write and load a model, the part that a new interpreter takes."""


class Samples(NamedTuple):
    """Parts of the data that calibration saw. The error on a list of trials is the sum of those on each."""

    screening: list[Trial]
    refining: list[Trial]
    judging: Trial
    """Weighted so that its error estimates that on all the data."""
    screening_runs: int
    refining_runs: int


def choose_samples(
    module: ModuleOp, observed: Observed, has_variables: bool, may_be_wide: bool, config: SearchConfig
) -> Samples:
    episodes, load = observed.seen, load_seconds(module)
    # Only a new interpreter resets variables. On short sequences that takes longer than running them.
    restart = load * _RESTART_SHARE * len(episodes) / total_steps(episodes) if has_variables else 0
    step, slowest_step = max(step_seconds(module), restart), max(step_seconds(module, int16=may_be_wide), restart)
    judged_steps = min(config.judging_seconds / step_seconds(module), config.most_judging_seconds / slowest_step)
    known = set(episodes)
    peaks = [
        found.peak
        for found in (observed.tuned or observed.plain).values()
        if found.peak and found.peak.episode in known
    ]

    def sample(seconds: float) -> Trial:
        steps = seconds / step
        if total_steps(episodes) <= steps:
            return whole(episodes)
        return whole([*_windows(episodes, steps, config), *_rare_windows(peaks, steps, config)])

    screening, refining = [sample(config.screening_seconds)], [sample(config.refining_seconds)]
    screening_runs = config.search_seconds / 2 / (step * total_steps(screening[0]) + load)
    refining_runs = max(config.search_seconds / (step * total_steps(refining[0]) + load), config.least_refinements)
    if observed.long_stream and observed.long_stream.is_covered:
        for trials in (screening, refining):
            trials.append(whole([observed.long_stream.episode]))
        refining_runs /= 3
    judging = stratified(episodes, peaks, judged_steps, config)
    return Samples(screening, refining, judging, max(int(screening_runs), config.least_screenings), int(refining_runs))


def stratified(episodes: list[Episode], peaks: Iterable[Peak], steps: float, config: SearchConfig) -> Trial:
    """The rare steps count once each, and an even spread of the others stands for all of those."""
    if total_steps(episodes) <= steps:
        return whole(episodes)
    rare = whole(_rare_windows(peaks, steps, config))
    usual = [episode for episode in episodes if episode not in rare] or episodes
    chosen = spread(usual, steps)
    return {**dict.fromkeys(chosen, total_steps(usual) / total_steps(chosen)), **rare}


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
