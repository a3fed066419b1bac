"""LiteRT, with its own kernels and with XNNPACK."""

from qopt.targets.processor import measured
from qopt.targets.target import Target

LITERT = Target(
    "litert",
    "LiteRT",
    kernels=lambda kernels: kernels.litert,
    runtimes=("xnnpack", "builtin"),
    resizes=True,
    processors=(measured("xnnpack", "XNNPACK on x86-64"),),
)
