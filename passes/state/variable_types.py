"""Chooses the parameters of a float variable from the conversions beside its reads and assigns."""

import math
from typing import NamedTuple

from xdsl.ir import SSAValue

from qopt.dialects.quant import params_of
from qopt.dialects.tfl import AssignVariableOp, QuantizeOp, ReadVariableOp
from qopt.numerics.params import QuantParams, Storage
from qopt.passes.analysis.variables import Variable
from qopt.passes.cleanup.tidy import is_pure
from qopt.passes.scales.constraints import covers, spanning
from qopt.passes.support import edit
from qopt.passes.support.constants import float_values


class Choice(NamedTuple):
    """A variable's parameters, or None to leave it as it is, and why."""

    params: QuantParams | None
    reason: str
    conflict: bool = False
    """Whether its accesses disagree in a way that the user should hear of."""
    bypassed: tuple[tuple[SSAValue, SSAValue], ...] = ()
    """Reads whose users are to take the value that was just assigned, unrounded, and those values."""


UNDECIDED = Choice(None, "no read is quantized and no assigned value is dequantized; add statistics to one")
_READ = "a read is quantized to that"
_ASSIGNED = "an assigned value is dequantized from that"


class _Span(NamedTuple):
    """The range of values that an access tells apart, and the least difference between them."""

    low: float
    high: float
    step: float


_FLOAT = _Span(-math.inf, math.inf, 0)


def first_type(variable: Variable) -> Choice:
    """LiteRT's rule: for each handle in turn, the type of its last quantized read, or else of its last assign."""
    for handle in variable.handles:
        accesses = edit.users(handle)
        for read in accesses:
            if type(read) is ReadVariableOp and (params := next(filter(None, _read_types(read)), None)):
                return Choice(params, _READ)
        for assign in accesses:
            if type(assign) is AssignVariableOp and (params := _assigned_type(assign)):
                return Choice(params, _ASSIGNED)
    return UNDECIDED


def covering_type(variable: Variable) -> Choice:
    """A type in which the variable gives every read what it got in float.

    If all reads are quantized alike, that rounding can just as well come before the variable. If all assigned values
    were quantized alike, they fit that type. Otherwise the type must hold what is both assigned and read.
    """
    choice = _covering(variable, variable.reads)
    if choice.params or not choice.conflict:
        return choice
    # A float read that comes straight after an assign need not go through the variable at all.
    known = {read: value for read in variable.reads if None in _read_types(read) and (value := _just_assigned(read))}
    second = _covering(variable, [read for read in variable.reads if read not in known])
    bypassed = tuple((read.output, value) for read, value in known.items())
    return second._replace(bypassed=bypassed) if second.params else choice


def _just_assigned(read: ReadVariableOp) -> SSAValue | None:
    """The value that `read` gives, if it was assigned through the same handle with no side effect since."""
    op = read.prev_op
    while op is not None and (is_pure(type(op)) or type(op) is ReadVariableOp):
        op = op.prev_op
    if type(op) is not AssignVariableOp or op.resource_id is not read.resource_id:
        return None
    return op.value if op.value.type == read.output.type else None


def _covering(variable: Variable, read_ops: list[ReadVariableOp]) -> Choice:
    reads = dict.fromkeys(params for read in read_ops for params in _read_types(read))
    assigns = dict.fromkeys(_assigned_type(op) for op in variable.assigns if float_values(op.value) is None)
    named = [params for params in {**reads, **assigns} if params]
    if not named:
        return UNDECIDED
    if len(named) == 1 and named[0] in reads and named[0] in assigns:
        return Choice(named[0], _READ)

    constants = _constant_spans(variable)
    conflict = len(named) > 1
    preface = "its accesses differ in type, and " if conflict else ""
    exact = []
    if len(reads) == 1 and None not in reads:
        exact.append(Choice(named[0], preface + _READ, conflict))
    if len(assigns) == 1 and (only := next(iter(assigns))) and all(_holds(only, span) for span in constants):
        exact.append(Choice(only, preface + _ASSIGNED, conflict))
    if exact:
        return next((choice for choice in exact if _is_portable(choice.params)), exact[0])

    read, assigned = _union([*map(_span, reads)]), _union([*map(_span, assigns), *constants])
    needed = _Span(max(read.low, assigned.low), min(read.high, assigned.high), max(read.step, assigned.step))
    if math.isfinite(needed.high - needed.low):
        fresh = [spanning(needed.low, needed.high, storage) for storage in (named[0].storage, Storage.of(16))]
        for params in (*sorted(named, key=lambda params: params.scale), *fresh):
            if _is_portable(params) and _holds(params, needed) and params.scale <= 2 * needed.step:
                return Choice(params, "its accesses differ in type, and that covers them all", conflict=True)
    return Choice(None, "its accesses differ in type, and no integer type covers them all; quantize them alike", True)


def is_filled_from(variable: Variable, source: Variable) -> bool:
    """Whether all that `variable` is assigned, zeros aside, is read from `source`."""
    copied = {read.output for read in source.reads}
    others = [float_values(assign.value) for assign in variable.assigns if assign.value not in copied]
    return all(values is not None and not values.any() for values in others)


def is_emptied_into(variable: Variable, target: Variable) -> bool:
    """Whether all that is read from `variable` is only assigned to `target`."""
    return all(user in target.assigns for read in variable.reads for user in edit.users(read.output))


def _read_types(read: ReadVariableOp) -> list[QuantParams | None]:
    """What each user of a read quantizes it to. None stands for a user that takes it as float."""
    users = edit.users(read.output)
    return [params_of(user.output.type) if type(user) is QuantizeOp else None for user in users]


def _assigned_type(assign: AssignVariableOp) -> QuantParams | None:
    source = edit.dequantized(assign.value)
    return params_of(source.type) if source else None


def _constant_spans(variable: Variable) -> list[_Span]:
    """Those of the constants that are assigned. A constant may be rounded, so it asks for no step."""
    constants = [float_values(assign.value) for assign in variable.assigns]
    return [_Span(float(c.min(initial=0)), float(c.max(initial=0)), math.inf) for c in constants if c is not None]


def _span(params: QuantParams | None) -> _Span:
    if params is None:
        return _FLOAT
    pairs = list(zip(params.scales, params.zero_points, strict=True))
    low = min(scale * (params.storage.min - zero) for scale, zero in pairs)
    high = max(scale * (params.storage.max - zero) for scale, zero in pairs)
    return _Span(low, high, min(params.scales))


def _union(spans: list[_Span]) -> _Span:
    """What holds all of `spans`. With none, the other side of the variable is unknown, and so may be anything."""
    if not spans:
        return _FLOAT
    lows, highs, steps = zip(*spans, strict=True)
    return _Span(min(lows), max(highs), min(steps) if math.isfinite(min(steps)) else 0)


def _holds(params: QuantParams, span: _Span) -> bool:
    channels = zip(params.scales, params.zero_points, strict=True)
    return all(covers(QuantParams(params.storage, (scale,), (zero,)), span.low, span.high) for scale, zero in channels)


def _is_portable(params: QuantParams | None) -> bool:
    """Whether every runtime can keep such a variable, and convert to and from it."""
    return params is not None and params.axis is None and params.storage[:2] in ((8, True), (8, False), (16, True))
