"""Simulating quantization.

A module's quantized types as float arithmetic, its results on data, and whether a pass keeps them.
"""

PASSES = ("quantize-state", "simulate-quantization")
