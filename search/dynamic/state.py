"""Ranges for state that is stored as integers beside float arithmetic, and gains that even out its channels."""

from collections.abc import Mapping

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue, Use

from qopt.dialects.context import make_context
from qopt.dialects.errors import QoptError
from qopt.dialects.tensors import static_shape
from qopt.dialects.tfl import BatchMatMulOp
from qopt.dialects.tfl.composite import CompositeOp
from qopt.dialects.traits import Homogeneous, trait
from qopt.passes.analysis.graph import is_constant, real_constant
from qopt.passes.analysis.stores import Store, find_stores
from qopt.passes.restructure.fold_into_layers import FoldIntoLayersPass
from qopt.passes.scales.recorded import Recorded, write_statistics
from qopt.passes.support import edit
from qopt.passes.support.builder import Trace, traced_after
from qopt.search.config import SearchConfig

Extremes = Mapping[SSAValue, tuple[np.ndarray, np.ndarray]]
"""The least and the greatest that each element of a value was."""
_Seen = dict[Use, tuple[np.ndarray, np.ndarray]]

_WORTHWHILE = 0.5
"""Gains are used if they leave less than this share of the state's error."""


def watched_values(module: ModuleOp) -> list[SSAValue]:
    """Those whose extremes decide the ranges."""
    return [value for store in find_stores(module) for value in store.entering if not is_constant(value)]


def record_ranges(module: ModuleOp, extremes: Extremes, config: SearchConfig) -> None:
    """Puts statistics on what comes into each state, having given its channels gains where that pays.

    A caller reads a pair, whose port must mean what it declares, so a pair gets none.
    """
    stores = {store: _seen(store, extremes) for store in find_stores(module)}
    ranges, has_gains = {}, False
    for store, seen in stores.items():
        if (gains := _worthwhile_gains(store, seen, config)) is not None:
            _apply(store, gains)
            seen, has_gains = {use: (low * gains, high * gains) for use, (low, high) in seen.items()}, True
        for use, (low, high) in seen.items():
            ranges[edit.value_of(use)] = Recorded((float(low.min(initial=0)), float(high.max(initial=0))))
    write_statistics({value: range_ for value, range_ in ranges.items() if not is_constant(value)})
    if has_gains:
        FoldIntoLayersPass().apply(make_context(), module)


def _seen(store: Store, extremes: Extremes) -> _Seen:
    seen = {}
    for use in store.entries:
        if (constant := real_constant(value := edit.value_of(use))) is not None:
            seen[use] = constant, constant
        elif value in extremes:
            seen[use] = extremes[value]
    if len(seen) < len(store.entries) and all(is_constant(edit.value_of(use)) for use in seen):
        name = store.states[0].name
        raise QoptError(
            f"nothing was seen to be written to state '{name}', so it has no range; use --state-type float32"
        )
    return seen


def _worthwhile_gains(store: Store, seen: _Seen, config: SearchConfig) -> np.ndarray | None:
    is_pair = any(state.kind == "pair" for state in store.states)
    # What a composite gives may be a whole cache, whose positions would pass for channels.
    is_opaque = any(isinstance(edit.producer(value), CompositeOp) for value in store.entering)
    if is_pair or is_opaque or not config.uses("equalize") or (gains := _gains(store, seen)) is None:
        return None
    gains = np.minimum(gains**config.equalization_strength, config.most_gain)
    return gains if np.mean(gains**-2) < _WORTHWHILE else None


def _gains(store: Store, seen: _Seen) -> np.ndarray | None:
    """What would bring each channel's peak to the greatest. Channels lie along the axes that all ops leave whole."""
    shapes = [static_shape(value.type) or () for value in (*store.held, *store.entering)]
    if len(set(map(len, shapes))) > 1 or not shapes[0] or not all(trait(op, Homogeneous) for op in store.movers):
        return None
    along_time = [axis for axis, sizes in enumerate(zip(*shapes, strict=True)) if len(set(sizes)) > 1]
    are_seen_whole = all(low.shape == static_shape(edit.value_of(use).type) for use, (low, _) in seen.items())
    if len(along_time) != bool(store.movers) or not are_seen_whole:
        return None
    magnitudes = [np.maximum(-low, high) for low, high in seen.values()]
    peaks = np.max([each.max(tuple(along_time), keepdims=True) for each in magnitudes], 0)
    if not 0 < peaks.max() < np.inf:
        return None
    # A channel that the data never reached gets no gain, as it may be as loud as any.
    return peaks.max() / np.where(peaks > 0, np.maximum(peaks, peaks.max() * 1e-6), peaks.max())


def _apply(store: Store, gains: np.ndarray) -> None:
    inner = {*(use for state in store.states for use in state.writes)}
    inner.update(use for op in store.movers for use in edit.operand_uses(op))
    exits = [use for value in store.held for use in edit.uses(value) if use not in inner]
    for use in store.entries:
        trace, constant = Trace(use.operation), real_constant(edit.value_of(use))
        if constant is None:
            edit.redirect([use], (trace(edit.value_of(use)) * gains).value)
        else:
            edit.redirect([use], trace.constant(constant * gains, np.float32).value)
    for use in exits:
        if not _undo_around_product(use, gains):
            edit.redirect([use], (Trace(use.operation)(edit.value_of(use)) * (1 / gains)).value)


def _undo_around_product(use: Use, gains: np.ndarray) -> bool:
    """Attention's queries and results are far smaller than its cache, so it is they that are scaled."""
    op = use.operation
    if not isinstance(op, BatchMatMulOp) or use.index != 1 or op.option("adj_x") or op.x is op.y:
        return False
    inverse = 1 / (gains.swapaxes(-1, -2) if op.option("adj_y") else gains)
    if inverse.shape[-1] == 1:
        edit.redirect([edit.operand_uses(op)[0]], (Trace(op)(op.x) * inverse.swapaxes(-1, -2)).value)
    elif inverse.shape[-2] == 1:
        uses = edit.uses(op.results[0])
        edit.redirect(uses, (traced_after(op.results[0]) * inverse).value)
    return 1 in inverse.shape[-2:]
