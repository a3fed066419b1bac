"""Smaller weights, with no calibration data."""

PASSES = ("prepare-quantize-dynamic-range",)
