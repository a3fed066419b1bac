"""Models trained with quantization, whose scales are annotated and not measured.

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
