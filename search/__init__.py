"""Chooses ranges, widths and roundings by the error in the model's outputs, and checks the result."""
