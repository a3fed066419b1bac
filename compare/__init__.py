"""Where a quantized model, from any tool, loses accuracy against its float model."""
