"""The public Python functions. Each is imported when first used, so that a job loads only what it needs."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from qopt.api.comparison import compare
    from qopt.api.opt import load, parse, run_passes, save, to_text, verify
    from qopt.api.quantization import Quantized, quantize
    from qopt.api.running import run
    from qopt.dialects.errors import QoptError

__all__ = [
    "QoptError",
    "Quantized",
    "compare",
    "load",
    "parse",
    "quantize",
    "run",
    "run_passes",
    "save",
    "to_text",
    "verify",
]

_HOMES = {"compare": "comparison", "quantize": "quantization", "Quantized": "quantization", "run": "running"}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'qopt.api' has no attribute '{name}'")
    return getattr(import_module(f"qopt.api.{_HOMES.get(name, 'opt')}"), name)
