"""Runs models on LiteRT over sequences, chooses how to quantize them, and measures the error."""
