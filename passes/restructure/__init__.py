"""Float rewrites that leave less to round."""

PASSES = ("condition-arithmetic", "fold-into-layers", "split-layers", "stage-normalizations")
