"""Generated models and data for the timings."""

import subprocess
from pathlib import Path

import numpy as np
from measure import TOOLS

from qopt import api

REFERENCE = TOOLS / "reference-opt"
# The seed is not that of the shared checks, on which the code was profiled.
SEED = 7


class Inputs:
    """Each is made when first asked for."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.out = folder, folder / "out.tflite"

    def text(self, layers: int, channels: int) -> Path:
        """A chain of ring buffers, in variables, and convolutions."""
        path = self.folder / f"{layers}x{channels}.mlir"
        if not path.exists():
            path.write_bytes(subprocess.check_output([TOOLS / "streaming-mlir", *map(str, (layers, channels, SEED))]))
        return path

    def model(self, layers: int, channels: int) -> Path:
        path = self.text(layers, channels).with_suffix(".tflite")
        if not path.exists():
            subprocess.run([REFERENCE, path.with_suffix(".mlir"), "-o", path], check=True, capture_output=True)
        return path

    def cells(self, count: int, rows: int, channels: int) -> Path:
        """A chain of recurrent cells, each with a state pair of [1, rows, channels]."""
        path = self.folder / f"cells{count}x{rows}x{channels}.tflite"
        if not path.exists():
            api.save(api.parse(_cells(count, rows, channels)), path)
        return path

    def data(self, sequences: int, steps: int, *shape: int) -> Path:
        path = self.folder / f"data{sequences}x{steps}x{'x'.join(map(str, shape))}.npy"
        if not path.exists():
            np.save(path, np.random.default_rng(SEED).standard_normal((sequences, steps, *shape), np.float32))
        return path


def _cells(count: int, rows: int, channels: int) -> str:
    random, tensor = np.random.default_rng(SEED), f"tensor<1x{rows}x{channels}xf32>"
    matrix, plain = f"tensor<{channels}x{channels}xf32>", 'fused_activation_function = "NONE"'
    lines, last = ['%none = "tfl.no_value"() <{value}> : () -> none'], "%x"
    for cell in range(count):
        for name, operand, gain in (("a", last, 1.2), ("b", f"%h{cell}", 0.3)):
            weights = random.standard_normal((channels, channels), np.float32) * np.float32(gain / channels**0.5)
            lines += [
                f'%w{name}{cell} = arith.constant dense<"0x{weights.tobytes().hex()}"> : {matrix}',
                f'%{name}{cell} = "tfl.fully_connected"({operand}, %w{name}{cell}, %none) <{{{plain}, '
                f'keep_num_dims = true, weights_format = "DEFAULT"}}> : ({tensor}, {matrix}, none) -> {tensor}',
            ]
        lines += [
            f'%sum{cell} = "tfl.add"(%a{cell}, %b{cell}) <{{{plain}}}> : ({tensor}, {tensor}) -> {tensor}',
            f'%next_h{cell} = "tfl.tanh"(%sum{cell}) : ({tensor}) -> {tensor}',
        ]
        last = f"%next_h{cell}"
    lines.append(f'%y = "tfl.add"({last}, %x) <{{{plain}}}> : ({tensor}, {tensor}) -> {tensor}')
    inputs, outputs = ["x", *(f"h{cell}" for cell in range(count))], ["y", *(f"next_h{cell}" for cell in range(count))]
    names = f'inputs = "{",".join(inputs)}", outputs = "{",".join(outputs)}"'
    types = ", ".join([tensor] * len(outputs))
    return "\n".join(
        [
            f"func.func @main({', '.join(f'%{name}: {tensor}' for name in inputs)}) -> ({types})",
            f"attributes {{tf.entry_function = {{{names}}}}} {{",
            *lines,
            f"return {', '.join(f'%{name}' for name in outputs)} : {types}",
            "}",
        ]
    )
