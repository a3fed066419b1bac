# /// script
# requires-python = ">=3.11,<3.12"
# dependencies = ["litert-quantizer==0.11.0"]
# ///
"""Quantizes a model with one of litert-quantizer's recipes that take no data: uv run THIS IN OUT RECIPE"""

import sys
from pathlib import Path

from litert_quantizer import quantizer, recipe

source, output, name = sys.argv[1:]
Path(output).write_bytes(quantizer.Quantizer(source, getattr(recipe, name)()).quantize().quantized_model)
