"""Chooses each tensor's scale and zero point."""

PASSES = ("default-quant", "merge-layers")
