"""Runs a model that is too large to run at once, a few layers at a time, on the calls that a driver makes."""
