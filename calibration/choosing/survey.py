"""The one pass over the user's data, and all that later steps need to know from it."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue

from qopt.calibration.choosing.bench import Bench, Pace
from qopt.calibration.choosing.growth import Growth, run_long
from qopt.calibration.observing.observer import Observer
from qopt.calibration.options import Options
from qopt.calibration.planning.layout import Layout
from qopt.calibration.planning.pins import values_by_name
from qopt.calibration.preparation import restructure
from qopt.calibration.running.data import Piece
from qopt.calibration.running.processes import both
from qopt.calibration.running.progress import Progress
from qopt.calibration.running.recording import Recording
from qopt.calibration.running.runner import Protocol
from qopt.calibration.running.trial import Trial
from qopt.calibration.states import PairEnds, find_states
from qopt.dialects.tensors import is_float
from qopt.dialects.traits import IgnoresBelowPeak, Linear, Pointwise, Recurrent, Weighted, trait
from qopt.passes.analysis.graph import Copy, activations, is_conduit, is_mover
from qopt.passes.support import edit


class Survey(NamedTuple):
    plain: Layout
    """The graph as it came, for plain minimum and maximum."""
    tuned: Layout | None
    """The restructured graph, with samples. There is none at low effort."""
    bench: Bench
    long_stream: Trial | None
    growth: Growth | None
    sequences: int
    steps: int


def survey(
    module: ModuleOp,
    model: bytes,
    protocol: Protocol,
    pairs: list[PairEnds],
    pieces: Iterator[Piece],
    options: Options,
    progress: Progress,
) -> Survey:
    """`module` is ready to be quantized, and `model` is the float model that it has to match."""
    graphs = [(module, replace(options, effort="low"))]
    if options.effort != "low":
        graphs.append((_restructured(module, options), options))
    observers = [_observer(graph, protocol, samples=own.effort != "low") for graph, own in graphs]
    recording = Recording()
    progress.start("calibrating")
    for piece in pieces:
        for observer in observers:
            observer.watch(piece.stream, fresh=piece.start == 0)
        recording.add(piece)
        progress.advance(piece.steps)

    def layouts() -> list[Layout]:
        return [Layout(graph, pairs, o.observations(), own) for (graph, own), o in zip(graphs, observers, strict=True)]

    found, streams = layouts(), recording.streams()
    pace = Pace.of(module, protocol, streams, options)
    watches_growth = "headroom" not in options.without
    has_state = bool(find_states(module, pairs))
    bench, (long, growth) = both(
        lambda: Bench.of(model, protocol, streams, has_state, pace),
        lambda: run_long(found[0], model, protocol, streams, pace.judged_steps) if watches_growth else (None, None),
    )
    # No range holds state that never stops growing. 16 bits can afford to try; 8 would lose the short streams too.
    if long and growth and (not growth.unsettled or 16 in options.widths):
        for observer in observers:
            observer.watch(long.streams[0], fresh=True)
        found, bench = layouts(), bench.with_long_stream(long)
    return Survey(found[0], found[1] if found[1:] else None, bench, long, growth, recording.sequences, recording.steps)


def _restructured(module: ModuleOp, options: Options) -> ModuleOp:
    copy = Copy.of(module).module
    if options.uses("restructure"):
        restructure(copy, options)
    keeps_pins = not options.pin or values_by_name(copy).keys() >= options.pin.keys()
    return copy if keeps_pins else Copy.of(module).module


def _observer(module: ModuleOp, protocol: Protocol, samples: bool) -> Observer:
    in_place = [
        state.reads[0] for state in find_states(module) if state.kind == "fused" and is_float(state.reads[0].type)
    ]
    values = [value for value in activations(module) if _is_worth_watching(value, samples)] + in_place
    return Observer(module, protocol, values, set(filter(_is_worth_sampling, values)) if samples else ())


def _is_worth_watching(value: SSAValue, for_tuning: bool) -> bool:
    """Any other value only passes on what is watched elsewhere. Tuning needs those too that are joined or read."""
    op = edit.producer(value)
    if op and is_mover(op) and not for_tuning and edit.KEEP_FLOAT not in op.attributes:
        return any(not trait(user, Weighted) and _computes(user) for user in edit.users(value))
    if op is None:
        is_born = type(value.owner.parent_op()) is FuncOp
    else:
        is_born = not is_conduit(op) and (not is_mover(op) or sum(is_float(x.type) for x in op.operands) > 1)
    return is_born or any(map(_computes, edit.users(value))) or (op is not None and edit.KEEP_FLOAT in op.attributes)


def _computes(op: Operation) -> bool:
    return edit.KEEP_FLOAT in op.attributes or not (is_mover(op) or is_conduit(op))


def _is_worth_sampling(value: SSAValue) -> bool:
    kinds = Weighted, Recurrent, IgnoresBelowPeak, Pointwise
    is_needed = any(trait(user, kind) and not trait(user, Linear) for user in edit.users(value) for kind in kinds)
    return is_needed or edit.producer(value) is None
