"""Fitting a model to a device.

Its ports, forms of ops that the device's kernels get right, and of those the cheapest.
"""

PASSES = (
    "avoid-forms",
    "choose-forms",
    "deinterleave",
    "drop-initializer",
    "fit-to-device",
    "fix-ports",
    "fix-shapes",
    "flatten-vectors",
    "plan-ports",
    "protect-buffers",
    "unroll-loops",
    "unroll-lstm",
)
