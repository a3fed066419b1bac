"""The command line of `qopt`. As in MLIR, a flag takes one dash or two, and any other flag names a pass."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

from qopt.dialects.errors import QoptError
from qopt.passes.pipeline import TRUTH

# Flags that are on or off, by the names that users type.
SWITCHES = {
    "split-input-file": "Treat each part between '// -----' lines as a file of its own",
    "verify-diagnostics": "Succeed if the diagnostics are those in 'expected-error {{...}}' comments",
    "verify-each": "Verify after each pass, not only after the last",
    "mlir-print-ir-before-all": "Print the IR to standard error before each pass",
    "mlir-print-ir-after-all": "Print the IR to standard error after each pass",
    "mlir-print-op-generic": "Print every op in the generic form",
    "mlir-print-debuginfo": "Print locations",
    "mlir-print-local-scope": "Print no aliases (always so)",
    "allow-unregistered-dialect": "Let ops of unknown dialects pass through (always so)",
    "mlir-timing": "Print the time of each step to standard error",
    "help": "Show this help",
    "version": "Show the version",
}
# Flags that take a value, and what they call it.
VALUED = {
    "o": ("FILE", "Write here, not to standard output; .tflite and .circle get a flatbuffer"),
    "pass-pipeline": ("TEXT", "Run passes given as 'builtin.module(quantize{a=b c=d},cse)'"),
    "load": ("FILE.py", "Add the passes and dialects that a Python file defines"),
}
VERIFY_SEMANTICS = "verify-semantics"
VERIFY_SEMANTICS_HELP = (
    '[="data=PATH state=IN=OUT,..."]',
    "Run the module before and after each pass, by default on random inputs, and fail if an output moves too far",
)


class PassFlag(NamedTuple):
    """A pass and its options or, with no name, a whole pipeline."""

    name: str | None
    text: str


class Semantics(NamedTuple):
    """The options of -verify-semantics."""

    data: str | None
    state: dict[str, str]


@dataclass
class Flags:
    input: str = "-"
    output: str = "-"
    switches: set[str] = field(default_factory=set)
    loads: list[str] = field(default_factory=list)
    passes: list[PassFlag] = field(default_factory=list)
    semantics: Semantics | None = None


def parse_flags(arguments: list[str]) -> Flags:
    flags, inputs, remaining = Flags(), [], iter(arguments)
    for argument in remaining:
        name, equals, value = argument.removeprefix("-").removeprefix("-").partition("=")
        name = {"h": "help", "output": "o"}.get(name, name)
        if argument == "--":
            inputs += remaining
        elif argument == "-" or not argument.startswith("-"):
            inputs.append(argument)
        elif name in SWITCHES and _is_on(name, value):
            flags.switches.add(name)
        elif name in SWITCHES:
            flags.switches.discard(name)
        elif name == VERIFY_SEMANTICS:
            flags.semantics = _semantics(value)
        elif name in VALUED:
            _set_value(flags, name, value if equals else next(remaining, ""))
        else:
            flags.passes.append(PassFlag(name, value))
    if len(inputs) > 1:
        raise QoptError(f'expected one input, but got {", ".join(map(repr, inputs))}; write options as -pass="a=b c=d"')
    flags.input = inputs[0] if inputs else "-"
    return flags


def _semantics(text: str) -> Semantics:
    items = [item.partition("=") for item in re.split(r"\s+(?=\w+=)", text.strip()) if item]
    options = {name: value for name, _, value in items}
    pairs = [pair.rpartition("=") for pair in options.get("state", "").split(",") if pair]
    if options.keys() - {"data", "state"} or not all(options.values()) or not all(map(all, pairs)):
        raise QoptError(f"-{VERIFY_SEMANTICS} takes data=PATH and state=IN=OUT,..., not '{text}'")
    return Semantics(options.get("data"), {target: source for target, _, source in pairs})


def _is_on(name: str, value: str) -> bool:
    if value.lower() not in TRUTH:
        raise QoptError(f"-{name} takes true or false, not '{value}'")
    return TRUTH[value.lower()]


def _set_value(flags: Flags, name: str, value: str) -> None:
    if not value:
        raise QoptError(f"-{name} needs a value: -{name} {VALUED[name][0]}")
    if name == "o":
        flags.output = value
    elif name == "load":
        flags.loads.append(value)
    else:
        flags.passes.append(PassFlag(None, value))
