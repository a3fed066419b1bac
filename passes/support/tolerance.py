"""How far a pass may move a module's outputs, which `-verify-semantics` holds it to."""

from typing import NamedTuple

from xdsl.passes import ModulePass


class Tolerance(NamedTuple):
    """A pass gives one as its `tolerance`. The default allows only the noise of float32 arithmetic.

    A field allows what its cause is measured to do to that output. Only the last is a distance.
    """

    moves_roundings: bool = False
    """It may drop, merge or move the roundings and clamps that the module has."""
    adds_roundings: bool = False
    """It may round and clamp more values. Without any rounding, the module computes what it did."""
    constant_bits: int = 20
    """It may change each float constant by one step of this width, over the constant's own range."""
    approximates: float = 0
    """It may move each output by this share of that output's greatest value."""


def tolerance_of(step: ModulePass) -> Tolerance:
    found = getattr(step, "tolerance", None)
    return found if isinstance(found, Tolerance) else Tolerance()
