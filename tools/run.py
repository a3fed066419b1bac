"""`qopt-run`: a module or model and data in; its outputs out."""

import sys

from qopt.tools import console
from qopt.tools.arguments import Parser, pairs


def main() -> None:
    console.run("qopt-run", lambda: run(sys.argv[1:]), collect_garbage=True)


def make_parser() -> Parser:
    parser = Parser("qopt-run", "Runs a module or model, quantized or not, step by step with its state.")
    add = parser.add_argument
    add("model", help="a .mlir, .tflite or .circle file, or - for standard input")
    add("--data", metavar="PATH", help="real values for the inputs, in any form that qopt-quantize takes")
    add("--state", action="append", metavar="IN=OUT", help="an input that this output feeds at the next step")
    add("-o", "--output", metavar="FILE.npz", help="write the outputs there, and do not print them")
    add(
        "--runtime",
        choices=["xnnpack", "builtin", "micro"],
        help="run the model on this (default: simulate the quantized types in float)",
    )
    return parser


def run(arguments: list[str]) -> int:
    """Runs the command in this process, and gives its exit status."""
    given = vars(make_parser().parse_args(arguments))
    from qopt import api

    given["state"] = pairs("--state", given.get("state", []))
    arrays = api.run(**given)
    if "output" not in given:
        for name, array in arrays.items():
            print(f"{name}: {array.dtype}{list(array.shape)}", array, sep="\n")
    return 0


if __name__ == "__main__":
    main()
