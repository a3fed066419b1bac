"""Options that several passes share."""

from typing import Literal

from xdsl.passes import ModulePass

from qopt.dialects.errors import QoptError

QdqMode = Literal["NONE", "Static", "Dynamic", "Strict"]


def custom_op_flags(pass_: ModulePass, option: str) -> dict[str, bool]:
    """An option of the form `Name=true,Other=false`."""
    settings = _settings(pass_, option)
    if not all(value in ("true", "false") for value in settings.values()):
        raise QoptError(f"{_label(pass_, option)} takes a list such as MyOp=true,OtherOp=false")
    return {name: value == "true" for name, value in settings.items()}


def custom_op_operands(pass_: ModulePass, option: str) -> dict[str, tuple[int, ...]]:
    """An option of the form `Name=1-3,Other=2`, in which 1-3 is operands 1 and 3."""
    settings = {name: value.split("-") for name, value in _settings(pass_, option).items()}
    if not all(index.isdecimal() for indices in settings.values() for index in indices):
        raise QoptError(f"{_label(pass_, option)} takes a list such as MyOp=1-3,OtherOp=2")
    return {name: tuple(map(int, indices)) for name, indices in settings.items()}


def _settings(pass_: ModulePass, option: str) -> dict[str, str]:
    return dict(item.partition("=")[::2] for item in getattr(pass_, option))


def _label(pass_: ModulePass, option: str) -> str:
    return f"option {option.replace('_', '-')} of -{pass_.name}"
