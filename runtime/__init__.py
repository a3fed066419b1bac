"""Runs model files on the runtimes, over users' data, with state carried from step to step. It knows no IR."""
