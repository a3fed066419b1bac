"""General clean-up."""

PASSES = ("canonicalize", "cse")
