"""Array arithmetic on NumPy. Nothing here knows about IR."""

from qopt.numerics.affine import dequantize, quantize

__all__ = ["dequantize", "quantize"]
