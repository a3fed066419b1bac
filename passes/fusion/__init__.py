"""Quantize and dequantize pairs."""

PASSES = ("decompose-hybrid-quantization", "post-quantize-remove-qdq")
