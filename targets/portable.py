"""The default: one model for LiteRT and TFLite Micro alike."""

from qopt.targets.litert import LITERT
from qopt.targets.micro import MICRO
from qopt.targets.target import Target

ALL = Target(
    "all",
    "both LiteRT and TFLite Micro",
    kernels=lambda kernels: tuple(bits for bits in LITERT.kernels(kernels) if bits in MICRO.kernels(kernels)),
    runtimes=("xnnpack", "builtin", "micro"),
    avoids=LITERT.avoids | MICRO.avoids,
    resizes=True,
    processors=LITERT.processors + MICRO.processors,
)
