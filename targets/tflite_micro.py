"""What every build of TFLite Micro shares. The vendors' targets start from this."""

from qopt.targets.processor import measured
from qopt.targets.target import Form, Target

PORTABLE_KERNELS = Target(
    "tflite-micro",
    "TFLite Micro",
    kernels=lambda kernels: kernels.micro,
    # LiteRT's own kernels round alike and are much faster, so they measure the error.
    runtimes=("builtin", "micro"),
    avoids=frozenset(
        (
            Form.DYNAMIC_SHAPES,
            Form.HYBRID_KERNELS,
            Form.PER_AXIS_DEQUANTIZE,
            Form.PER_CHANNEL_INT4_DENSE,
            Form.LONG_CONCATENATION,
            Form.PADDED_SPACE_TO_BATCH,
            Form.RUN_TIME_STRIDED_SLICE,
            Form.REDUCE_ANY,
            Form.INT64,
            Form.MOVED_INTEGERS,
            Form.RECENT_KERNELS,
        )
    ),
    processors=(measured("portable", "portable kernels on Cortex-M4"),),
)
