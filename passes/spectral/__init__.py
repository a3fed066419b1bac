"""Spectral front ends, whose squares do not fit 16 bits."""

PASSES = ("fuse-functions", "take-roots")
