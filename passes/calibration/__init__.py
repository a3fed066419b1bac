"""Calibration."""

PASSES = ("calibrate",)
