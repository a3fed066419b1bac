"""Float rewrites that leave less to round."""

PASSES = ("carry-remainders", "condition-arithmetic", "fold-into-layers", "split-layers", "stage-normalizations")
