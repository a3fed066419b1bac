"""Espressif's kernels, in esp-tflite-micro 1.3.3 and later."""

from dataclasses import replace

from qopt.targets.processor import measured
from qopt.targets.target import Form
from qopt.targets.tflite_micro import PORTABLE_KERNELS

ESP_NN = replace(
    PORTABLE_KERNELS,
    name="esp-nn",
    description="TFLite Micro with ESP-NN",
    avoids=PORTABLE_KERNELS.avoids
    | {Form.PER_CHANNEL_INT8_DENSE, Form.PER_CHANNEL_INT16_DENSE, Form.GROUPED_INT8_CONVOLUTION, Form.SOFTMAX_RANKS},
    processors=(measured("esp-nn", "ESP-NN's generic C, counted on Cortex-M4"),),
)
