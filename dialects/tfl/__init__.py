"""LiteRT's `tfl` dialect. Every op has a class to import from here, such as `AddOp` or `Conv2DOp`.

Editors and type checkers read `__init__.pyi` instead, which `python -m qopt.dialects.tfl.stubs` writes.
"""

from qopt.dialects.tfl.attributes import ConstBytesAttr, KernelTypeAttr, MirrorPadAttr
from qopt.dialects.tfl.base import TflOp as TflOp
from qopt.dialects.tfl.classes import WRITTEN_OUT, class_named, op_class, op_names
from qopt.dialects.tfl.core import constant_value as constant_value
from qopt.dialects.tfl.sparsity import SparsityAttr

ATTRIBUTES = [ConstBytesAttr, KernelTypeAttr, MirrorPadAttr, SparsityAttr]

globals().update({cls.__name__: cls for cls in WRITTEN_OUT.values()})


def __getattr__(name: str) -> type[TflOp]:
    globals()[name] = class_named(name)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted({*globals(), *(op_class(name).__name__ for name in op_names())})
