"""Moves quantize and dequantize ops into and out of the ops beside them."""

PASSES = ("decompose-hybrid-quantization", "post-quantize-remove-qdq")
