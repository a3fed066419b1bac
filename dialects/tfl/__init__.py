"""LiteRT's `tfl` dialect. A compute op's class is made when it is first asked for."""

from functools import cache

from qopt.dialects.tfl import catalog, float_ops
from qopt.dialects.tfl.attributes import ConstBytesAttr, KernelTypeAttr, MirrorPadAttr
from qopt.dialects.tfl.base import OpSpec, TflOp
from qopt.dialects.tfl.builtins import builtin_names
from qopt.dialects.tfl.composite import CompositeOp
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
from qopt.dialects.tfl.sparsity import SparsityAttr

__all__ = [
    "ATTRIBUTES",
    "AssignVariableOp",
    "CallOnceOp",
    "CompositeOp",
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

ATTRIBUTES = [ConstBytesAttr, KernelTypeAttr, MirrorPadAttr, SparsityAttr]

_CORE = {cls.name: cls for cls in TflOp.__subclasses__()}
_SPECS = catalog.SPECS | float_ops.SPECS


def op_names() -> list[str]:
    """Every op, with the `stablehlo` ones that are builtin operators."""
    return list({**_CORE, **_SPECS, **builtin_names()})


@cache
def op_class(name: str) -> type[TflOp]:
    """The class of the op called `name`, such as `tfl.add`. Raises KeyError if there is none."""
    if name in _CORE:
        return _CORE[name]
    if name not in _SPECS and name not in builtin_names():
        raise KeyError(name)
    # Of a builtin operator with no row, all that is known is what the schema says, so nothing is assumed.
    spec = _SPECS.get(name) or OpSpec(name, "inputs*", results=None, effects=None)
    return type(name.removeprefix("tfl.").title().replace("_", "").replace(".", "") + "Op", (TflOp,), {"spec": spec})
