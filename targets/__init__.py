"""One `Target` a module: its kernels, the forms to avoid, its interface, its costs, and how to check a result."""

from qopt.dialects.errors import QoptError, suggestion
from qopt.targets.litert import LITERT
from qopt.targets.micro import MICRO
from qopt.targets.portable import ALL
from qopt.targets.target import Form, Target

__all__ = ["ALL", "LITERT", "MICRO", "TARGETS", "Form", "Target", "find_target"]

TARGETS = {target.name: target for target in (ALL, LITERT, MICRO)}


def find_target(name: str) -> Target:
    if name not in TARGETS:
        hint = suggestion(name, list(TARGETS)) or f"; use one of {', '.join(TARGETS)}"
        raise QoptError(f"there is no target '{name}'{hint}")
    return TARGETS[name]
