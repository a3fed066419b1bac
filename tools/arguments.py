"""The arguments that `qopt-quantize` and `qopt-compare` share."""

import argparse
from typing import Any, NoReturn


class Parser(argparse.ArgumentParser):
    """Leaves out what the user does not give, so that defaults live in the API alone. Errors take one line."""

    def __init__(self, program: str, description: str) -> None:
        super().__init__(program, description=description, argument_default=argparse.SUPPRESS, allow_abbrev=False)

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: error: {message}; see --help\n")


def add_data_arguments(parser: Parser, required: bool) -> None:
    add = parser.add_argument
    add(
        "--data",
        required=required,
        metavar="PATH",
        help="a .npz keyed by input name, a .npy, or a folder with one such file for each sequence; "
        "arrays are [sequences, steps, *input] or [steps, *input]; for a language model, [sequences, tokens] or a .txt",
    )
    add("--tokenizer", metavar="FILE", help="the tokenizer.json for text (default: the one beside the model)")
    add(
        "--state",
        action="append",
        metavar="IN=OUT",
        help="an input that this output feeds at the next step; a * is any text, alike on both sides",
    )
    add("--json", nargs="?", const="-", metavar="FILE", help="write the report as JSON there, or to standard output")


def add_metric_arguments(parser: Parser, purpose: str) -> None:
    add = parser.add_argument
    add(
        "--metric",
        help=f"{purpose}: sqnr (signal to error), segmental[:length=N], top1, kl, detections[:cutoff=X,window=N], "
        "module:function or file.py:function",
    )
    add("--metric-target", type=float, metavar="X", help="what the metric must reach, in its own unit")
    add("--metric-output", action="append", metavar="NAME", help="an output that the metric is for (default: all)")


def pairs(flag: str, items: list[str]) -> dict[str, str]:
    from qopt.dialects.errors import QoptError

    found: dict[str, str] = {}
    for item in items:
        left, _, right = item.rpartition("=")
        if not left or not right:
            raise QoptError(f"{flag} '{item}' needs two names joined by '='")
        if found.setdefault(left, right) != right:
            raise QoptError(f"{flag} gives '{left}' both '{found[left]}' and '{right}'; keep one")
    return found


def write_json(path: str, report: dict[str, Any]) -> None:
    import json

    from qopt.formats import files

    files.write(path, [json.dumps(report, indent=2, allow_nan=False).encode(), b"\n"])
