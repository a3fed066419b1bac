"""One `Target` a module: its kernels, the forms to avoid, its interface, its costs, and how to check a result."""

from functools import cache

from qopt.dialects.errors import QoptError, suggestion
from qopt.targets.cmsis_nn import CMSIS_NN, CMSIS_NN_M4, CMSIS_NN_M55
from qopt.targets.esp_nn import ESP_NN
from qopt.targets.esphome import ESPHOME
from qopt.targets.ethos_u import ETHOS_U55, ETHOS_U85
from qopt.targets.litert import LITERT
from qopt.targets.micro import MICRO
from qopt.targets.portable import ALL
from qopt.targets.ports import PortSpec
from qopt.targets.processor import Processor
from qopt.targets.target import Estimate, Form, Target
from qopt.targets.xtensa import XTENSA

__all__ = [
    "ALL",
    "LITERT",
    "MICRO",
    "TARGETS",
    "Estimate",
    "Form",
    "PortSpec",
    "Processor",
    "Target",
    "add_target",
    "find_target",
]

_BUILT_IN = ALL, LITERT, MICRO, CMSIS_NN, CMSIS_NN_M4, CMSIS_NN_M55, ESP_NN, XTENSA, ESPHOME, ETHOS_U55, ETHOS_U85
TARGETS = {target.name: target for target in _BUILT_IN}


@cache
def find_target(name: str) -> Target:
    """The target with this name. `micro:ADD+CONV_2D` is `micro` with only those operators."""
    base, is_restricted, operators = name.partition(":")
    if base not in TARGETS:
        hint = suggestion(base, list(TARGETS)) or f"; use one of {', '.join(TARGETS)}"
        raise QoptError(f"there is no target '{base}'{hint}")
    return TARGETS[base].restricted_to(operators.split("+")) if is_restricted else TARGETS[base]


def add_target(target: Target) -> None:
    """Lets passes name a user's target. It takes the place of one that was added under that name before."""
    if any(target.name.partition(":")[0] == known.name for known in _BUILT_IN):
        if target != find_target(target.name):
            raise QoptError(f"there is already a target called '{target.name}'; rename this one")
        return
    TARGETS[target.name.partition(":")[0]] = target
    find_target.cache_clear()
