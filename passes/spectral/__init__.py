"""Expressions whose parts span more than 16 bits, though the whole does not."""

PASSES = ("fuse-functions", "take-roots")
