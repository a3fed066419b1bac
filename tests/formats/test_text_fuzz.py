"""The cache in front of the grammar must never change what a text means, nor let bad text end in a traceback."""

import os
import random
import re

import pytest
from xdsl.parser import Parser
from xdsl.utils.exceptions import ParseError

from qopt.api import parse, to_text
from qopt.dialects.context import make_context
from qopt.dialects.errors import QoptError
from qopt.formats.text.op_parser import OpParser
from qopt.formats.text.parser import CachingParser

ROUNDS = int(os.environ.get("QOPT_FUZZ_ROUNDS", "150"))
TYPES = [
    "tensor<2xf32>",
    "tensor<f32>",
    "tensor<?x0x3xi32>",
    "tensor<*x!tf_type.resource>",
    "tensor<!tf_type.resource<tensor<2xf32>, tensor<1xi8>>>",
    "tensor<2x!quant.uniform<i8:f32, 0.5:-3>>",
    "tensor<2x!quant.uniform<i8<-127:127>:f32:0, {0.5, 0.25}>>",
    "tuple<i1, none>",
    "none",
    "!alias",
]
# Many of these hold the very separators that lines are cut at.
VALUES = [
    "1 : i32",
    "-2.5 : f32",
    "true",
    '"plain"',
    '"a, b = c"',
    '"}> : () -> ()"',
    '" loc(\\"x\\")"',
    '"// no comment"',
    '"é\\0A"',
    "[1, 2, [3]]",
    "{x = 1, y = {z}}",
    "@symbol",
    "(i32) -> i32",
    "array<i32: 1, 2>",
    "dense<[1.5, -2.0]> : tensor<2xf32>",
    "dense<7> : tensor<2x2xi8>",
    'dense<"0x0100000002000000"> : tensor<2xi32>',
    '#tfl<const_bytes : "0x00FF">',
    *TYPES,
]
SCRAPS = [*'%"<>{}()[],:=#!@^-?*x0\\\n \té', " loc(", "//", " -> ", "dense<", "%v0", "0x", "99999999999999999999"]


def dictionary(rng):
    return "{" + ", ".join(f"{key} = {rng.choice(VALUES)}" for key in rng.sample("abcd", rng.randrange(3))) + "}"


def random_text(rng):
    values, lines = [("%arg", "tensor<2xf32>")], []
    for index in range(rng.randrange(1, 8)):
        operands = rng.choices(values, k=rng.randrange(3))
        names, types = (", ".join(column) for column in zip(*operands, strict=True)) if operands else ("", "")
        results = rng.choices(TYPES, k=rng.randrange(3))
        line = f'"my.op"({names})' + rng.choice(["", f" <{dictionary(rng)}>"]) + rng.choice(["", f" {dictionary(rng)}"])
        line += f" : ({types}) -> " + (results[0] if len(results) == 1 else f"({', '.join(results)})")
        if rng.random() < 0.3:
            short = 'tfl.add %arg, %arg {fused_activation_function = "NONE"} : tensor<2xf32>'
            line, results = rng.choice([short, "arith.constant dense<[1.0, 2.0]> : tensor<2xf32>"]), ["tensor<2xf32>"]
        values += [(f"%v{index}#{number}", type_) for number, type_ in enumerate(results)]
        names = ["", f"%v{index} = ", f"%v{index}:2 = "][len(results)]
        lines.append(names + line + rng.choice(["", "", ' loc("a : (b")', '\n loc("f":1:2)', " // x : () -> ()"]))
    return "\n".join(["!alias = tensor<1xf16>", "func.func @f(%arg: tensor<2xf32>) {", *lines, "return", "}", ""])


def damaged(rng, text):
    for _ in range(rng.randrange(1, 3)):
        at = rng.randrange(len(text))
        text = text[:at] + rng.choice(["", rng.choice(SCRAPS)]) + text[at + rng.choice([0, 1, 1, 4]) :]
    return text


def outcome(parser_class, text):
    try:
        module = parser_class(make_context(), text, "f").parse_file()
    except ParseError as error:
        return error.msg, error.span.start
    return to_text(module, generic=True, debuginfo=True)


@pytest.mark.parametrize("seed", range(2))
def test_valid_text_means_what_it_does_to_stock_xdsl(seed):
    rng = random.Random(seed)
    for _ in range(ROUNDS):
        text = random_text(rng)
        assert to_text(parse(text)) == to_text(Parser(make_context(), text).parse_module()), text


@pytest.mark.parametrize("seed", range(4))
def test_damaged_text_gets_the_same_result_or_error_with_and_without_the_cache(seed):
    rng = random.Random(seed)
    for _ in range(ROUNDS):
        text = damaged(rng, random_text(rng))
        assert outcome(CachingParser, text) == outcome(OpParser, text), text


def test_damaged_text_gets_a_placed_error_or_prints_stably():
    rng = random.Random(0)
    for _ in range(3 * ROUNDS):
        text = damaged(rng, random_text(rng))
        try:
            printed = to_text(parse(text, "f"))
        except QoptError as error:
            assert re.match(r"f:\d+:\d+: ", str(error)), text
        else:
            assert to_text(parse(printed)) == printed, text


def test_printed_text_takes_the_fast_path(monkeypatch):
    slow, parse_operation = [], OpParser.parse_operation
    monkeypatch.setattr(OpParser, "parse_operation", lambda self: slow.append(op := parse_operation(self)) or op)
    with open(os.path.join(os.path.dirname(__file__), "../../examples/streaming.mlir")) as example:
        printed = to_text(parse(example.read()), debuginfo=True)
    slow.clear()
    parse(printed)
    assert [op.name for op in slow] == ["func.return", "func.func", "builtin.module"]
