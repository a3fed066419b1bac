"""Looks inside a float model as it runs."""
