"""Cadence's kernels for Xtensa DSPs. Their HiFi and Vision code is not measured: costs are the portable kernels'."""

from dataclasses import replace

from qopt.targets.target import Form
from qopt.targets.tflite_micro import PORTABLE_KERNELS

XTENSA = replace(
    PORTABLE_KERNELS,
    name="xtensa",
    description="TFLite Micro with the Xtensa kernels",
    avoids=PORTABLE_KERNELS.avoids
    | {Form.PER_CHANNEL_INT8_DENSE, Form.PER_CHANNEL_INT16_DENSE, Form.FUSED_TRANSPOSE_CONV},
)
