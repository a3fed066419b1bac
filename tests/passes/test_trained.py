"""The route for models trained with quantization computes what their annotations say, on every runtime."""

import numpy as np
import pytest
from random_graphs import AnnotatedGraph
from runtimes import RUNTIMES, run_steps
from test_meaning import SmoothGraph, runnable

from qopt.api import parse, run_passes, to_text

ROUTE = "lower-quant-annotations,propagate-qsv,bias-quantizer,fuse-qdq"


class SmoothAnnotatedGraph(AnnotatedGraph, SmoothGraph):
    def observe(self, value, always=False):
        steps = 2**7 if self.dtype == "i8" else 2**15
        return self.annotate(value, [self.random.choice((3, 4, 6)) / steps])


@pytest.mark.parametrize("dtype", ["i8", "i16"])
def test_random_graphs_keep_their_meaning(dtype):
    fused = 0
    for seed in range(40):
        text = SmoothAnnotatedGraph(seed, dtype).text
        steps = np.random.default_rng(seed).uniform(-2, 2, (6, 2, 1, 2, 2, 3)).astype(np.float32)
        expected = run_steps(runnable(run_passes(parse(text), "lower-quant-annotations")), "builtin", steps)
        module = runnable(run_passes(parse(text), ROUTE))
        fused += sum(op.name == "tfl.conv_2d" and "quant" in str(op.result_types[0]) for op in module.walk())
        for runtime in RUNTIMES:
            if runtime == "micro" and has_dequantized_channels(module):
                continue
            for found, wanted in zip(run_steps(module, runtime, steps), expected, strict=True):
                assert np.sqrt(np.mean((found - wanted) ** 2)) < 0.06, (seed, runtime, to_text(module))
    assert fused >= 3


def has_dequantized_channels(module):
    """Weights that stay dequantized along an axis, which TFLite Micro refuses."""
    return any(op.name == "tfl.dequantize" and "{" in str(op.operand_types[0]) for op in module.walk())
