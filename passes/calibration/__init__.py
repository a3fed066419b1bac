"""Runs a float model on data, and records the range of each tensor."""

PASSES = ("calibrate",)
