"""`qopt --help`, made from the flags, and from the passes' docstrings and options."""

import dataclasses
import inspect
import textwrap
from importlib.metadata import version
from typing import Any

from xdsl.passes import ModulePass

from qopt.passes.pipeline import describe, option_fields, option_type
from qopt.passes.registry import Registry
from qopt.tools.driver.flags import SWITCHES, VALUED, VERIFY_SEMANTICS, VERIFY_SEMANTICS_HELP

_USAGE = """\
usage: qopt [INPUT] [-PASS[="OPTION=VALUE ..."]]... [FLAG]... [-o OUTPUT]

Reads MLIR text, a .tflite or a .circle (by default from standard input), runs passes in the order given, and
writes the result. Flags and passes take one dash or two. As -tfl-NAME, a built-in pass gives LiteRT's answer,
even where that is wrong."""


def version_text() -> str:
    return f"qopt {version('qopt')}"


def help_text(registry: Registry) -> str:
    lines = [_USAGE, "", "Flags:"]
    lines += [_row(f"  -{name} {value}", text) for name, (value, text) in VALUED.items()]
    lines.append(_row(f"  -{VERIFY_SEMANTICS}{VERIFY_SEMANTICS_HELP[0]}", VERIFY_SEMANTICS_HELP[1]))
    lines += [_row(f"  -{name}", text) for name, text in SWITCHES.items()]
    for title, passes in registry.groups().items():
        lines += ["", f"{title.removesuffix('.')}:"]
        for name, pass_class in passes.items():
            lines.append(_row(f"  -{name}", (inspect.getdoc(pass_class) or "").partition("\n\n")[0]))
            for option, field in option_fields(pass_class).items():
                lines.append(_row(f"      {option}", option_help(pass_class, field)))
    return "\n".join(lines)


def option_help(pass_class: type[ModulePass], field: dataclasses.Field[Any]) -> str:
    facts, default = describe(option_type(pass_class, field)), field.default
    if default not in (dataclasses.MISSING, None, (), ""):
        text = ",".join(map(str, default)) if isinstance(default, tuple) else str(default)
        facts += f"; default {text.lower() if isinstance(default, bool) else text}"
    return f"{field.metadata.get('help', '')} [{facts}]".strip()


def _row(term: str, text: str) -> str:
    margin = " " * 36
    body = textwrap.fill(text, 118, initial_indent=margin, subsequent_indent=margin, break_on_hyphens=False)
    return f"{term}\n{body}" if len(term) >= len(margin) - 1 else term + body[len(term) :]
