"""Smaller weights, with no calibration data."""

PASSES = ("compress-weights", "prepare-quantize-dynamic-range")
