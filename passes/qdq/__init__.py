"""The `qdq` dialect."""

PASSES = ("lower-qdq",)
