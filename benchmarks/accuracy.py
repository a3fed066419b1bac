"""Scores qopt on the zoo's evaluation data, on the worst of three runtimes. Prints Markdown tables.

python benchmarks/accuracy.py [zoo] [mixed] [ablation] [long]
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from measure import TOOLS, ZOO, print_header, print_row, require_shared

from qopt import api
from qopt.search.config import EFFORTS

TIMES_AS_LONG = 50
NO_FLOOR = -100  # The tables show poor results too.


def quantized(case: Path, **options: Any) -> api.Quantized:
    state = json.loads((case / "case.json").read_text())["state"]
    floor = {"target_sqnr": NO_FLOOR} if "activations" in options else {}
    return api.quantize(case / "model.tflite", case / "calibration.npz", state=state, **options, **floor)


def score(case: Path, result: api.Quantized) -> float:
    with tempfile.NamedTemporaryFile(suffix=".tflite") as file:
        result.save(file.name)
        report = subprocess.run([TOOLS / "score", case, file.name], check=True, capture_output=True).stdout
    return min(json.loads(report)["sqnr_db"].values())


def best_peer(case: Path, bits: int) -> float | None:
    """Of the peers that leave no float op, each on the worst runtime that runs its model."""
    rows = [row for name, row in json.loads((case / "peers.json").read_text()).items() if name.endswith(f"/{bits}")]
    figures = [row["sqnr_db"].values() for row in rows if "failed" not in row and not row["float_ops"]]
    working = [[figure for figure in row if not isinstance(figure, str)] for row in figures]
    return max((min(row) for row in working if row), default=None)


def zoo(cases: list[Path]) -> None:
    columns = [(8, "low"), (8, "normal"), (8, "high"), (16, "normal"), (16, "high")]
    print_header("Case", "Peer, int8", "Low", "Normal", "High", "Peer, int16", "Normal", "High")
    leads: list[list[float]] = [[] for _ in columns]
    for case in cases:
        peers = {bits: best_peer(case, bits) for bits in (8, 16)}
        ours = [score(case, quantized(case, activations=f"int{bits}", effort=effort)) for bits, effort in columns]
        for column, figure, (bits, _) in zip(leads, ours, columns, strict=True):
            column += [] if (peer := peers[bits]) is None else [figure - peer]
        print_row(f"`{case.name}`", peers[8] or "fails", *ours[:3], peers[16] or "fails", *ours[3:])
    means = [f"{np.mean(column):+.1f}" for column in leads]
    print_row("Mean lead", "", *means[:3], "", *means[3:])


def mixed(cases: list[Path]) -> None:
    shares = "int16 arithmetic", "int16 state"
    print_header("Case", "No flags", *shares, "Target 30 dB", *shares)
    for case in cases:
        cells = []
        for result in (quantized(case), quantized(case, target_sqnr=30)):
            summary = result.summary
            cells += [score(case, result), f"{summary.int16_arithmetic_share:.0%}", f"{summary.int16_state_share:.0%}"]
        print_row(f"`{case.name}`", *cells)


def ablation(cases: list[Path]) -> None:
    def scores(**options: Any) -> np.ndarray:
        return np.array([score(case, quantized(case, activations="int8", **options)) for case in cases])

    print_header("Without", "Mean change", "Worst change", "Where")
    for effort, methods in (("normal", EFFORTS["normal"].methods - {"double"}), ("high", {"carry", "dither"})):
        whole = scores(effort=effort)  # `double` is left out, as it is for int16.
        for method in sorted(methods):
            change = scores(effort=effort, without=frozenset([method])) - whole
            name = f"`{method}`" + (", at high effort" if effort == "high" else "")
            print_row(name, f"{change.mean():+.1f}", f"{change.min():+.1f}", f"`{cases[change.argmin()].name}`")


def long(cases: list[Path]) -> None:
    """The evaluation sequences, run back to back and over again with no reset."""
    print_header("Case", "Steps", "First fifth", "Last fifth")
    for case in cases:
        [(name, data)] = np.load(case / "evaluation.npz").items()
        result = quantized(case)
        if data.shape[1] > 1 and result.summary.states:
            stream = np.resize(data, (TIMES_AS_LONG * data.shape[1], *data.shape[2:]))
            drift = api.compare(case / "model.tflite", result.model, {name: stream}).over_time
            fifths = np.array_split([10 ** (-span.sqnr_db / 10) for span in drift if span.sqnr_db], 5)
            print_row(
                f"`{case.name}`", f"{len(stream):,}", *(f"{-10 * np.log10(fifths[i].mean()):.1f}" for i in (0, 4))
            )


if __name__ == "__main__":
    require_shared()
    tables = {table.__name__: table for table in (zoo, mixed, ablation, long)}
    for name in sys.argv[1:] or tables:
        tables[name](sorted(ZOO.iterdir()))
