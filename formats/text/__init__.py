"""MLIR text, to and from IR."""
