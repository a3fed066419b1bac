"""TFLite Micro."""

from qopt.targets.target import Form, Target

MICRO = Target(
    "micro",
    "TFLite Micro",
    kernels=lambda kernels: kernels.micro,
    # LiteRT's own kernels round alike and are much faster, so they measure the error.
    runtimes=("builtin", "micro"),
    avoids=frozenset(Form),
)
