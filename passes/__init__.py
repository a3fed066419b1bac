"""The main passes.

One pass a module: IR in, IR out. `PASSES` gives the order in which the main ones run.
"""

PASSES = ("prepare-quantize", "quantize", "quantize-variables", "post-quantize")
