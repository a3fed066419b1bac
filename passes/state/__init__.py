"""Variables, state pairs and values that cross loops and calls."""

PASSES = ("initialize-variables", "integer-state", "quantize-boundaries", "separate-accesses", "state-as-variables")
