"""The metric that a user names, which may be a function of their own."""

import importlib
import math
import runpy
import sys
from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any

import cloudpickle
import numpy as np

from qopt.dialects.errors import QoptError, suggestion
from qopt.runtime.metrics import Detections, Divergence, Metric, Segmental, TopOne
from qopt.runtime.objective import LENIENT_DB, STRICT_DB

Function = Callable[[np.ndarray, np.ndarray], float]
SIGNAL_TO_ERROR = "sqnr"
_BUILT_IN = {"segmental": Segmental, "top1": TopOne, "kl": Divergence, "detections": Detections}
_NOISE_DB = np.arange(0, 70, 10)


@dataclass(frozen=True)
class UserMetric(Metric):
    """The mean of a function over the sequences, each weighted by its steps.

    Nothing is known of its scale, or even of whether more is better. So it is also tried on the float model's output
    with noise of several levels, which turns any of its figures into the decibels that would give as much.
    """

    function: Function

    needs_sequences = True
    no_evidence = "the function gives no finite number for it, or the same however much noise is added"

    @property
    def name(self) -> str:
        return getattr(self.function, "__name__", type(self.function).__name__).strip("<>")

    def baseline(self, wanted: np.ndarray) -> list[float]:
        noise = np.random.default_rng(0).normal(size=wanted.shape) * np.sqrt(np.square(wanted).mean())
        # Clipping keeps a probability one.
        noisy = (np.clip(wanted + noise * 10 ** (-level / 20), wanted.min(), wanted.max()) for level in _NOISE_DB)
        figures = [self._call(wanted, values) for values in noisy]
        steps = len(wanted) if np.isfinite(figures).all() else 0
        return [steps, *(steps * np.nan_to_num(figures))]

    def measure(self, wanted: np.ndarray, got: np.ndarray) -> list[float]:
        return [len(wanted) * self._call(wanted, got), len(wanted)]

    def settle(self, sums: list[float], baseline: list[float]) -> list[float]:
        """Leaves out a sequence that the function cannot judge, such as silence.

        The infinity that a ratio gives for a perfect sequence must not outweigh the rest.
        """
        (total, _), (steps, *figures) = sums, baseline
        if math.isinf(total) and (total > 0) == (figures[-1] > figures[0]):
            total = figures[-1]
        return [total if steps else 0, steps, *figures]

    def figure(self, sums: np.ndarray) -> float | None:
        return super().figure(sums) if sums[2] != sums[-1] else None

    def default_target(self, sums: np.ndarray, is_strict: bool) -> float:
        return float(np.interp(STRICT_DB if is_strict else LENIENT_DB, _NOISE_DB, sums[2:] / max(sums[1], 1)))

    def reaches(self, sums: np.ndarray, figure: float, target: float) -> bool:
        return figure >= target if sums[-1] > sums[2] else figure <= target

    def excess(self, sums: np.ndarray, figure: float, target: float) -> float:
        return 10 ** ((_as_decibels(sums, target) - _as_decibels(sums, figure)) / 10)

    def smooth_excess(self, sums: np.ndarray, target: float) -> float:
        figure = self.figure(sums)
        return 0 if figure is None else self.excess(sums, figure, target)

    def _call(self, wanted: np.ndarray, got: np.ndarray) -> float:
        try:
            with np.errstate(all="ignore"):
                return float(self.function(wanted.copy(), got.copy()))
        except (Exception, SystemExit) as error:
            raise QoptError(
                f"the function, which is to give a number for two arrays of shape {list(wanted.shape)}, "
                f"failed with {type(error).__name__}: {error}"
            ) from None


def _as_decibels(sums: np.ndarray, figure: float) -> float:
    """The level of noise that gives this figure. Beyond those that were tried, the last trend goes on."""
    sign = np.sign(sums[-1] - sums[2])
    rising, figure = np.maximum.accumulate(sign * sums[2:] / sums[1]), sign * figure
    figures, firsts = np.unique(rising, return_index=True)
    levels = _NOISE_DB[firsts]
    upper = np.clip(np.searchsorted(figures, figure), 1, len(figures) - 1)
    slope = (levels[upper] - levels[upper - 1]) / (figures[upper] - figures[upper - 1])
    return float(np.clip(levels[upper] + slope * (figure - figures[upper]), -60, 120))


def find_metric(given: str | Function | Metric) -> Metric | None:
    """For a function, `NAME`, `NAME:OPTION=VALUE,...`, `module:function` or `file.py:function`. None is the default."""
    if isinstance(given, Metric):
        return given
    if callable(given):
        return _of_function(given)
    if not isinstance(given, str):
        raise QoptError(f"the metric cannot be {given!r}; give a name or a function")
    name, colon, options = given.partition(":")
    if given == SIGNAL_TO_ERROR:
        return None
    if name in _BUILT_IN:
        return _built_in(name, options)
    if not colon:
        names = [SIGNAL_TO_ERROR, *_BUILT_IN]
        raise QoptError(
            f"there is no metric '{given}'"
            + (suggestion(given, names) or f"; use {', '.join(names)}, module:function or file.py:function")
        )
    return _of_function(_load(*given.rsplit(":", 1)))


def _built_in(name: str, options: str) -> Metric:
    types = {field.name: float if field.type is float else int for field in fields(_BUILT_IN[name])}
    try:
        values: dict[str, Any] = {
            key: types[key](value) for key, value in (item.split("=") for item in options.split(",") if item)
        }
    except (KeyError, ValueError):
        form = ",".join(f"{key}={'NUMBER' if type_ is float else 'COUNT'}" for key, type_ in types.items())
        raise QoptError(f"the metric {name} cannot take '{options}'; write {name}{':' if form else ''}{form}") from None
    return _BUILT_IN[name](**values)


def _load(source: str, name: str) -> Function:
    sys.path.append("")  # A command, unlike `python`, does not look for modules in the current folder.
    try:
        found = runpy.run_path(source) if source.endswith(".py") else vars(importlib.import_module(source))
    except Exception as error:
        raise QoptError(f"cannot load the metric: {type(error).__name__}: {error}", place=source) from None
    if not callable(found.get(name)):
        names = [known for known, value in found.items() if callable(value)]
        raise QoptError(f"there is no function '{name}' to use as the metric{suggestion(name, names)}", place=source)
    return found[name]


def _of_function(function: Function) -> Metric:
    try:
        cloudpickle.dumps(function)
    except Exception as error:
        raise QoptError(
            f"the metric cannot be sent to the processes that run the models ({error}); "
            "have the function itself make whatever it needs"
        ) from None
    return UserMetric(function)
