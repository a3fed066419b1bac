"""Runs models on the runtimes, over users' data, with state carried from step to step."""
