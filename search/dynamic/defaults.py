"""What options mean when they are left out, for a model that is driven, or whose state alone is to be quantized."""

from collections.abc import Mapping
from typing import Any

from xdsl.dialects.builtin import ModuleOp

from qopt.dialects.errors import QoptError
from qopt.passes.analysis.graph import activations
from qopt.passes.staging.job import signatures_of
from qopt.runtime.language import gives_logits, is_language_model
from qopt.targets import Target
from qopt.targets.cost import elements

WRECKED_KL = 0.5
"""The default floor of a model that predicts tokens, in nats. Sound 4-bit models lose about 0.1, and broken ones 1."""
_RECIPE = "--activations dynamic --state-type int8"
# The search for integer activations holds the whole model, and some 40 bytes for each value of a step, in each worker.
_MOST_BYTES, _MOST_VALUES = 64 << 20, 1 << 26


def with_defaults(
    given: Mapping[str, Any], module: ModuleOp, size: int, is_driven: bool, target: Target
) -> dict[str, Any]:
    """`given` has the options that the user gave, for a module that came from a file of `size` bytes."""
    options = {name: value for name, value in given.items() if value is not None}
    options |= {"fixed_weights": "weights" in options, "fixed_state": "state_type" in options}
    wants_integers = options.get("activations") in ("int8", "int16", "mixed") or "xnnpack" not in target.runtimes
    if is_driven and wants_integers:
        raise QoptError(
            "a language model, or one with a driver, cannot have integer activations, and so runs on LiteRT only; "
            f"use {_RECIPE} and no --target"
        )
    if is_driven and (options.get("pin") or options.get("port") or options.get("io") == "uint8"):
        raise QoptError(
            "--pin, --port and --io uint8 need integer activations, which a language model, or one with a driver, "
            "cannot have; choose widths with --weights, --max-size, --state-type and --keep-float"
        )
    if "activations" not in options and (is_driven or "state_type" in options):
        has_integer_state = options.get("state_type") in ("int8", "int16")
        only_state = has_integer_state and not options.keys() & {"weights", "max_size"}
        options = {"activations": "float" if only_state else "dynamic", "state_type": "int8"} | options
    if options.get("activations") == "float" and "state_type" in options and "max_size" not in options:
        options.setdefault("weights", "float32")

    if not is_driven and "activations" not in options:
        _check_size(module, size)
    if is_driven and any(gives_logits(port.name) for entry in signatures_of(module) for port in entry.outputs):
        options.setdefault("metric", "kl")
    if is_driven and options.get("metric") == "kl":
        options.setdefault("metric_target", WRECKED_KL)
    return options


def _check_size(module: ModuleOp, size: int) -> None:
    """Nobody who left the choice to qopt wants to wait for it to run out of memory."""
    if size > _MOST_BYTES and is_language_model(signatures_of(module)):
        raise QoptError(f"this is a language model; give --data its tokens, as [sequences, tokens], with {_RECIPE}")
    if size > 4 * _MOST_BYTES or sum(map(elements, activations(module))) > _MOST_VALUES:
        raise QoptError(
            "searching for this model's integer activations would take many gigabytes; "
            "use --activations dynamic, or insist with --activations mixed"
        )
