"""Finds the class of an op. That of a row of the catalogue is made when it is first asked for."""

import re
from functools import cache

from qopt.dialects.tfl import catalog, composite, control, conversions, core, float_ops, variables
from qopt.dialects.tfl.base import CatalogOp, IRDLTflOp, OpSpec, TflOp
from qopt.dialects.tfl.builtins import builtin_names

WRITTEN_OUT: dict[str, type[TflOp]] = {
    value.name: value
    for module in (core, conversions, variables, control, composite)
    for name, value in vars(module).items()
    if name.endswith("Op") and value.__module__ == module.__name__
}
_SPECS = catalog.SPECS | float_ops.SPECS
_SPELLINGS = {word.lower(): word for word in ("LSTM", "RNN", "SVDF", "TopK", "MatMul", "PRelu", "QConst")}

for _op in IRDLTflOp.__subclasses__():
    _op.spec = OpSpec.of(_op.get_irdl_definition())


def op_names() -> list[str]:
    """Every op, with the `stablehlo` ones that are builtin operators."""
    return list({**WRITTEN_OUT, **_SPECS, **builtin_names()})


@cache
def op_class(name: str) -> type[TflOp]:
    """The class of the op called `name`, such as `tfl.add`. Raises KeyError if there is none."""
    if name in WRITTEN_OUT:
        return WRITTEN_OUT[name]
    if name not in _SPECS and name not in builtin_names():
        raise KeyError(name)
    # Of a builtin operator with no row, all that is known is what the schema says, so nothing is assumed.
    spec = _SPECS.get(name) or OpSpec(name, "inputs*", results=None, effects=None)
    return type(_class_name(name), (CatalogOp,), {"spec": spec, "__module__": __package__})


def class_named(name: str) -> type[TflOp]:
    """The class called `name`, such as `AddOp`. Raises AttributeError if there is none."""
    if name.endswith("Op"):
        op_name = _by_letters().get(name.removesuffix("Op").lower())
        if op_name and op_class(op_name).__name__ == name:
            return op_class(op_name)
    raise AttributeError(f"module '{__package__}' has no attribute '{name}'")


def _class_name(op_name: str) -> str:
    """`Conv2DOp` for `tfl.conv_2d`, and `PadV2Op` for `tfl.padv2`."""
    words = re.split(r"[._]|(?=v\d)|(?=[A-Z])", op_name.removeprefix("tfl."))
    return "".join(_SPELLINGS.get(word, word.title()) for word in words) + "Op"


@cache
def _by_letters() -> dict[str, str]:
    return {name.removeprefix("tfl.").replace(".", "").replace("_", "").lower(): name for name in op_names()}
