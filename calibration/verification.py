"""Runs the finished model on every runtime that it is meant for, before it may be written."""

from importlib.util import find_spec

from qopt.calibration.choosing.bench import Bench
from qopt.calibration.choosing.judge import Judge, Score
from qopt.calibration.running.engines import RUNTIME_NAMES, Runtime
from qopt.calibration.running.processes import parallel_map
from qopt.calibration.running.recording import cut
from qopt.calibration.running.runner import Runner, RuntimeRefusal
from qopt.calibration.running.trial import Trial, decibels
from qopt.dialects.errors import QoptError

_MICRO_STEPS = 8
# Runtimes round differently, but only a kernel that is wrong for a model multiplies the energy of its error so.
_MOST_EXCESS, _NEGLIGIBLE = 8, 1e-4


def litert_runtimes(target: str) -> list[Runtime]:
    """TFLite Micro's kernels round as LiteRT's own do, so those stand in for it when errors are measured."""
    return ["builtin"] if target == "micro" else ["xnnpack", "builtin"]


def has_micro() -> bool:
    return find_spec("tflite_micro") is not None


def verify_on_runtimes(model: bytes, reference: bytes, judge: Judge, target: str) -> dict[Runtime, Score]:
    """The model's scores on LiteRT. TFLite Micro, which is slow, is given a few steps, if it is installed."""
    runtimes = litert_runtimes(target)
    runtimes[1:1] = ["micro"] if target != "litert" and has_micro() else []

    def run(runtime: Runtime) -> Score | None:
        try:
            return _check_micro(model, reference, judge.bench) if runtime == "micro" else judge.score(model, runtime)
        except RuntimeRefusal as refusal:
            other = "litert" if runtime == "micro" else "micro"
            remedy = f"try --target {other}, or " * (runtime != "builtin") + "leave the op at fault to --keep-float"
            raise QoptError(f"nothing was written, as {refusal.message}; {remedy}") from None

    return {runtime: score for runtime, score in zip(runtimes, parallel_map(run, runtimes), strict=True) if score}


def _check_micro(model: bytes, reference: bytes, bench: Bench) -> None:
    """Its error must be like that of LiteRT's kernels on the same steps."""
    protocol, stream = bench.seen.protocol, cut(bench.screening.streams[0], 0, _MICRO_STEPS)
    main = protocol.entries[0]
    is_resized = any(port.name in stream and stream[port.name].shape[1:] != port.shape for port in main.inputs)
    if is_resized or len(protocol.entries) > 1:  # It runs only the first signature, at the declared shapes.
        return Runner(model, protocol, "micro").load()
    trial = Trial.of(reference, protocol, [stream])
    noise, allowed = trial.noise(model, "micro"), _MOST_EXCESS * trial.noise(model, "builtin")
    if noise <= allowed + _NEGLIGIBLE * trial.signal:
        return
    # These few steps may just have been lucky for LiteRT.
    everything = bench.seen + bench.held_out
    if noise > _MOST_EXCESS * trial.steps / everything.steps * everything.noise(model, "builtin"):
        reached = decibels(noise, trial.signal)
        raise RuntimeRefusal(f"{RUNTIME_NAMES['micro']} gives other results than LiteRT, at only {reached:.0f} dB")
