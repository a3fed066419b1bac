"""MLIR text and flatbuffers, to and from IR."""
