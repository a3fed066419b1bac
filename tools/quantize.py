"""`qopt-quantize`: a float model and data in, an integer model out."""

import sys

from qopt.tools import console
from qopt.tools.arguments import Parser, add_data_arguments, pairs, write_json


def main() -> None:
    console.run("qopt-quantize", lambda: run(sys.argv[1:]), collect_garbage=True)


def make_parser() -> Parser:
    parser = Parser("qopt-quantize", "Turns a float model into an integer one whose state is integer too.")
    add = parser.add_argument
    add("model", help="a float .tflite, .circle or .mlir file")
    add("-o", "--output", required=True, metavar="FILE", help="where the quantized model goes")
    add_data_arguments(parser, required=False)
    add(
        "--activations",
        choices=["mixed", "int8", "int16", "dynamic", "float"],
        help="mixed, the default, is int8 with int16 only where the target needs it; dynamic and float need no data",
    )
    add(
        "--target-sqnr",
        type=float,
        metavar="DB",
        help="what every output must reach, or nothing is written (default: 20 for mixed, else 10)",
    )
    add("--pin", action="append", metavar="NAME=int8|int16", help="fix the width of a tensor or variable")
    add("--weights", choices=["int8", "int4", "float16"], help="how weights are stored (default: int8)")
    add(
        "--effort",
        choices=["low", "normal", "high"],
        help="minimum and maximum; a short search, the default; or a search of up to a minute",
    )
    add("--target", help="the runtimes that must run the result: all, the default, litert or micro")
    add("--io", choices=["integer", "float32", "uint8"], help="the type of inputs and outputs (default: integer)")
    add("--state-as-variables", action="store_true", help="move state pairs into variables within the model")
    add("--allow-float", action="store_true", help="leave float any op that has no integer kernel")
    add("--keep-float", metavar="REGEX", help="leave float the ops and variables whose kind or name matches")
    add("--dump-ir", metavar="FOLDER", help="write the IR of each stage there, for qopt to replay")
    return parser


def run(arguments: list[str]) -> int:
    """Runs the command in this process, and gives its exit status."""
    given = vars(make_parser().parse_args(arguments))
    from qopt.api import quantize
    from qopt.formats.destinations import check_destinations

    json_path = given.pop("json", None)
    check_destinations([given["output"], json_path], [given["model"], given.get("data")])
    given |= {name: pairs(f"--{name}", given[name]) for name in ("state", "pin") if name in given}
    summary = quantize(**given, progress=sys.stderr.isatty()).summary
    if json_path:
        write_json(json_path, summary.as_dict())
    if json_path != "-":
        print(summary, file=sys.stderr if given["output"] == "-" else sys.stdout)
    return 0


if __name__ == "__main__":
    main()
