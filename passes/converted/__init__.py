"""What converters and training leave in a model."""

PASSES = ("declutter", "narrow-integers", "restore-floats")
