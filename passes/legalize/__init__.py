"""Legalization for integer kernels."""

PASSES = ("expand-for-integer", "lower-to-levels", "lower-to-lookup", "recover-slice-updates")
