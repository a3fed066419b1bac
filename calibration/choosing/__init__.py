"""Chooses a plan, by the error in the model's output."""
