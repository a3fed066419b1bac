"""`qopt-compare`: a float model, a quantized one and data in; where accuracy goes out."""

import math
import os
import sys

from qopt.tools import console
from qopt.tools.arguments import Parser, add_data_arguments, add_metric_arguments, pairs, write_json


def main() -> None:
    console.run("qopt-compare", lambda: run(sys.argv[1:]), collect_garbage=True)


def make_parser() -> Parser:
    parser = Parser("qopt-compare", "Shows where a quantized model, from any tool, loses accuracy.")
    add = parser.add_argument
    add("original", help="the .tflite, .circle or .mlir file to measure against, usually float")
    add("quantized", help="another form of it")
    add_data_arguments(parser, required=True)
    add(
        "--runtime",
        choices=["xnnpack", "builtin", "micro"],
        help="what runs the quantized model (default: xnnpack, or a simulation for text that it cannot run)",
    )
    add("--min-sqnr", type=decibels, metavar="DB", help="exit with 1 if the output signal to error ratio is lower")
    add_metric_arguments(parser, "exit with 1 if this misses its target")
    add("--html", metavar="FILE", help="write a page with plots there; needs the html extra")
    return parser


def decibels(text: str) -> float:
    """NaN would let every model through the gate."""
    if not math.isfinite(number := float(text)):
        raise ValueError(text)
    return number


def run(arguments: list[str]) -> int:
    """Runs the command in this process, and gives its exit status."""
    given = vars(make_parser().parse_args(arguments))
    from qopt.api import compare
    from qopt.compare.page import check_can_plot
    from qopt.dialects.errors import QoptError
    from qopt.formats import files
    from qopt.formats.destinations import check_destinations
    from qopt.runtime.objective import STRICT_DB
    from qopt.runtime.user_metrics import SIGNAL_TO_ERROR

    json_path, html_path, least = (given.pop(name, None) for name in ("json", "html", "min_sqnr"))
    if least is None and given.get("metric") == SIGNAL_TO_ERROR:
        least = STRICT_DB
    models = given["original"], given["quantized"]
    check_destinations([json_path, html_path], [*models, given["data"], given.get("tokenizer")])
    if html_path:
        check_can_plot()
    given["state"] = pairs("--state", given.get("state", []))
    report = compare(**given, progress=sys.stderr.isatty())
    if html_path:
        title = " against ".join(map(os.path.basename, reversed(models)))
        files.write(html_path, [report.as_html(title).encode()])
    if json_path:
        write_json(json_path, report.as_dict())
    if "-" not in (json_path, html_path):
        print(report)
    if least is not None and report.sqnr_db < least:
        raise QoptError(f"the signal to error ratio, {report.sqnr_db:g} dB, is below --min-sqnr {least:g}")
    if report.metric and not report.metric.target_met:
        raise QoptError(f"the metric misses its target; {report.metric}")
    return 0


if __name__ == "__main__":
    main()
