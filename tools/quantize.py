"""`qopt-quantize`: a float model and data in, an integer model out."""

import argparse
import re
import sys

from qopt.tools import console
from qopt.tools.arguments import Parser, add_data_arguments, add_metric_arguments, pairs, write_json

_MULTIPLES = {"": 1, "k": 1000, "M": 1000**2, "G": 1000**3, "Ki": 1024, "Mi": 1024**2, "Gi": 1024**3}


def main() -> None:
    console.run("qopt-quantize", lambda: run(sys.argv[1:]), collect_garbage=True)


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",")]


def _amount(text: str) -> int:
    match = re.fullmatch(r"(\d{1,15}(?:\.\d+)?) ?(k|M|G|Ki|Mi|Gi|)B?", text)
    if match is None:
        raise argparse.ArgumentTypeError(f"'{text}' is not a number such as 65536, 64Ki, 300k or 93MB")
    return round(float(match[1]) * _MULTIPLES[match[2]])


def make_parser() -> Parser:
    parser = Parser(
        "qopt-quantize", "Quantizes a float model, with its state. For a language model, its weights and KV cache."
    )
    add = parser.add_argument
    add("model", help="a float .tflite, .circle or .mlir file")
    add(
        "-o",
        "--output",
        required=True,
        metavar="FILE",
        help="the quantized model; a .cc or .h name gives C and a header",
    )
    add_data_arguments(parser, required=False)
    add_metric_arguments(parser, "the measure of accuracy")
    add = parser.add_argument_group("types and accuracy").add_argument
    add(
        "--activations",
        choices=["mixed", "int8", "int16", "dynamic", "float"],
        help="mixed, the default, is int8 with int16 only where the target needs it; dynamic and float need no data; "
        "a language model gets dynamic, with an int8 cache",
    )
    add(
        "--target-sqnr",
        type=float,
        metavar="DB",
        help="the signal to error ratio that every output must reach, or nothing is written "
        "(default: 20 for mixed with no budget, else 10)",
    )
    add("--pin", action="append", metavar="NAME=int8|int16", help="fix the width of a tensor or variable")
    add("--weights", choices=["int8", "int4", "float16", "float32"], help="how weights are stored (default: int8)")
    add(
        "--state-type",
        choices=["int8", "int16", "float32"],
        help="how state is stored beside float or dynamic activations; given alone, nothing else is quantized",
    )
    add(
        "--effort",
        choices=["low", "normal", "high"],
        help="min/max calibration; a short search, the default; or a search of up to a minute",
    )
    add = parser.add_argument_group("devices and budgets").add_argument
    add(
        "--target",
        help="what must run the result: all, the default, litert, micro, cmsis-nn, cmsis-nn-m4, cmsis-nn-m55, esp-nn, "
        "xtensa, esphome, ethos-u55, ethos-u85, or one from --load",
    )
    add("--load", action="append", metavar="FILE.py", help="run a file that adds targets")
    add("--operators", type=_names, metavar="OP,...", help="use only these operators, as in CONV_2D,ADD")
    add("--max-size", type=_amount, metavar="BYTES", help="the largest file to write, as in 300000, 300k or 93MB")
    add("--max-arena", type=_amount, metavar="BYTES", help="the largest arena to need")
    add("--max-instructions", type=_amount, metavar="N", help="the most instructions for a step, on a CPU")
    add("--max-cycles", type=_amount, metavar="N", help="the most cycles for a step, on an NPU")
    add = parser.add_argument_group("the written model").add_argument
    add(
        "--port",
        action="append",
        metavar="NAME=TYPE[:SCALE[:ZERO_POINT]]",
        help="fix an input or output, as in x=int8:26/256:-128 or y=float32",
    )
    add("--io", choices=["integer", "float32", "uint8"], help="the type of inputs and outputs (default: integer)")
    add("--state-as-variables", action="store_true", help="move state pairs into variables within the model")
    add("--allow-float", action="store_true", help="leave float any op that has no integer kernel")
    add("--keep-float", metavar="REGEX", help="leave float the ops and variables whose kind or name matches")
    add("--dump-ir", metavar="FOLDER", help="write the IR of each stage there, for qopt to replay")
    return parser


def run(arguments: list[str]) -> int:
    """Runs the command in this process, and gives its exit status."""
    given = vars(make_parser().parse_args(arguments))
    from qopt.api.quantization import destinations, quantize
    from qopt.formats.destinations import check_destinations
    from qopt.passes.registry import Registry
    from qopt.targets import find_target

    loaded = given.pop("load", [])
    for path in loaded:
        Registry().load(path)
    json_path = given.pop("json", None)
    outputs = destinations(given["output"], find_target(given.get("target", "all")))
    check_destinations([*outputs, json_path], [given["model"], given.get("data"), given.get("tokenizer"), *loaded])
    given |= {name: pairs(f"--{name}", given[name]) for name in ("state", "pin", "port") if name in given}
    summary = quantize(**given, progress=sys.stderr.isatty()).summary
    if json_path:
        write_json(json_path, summary.as_dict())
    if json_path != "-":
        print(summary, file=sys.stderr if given["output"] == "-" else sys.stdout)
    return 0


if __name__ == "__main__":
    main()
