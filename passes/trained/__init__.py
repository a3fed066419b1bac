"""Quantization-aware training, where scales are annotated and not calibrated.

In order: -lower-quant-annotations, -propagate-qsv, -bias-quantizer, -fuse-qdq, -modify-io-nodes.
"""

PASSES = (
    "lower-quant-annotations",
    "propagate-qsv",
    "bias-quantizer",
    "fuse-qdq",
    "modify-io-nodes",
    "pin-ops-with-side-effects",
)
