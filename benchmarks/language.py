"""Quantizes SmolLM2-135M by each recipe, and scores it on other text. Prints a Markdown table.

python benchmarks/language.py [FLOAT.tflite]
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from measure import SHARED, TOOLS, print_header, print_row, require_shared, usage

RECIPES = "", "--max-size 93MB", "--max-size 79MB", "--state-type int8"


def print_recipe(flags: str, model: Path, out: Path) -> None:
    name = f"`{flags}`" if flags else "None"
    spent = usage(["qopt-quantize", model, "--data", SHARED / "lm" / "calibration.npy", *flags.split(), "-o", out])
    if spent is None:
        return print_row(name, "fails")
    score = json.loads(subprocess.run([TOOLS / "lm-score", model, out], check=True, capture_output=True).stdout)
    quality = f"{score['megabytes']:.0f}", f"{score['kl']:.2g}", f"{score['top1']:.0f}%"
    speedup = score["tokens_per_second"] / score["float_tokens_per_second"]
    print_row(name, *quality, f"{spent.seconds:.0f} s", f"{spent.megabytes / 1024:.1f} GB", f"{speedup:.1f}")


def main() -> None:
    require_shared()
    with tempfile.TemporaryDirectory() as folder:
        model = Path(sys.argv[1]) if sys.argv[1:] else Path(folder, "float.tflite")
        if not sys.argv[1:]:
            subprocess.run([TOOLS / "make-lm", model], check=True, capture_output=True)
        print_header("Flags", "MB", "KL", "Top-1", "Time", "Memory", "Decoding, times faster")
        for flags in RECIPES:
            print_recipe(flags, model, Path(folder, "quantized.tflite"))


if __name__ == "__main__":
    main()
