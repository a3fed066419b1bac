"""Array arithmetic on NumPy. Nothing here knows about IR."""

from qopt.numerics.affine import dequantize, quantize
from qopt.numerics.rounding import ROUNDINGS

__all__ = ["ROUNDINGS", "dequantize", "quantize"]
