"""What to tell a user whose model misses its target."""

import math
import re
from collections.abc import Iterator, Mapping
from decimal import ROUND_CEILING, ROUND_FLOOR, Context

from xdsl.ir import SSAValue

from qopt.dialects.errors import QoptError
from qopt.dialects.tfl import interface
from qopt.passes.scales.groups import Group
from qopt.passes.support import edit
from qopt.passes.support.keep_float import operator_name
from qopt.runtime.ports import output_labels
from qopt.runtime.runner import Schedule
from qopt.runtime.verdicts import MetricReport
from qopt.search.options import Options
from qopt.search.verification import Accuracy

_MOST_BLAMED = 3
_LEAST_SHARE = 0.05


def explain_miss(accuracy: Accuracy, shares: Mapping[Group, float], schedule: Schedule, options: Options) -> QoptError:
    """`shares` has the error that rounding each group of activations causes on its own."""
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
    shortfall, flag = shortfall_of(accuracy, output_labels(schedule.entries), options)
    return QoptError(f"nothing was written, as {shortfall}: {cause}; {advice}accept that with {flag}")


def shortfall_of(accuracy: Accuracy, labels: Mapping[str, str], options: Options) -> tuple[str, str]:
    """What the worst output misses, and the flag that would accept it."""
    name, (score, _, figure, target, margin) = min(accuracy.outputs.items(), key=lambda item: item[1].score)
    if (metric := options.objective.metric) and figure is not None and target is not None and margin < 0:
        report = MetricReport.of(metric, {name: accuracy.outputs[name]}, labels)
        accepted = Context(3, ROUND_FLOOR if figure < target else ROUND_CEILING).create_decimal(figure)
        reached, wanted = report.in_unit(figure), report.in_unit(target)
        shortfall = f"output '{labels[name]}' has {reached} by the metric ({metric.name}), where {wanted} is wanted"
        return shortfall, f"--metric-target={float(accepted):g}"
    if margin == -math.inf:
        raise QoptError(
            f"nothing was written, as output '{labels[name]}', or the metric of it, is not finite; "
            "give a metric that takes any values, or leave the op at fault to --keep-float"
        )
    reached = f"{math.floor(10 * score) / 10:.1f} dB"
    shortfall = f"output '{labels[name]}' reaches only {reached} of the {options.floor:g} dB wanted"
    return shortfall, f"--target-sqnr={math.floor(score)}"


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
