"""What to tell a user whose model misses its target."""

import math
import re
from collections.abc import Iterator, Mapping

from xdsl.ir import SSAValue

from qopt.dialects.errors import QoptError
from qopt.dialects.tfl import interface
from qopt.passes.scales.groups import Group
from qopt.passes.support import edit
from qopt.passes.support.keep_float import operator_name
from qopt.runtime.ports import output_labels
from qopt.runtime.runner import Schedule
from qopt.search.options import Options
from qopt.search.verification import Accuracy

_MOST_BLAMED = 3
_LEAST_SHARE = 0.05


def explain_miss(accuracy: Accuracy, shares: Mapping[Group, float], schedule: Schedule, options: Options) -> QoptError:
    """`shares` has the error that rounding each group of activations causes on its own."""
    output = output_labels(schedule.entries)[min(accuracy.outputs, key=accuracy.outputs.__getitem__)]
    least = _LEAST_SHARE * 10 ** (-accuracy.worst / 10)
    ranked = sorted((group for group in shares if group.values and shares[group] > least), key=lambda g: -shares[g])
    culprits = [(group.sources or group.values)[0] for group in ranked[:_MOST_BLAMED]]
    if culprits:
        cause = f"rounding {', '.join(map(_describe, culprits))} costs most"
    elif options.io == "uint8" or options.activations == "dynamic":
        cause = "the error comes from the weights and from inputs of 8 bits"
    else:
        cause = "no one activation costs much, so the error is the weights' or is spread thinly"
    advice = "".join(f"try {remedy}, or " for remedy in _remedies(culprits, options))
    return QoptError(
        f"nothing was written, as output '{output}' reaches only {math.floor(10 * accuracy.worst) / 10:.1f} dB of the "
        f"{options.floor:g} dB wanted: {cause}; {advice}accept that with --target-sqnr={math.floor(accuracy.worst)}"
    )


def _describe(value: SSAValue) -> str:
    op, name = edit.producer(value), interface.tensor_name(value)
    kind = operator_name(op) if op else "input"
    return f"{kind} '{name}'" if name else kind


def _remedies(culprits: list[SSAValue], options: Options) -> Iterator[str]:
    if options.weights == "int4":
        yield "--weights int8"
    if options.activations == "dynamic":
        yield "--activations float"
    if options.activations == "float" and options.weights == "int8":
        yield "--weights float16"
    if options.activations == "int8":
        yield "--activations mixed"
    if options.effort == "low":
        yield "--effort normal"
    if options.io == "uint8":
        yield "--io integer"
    if "int8" in options.pin.values():
        yield "fewer pins"
    if kinds := sorted({re.escape(operator_name(op)) for op in map(edit.producer, culprits) if op}):
        yield f"--keep-float '^({'|'.join(kinds)})$'"
    elif options.activations in ("mixed", "int16") and options.weights == "int8":
        yield "--activations float"
