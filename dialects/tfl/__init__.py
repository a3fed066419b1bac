"""LiteRT's `tfl` dialect. A compute op's class is made when it is first asked for."""

from functools import cache

from qopt.dialects.tfl.base import TflOp
from qopt.dialects.tfl.catalog import SPECS
from qopt.dialects.tfl.core import (
    AssignVariableOp,
    CallOnceOp,
    ConstOp,
    DequantizeOp,
    IfOp,
    NoValueOp,
    QConstOp,
    QuantizeOp,
    ReadVariableOp,
    VarHandleOp,
    WhileOp,
    YieldOp,
    constant_value,
)

__all__ = [
    "AssignVariableOp",
    "CallOnceOp",
    "ConstOp",
    "DequantizeOp",
    "IfOp",
    "NoValueOp",
    "QConstOp",
    "QuantizeOp",
    "ReadVariableOp",
    "TflOp",
    "VarHandleOp",
    "WhileOp",
    "YieldOp",
    "constant_value",
    "op_class",
    "op_names",
]

_CORE = {cls.name: cls for cls in TflOp.__subclasses__()}


def op_names() -> list[str]:
    return [*_CORE, *SPECS]


@cache
def op_class(name: str) -> type[TflOp]:
    """The class of the op called `name`, such as `tfl.add`. Raises KeyError if there is none."""
    if name in _CORE:
        return _CORE[name]
    return type(name.removeprefix("tfl.").title().replace("_", "") + "Op", (TflOp,), {"spec": SPECS[name]})
