"""Scales and zero points."""

PASSES = ("default-quant", "merge-layers")
