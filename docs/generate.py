"""Writes the pages that are made from the code: python docs/generate.py"""

import inspect
from collections.abc import Iterator
from pathlib import Path

from qopt.dialects import tfl
from qopt.dialects.traits import Compares, FixedOutput, Kernels, Pointwise, Recurrent, SameScale, Weighted
from qopt.passes.legalize.cells import CELLS
from qopt.passes.legalize.identities import CHEAP, COSTLY
from qopt.passes.pipeline import option_fields
from qopt.passes.registry import Registry
from qopt.tools.driver.help import option_help

NOTICE = "<!-- Written by docs/generate.py from the code. Change that, and run it again. -->\n"

OPERATORS_PREFACE = """\
# Operators

How `qopt-quantize` makes each operator integer, by target and activation width. The default target, `all`, needs both
runtimes' columns. Variables, `WHILE`, `IF` and calls carry any type. Any other builtin or custom operator imports and
exports, but stays float, which takes `--allow-float`.

| Entry | Meaning |
| --- | --- |
| kernel | The runtime's own integer kernel |
| rewrite | `-expand-for-integer` turns it into other operators. That may need static shapes or a constant operand |
| table | `-lower-to-lookup` turns it into a table, if all its operands but one are constant scalars |
| levels | `-lower-to-levels` makes it work on the stored integers |
| int8 | It stays at 8 bits within a 16-bit model, and the summary says so |

| Operator | LiteRT int8 | LiteRT int16 | Micro int8 | Micro int16 | Constraint |
| --- | --- | --- | --- | --- | --- |"""

CONSTRAINTS = {
    SameScale: "one scale in and out",
    FixedOutput: "fixed output range",
    Weighted: "weights and bias",
    Recurrent: "state in place",
}


def passes() -> Iterator[str]:
    yield "# Passes\n"
    yield 'Run one as `qopt in.mlir -NAME="option=value ..."`. As `-tfl-NAME` it gives LiteRT\'s answer, even'
    yield "[where that is wrong](litert-differences.md)."
    for title, group in Registry().groups().items():
        yield f"\n## {title.removesuffix('.')}"
        for name, pass_class in group.items():
            yield f"\n### `-{name}`\n\n{inspect.getdoc(pass_class)}"
            if options := option_fields(pass_class):
                yield "\n| Option | Effect |\n| --- | --- |"
            for option, field in options.items():
                effect = option_help(pass_class, field).replace("|", r"\|")
                yield f"| `{option}` | {effect} |"


def operators() -> Iterator[str]:
    yield OPERATORS_PREFACE
    classes = [op for op in map(tfl.op_class, tfl.op_names()) if op.builtin_name()]
    for op in sorted(classes, key=lambda op: op.builtin_name() or ""):
        kernels = op.get_trait(Kernels) or Kernels((), ())
        ways = [way(op, widths, bits) for widths in (kernels.litert, kernels.micro) for bits in (8, 16)]
        if any(ways):
            constraint = ", ".join(text for kind, text in CONSTRAINTS.items() if op.get_trait(kind))
            yield f"| {op.builtin_name()} | {' | '.join(entry or 'float' for entry in ways)} | {constraint} |"


def way(op: type[tfl.TflOp], widths: tuple[int, ...], bits: int) -> str:
    if bits in widths:
        return "kernel"
    is_rewritten = any(op.name in rules for rules in (CHEAP, COSTLY, CELLS))
    ways = {"rewrite": is_rewritten, "table": op.get_trait(Pointwise), "levels": op.get_trait(Compares)}
    return " or ".join(name for name, applies in ways.items() if applies) or ("int8" if widths else "")


def pages() -> dict[Path, str]:
    folder = Path(__file__).parent
    return {folder / f"{page.__name__}.md": "\n".join([NOTICE, *page(), ""]) for page in (passes, operators)}


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")
