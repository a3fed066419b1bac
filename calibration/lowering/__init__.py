"""Writes a plan into the IR, and runs the passes that make it an integer model."""
