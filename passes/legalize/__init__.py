"""Rewrites into ops that a target has integer kernels for."""

PASSES = ("expand-for-integer", "lower-to-levels", "lower-to-lookup", "recover-slice-updates")
