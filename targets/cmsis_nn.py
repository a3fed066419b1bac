"""Arm's kernels for Cortex-M."""

from dataclasses import replace

from qopt.targets.processor import measured
from qopt.targets.target import Form
from qopt.targets.tflite_micro import PORTABLE_KERNELS

CORTEX_M4 = measured("cortex-m4", "Cortex-M4")
CORTEX_M55 = measured("cortex-m55", "Cortex-M55")

CMSIS_NN = replace(
    PORTABLE_KERNELS,
    name="cmsis-nn",
    description="TFLite Micro with CMSIS-NN",
    avoids=PORTABLE_KERNELS.avoids
    | {
        Form.PER_CHANNEL_INT16_DENSE,
        Form.DENSE_RANKS,
        Form.HIGH_RANKS,
        Form.IDLE_TRANSPOSE,
        Form.LONG_TRANSPOSE,
        Form.TWICE_BROADCAST_EXTREMES,
        Form.GROUPED_INT16_CONVOLUTION,
        Form.FUSED_TRANSPOSE_CONV,
        Form.UNEVEN_TRANSPOSE_CONV,
        Form.ROW_CONVOLUTION,
        Form.LONG_INT16_SUMS,
        Form.INT4_DEPTHWISE,
        Form.SOFTMAX_OF_ONE,
        Form.STREAMING_FUSED_LSTM,
    },
    processors=(CORTEX_M4, CORTEX_M55),
)
CMSIS_NN_M4 = replace(CMSIS_NN, name="cmsis-nn-m4", processors=(CORTEX_M4,))
CMSIS_NN_M55 = replace(CMSIS_NN, name="cmsis-nn-m55", processors=(CORTEX_M55,))
