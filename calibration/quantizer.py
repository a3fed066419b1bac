"""A float model and data in; an integer model and its summary out."""

from collections.abc import Iterator

from xdsl.dialects.builtin import ModuleOp

from qopt.calibration.choosing.growth import TIMES_AS_LONG
from qopt.calibration.choosing.judge import Judge, Score
from qopt.calibration.choosing.survey import Survey, survey
from qopt.calibration.choosing.tuning import choose_plan
from qopt.calibration.lowering.pipeline import OnStage, lower
from qopt.calibration.options import Options
from qopt.calibration.planning.pins import check_pins
from qopt.calibration.planning.plan import Plan
from qopt.calibration.preparation import check_integer, expand, make_runnable, operator_name
from qopt.calibration.running.data import Data
from qopt.calibration.running.progress import Progress
from qopt.calibration.running.protocol import open_data
from qopt.calibration.running.runner import Protocol
from qopt.calibration.states import find_states, pair_ends
from qopt.calibration.static_shapes import at_declared_shapes, fit_shapes_to_micro
from qopt.calibration.summary import Summary, summarize
from qopt.calibration.verification import has_micro, litert_runtimes, verify_on_runtimes
from qopt.dialects.verify import verify
from qopt.formats.flatbuffer import export_model, read_model
from qopt.passes.analysis.variables import find_variables


def calibrate_and_quantize(
    module: ModuleOp, size: int, data: Data, options: Options, progress: Progress, on_stage: OnStage
) -> tuple[bytes, Summary]:
    """`module` came from a file of `size` bytes, and is used up."""
    make_runnable(module)
    export = export_model(module)
    reference = bytes(export)
    check_pins(module, list(options.pin))
    protocol, pieces = open_data(module, reference, data, options.state)
    pairs = pair_ends(export, protocol)
    is_fixed = options.target != "litert" and fit_shapes_to_micro(module)
    if is_fixed:
        pieces = at_declared_shapes(pieces, protocol.entries)
    fused = _count_fused(module)
    expand(module, options)
    is_unrolled = _count_fused(module) < fused
    on_stage("expanded", module)
    protocol = protocol._replace(has_variables=options.state_as_variables or bool(find_variables(module)))

    found = survey(module, reference, protocol, pairs, pieces, options, progress)
    judge = Judge(found.bench, litert_runtimes(options.target))
    plan = choose_plan(found, judge, progress)

    result = lower(plan, judge.rounder(plan.layout), on_stage)
    verify(result)
    check_integer(result)
    model = bytes(export_model(result))
    scores = verify_on_runtimes(model, reference, judge, options.target).values()

    summary = summarize(read_model(model), [] if options.state_as_variables else pairs, size, len(model))
    summary.sequences, summary.steps, summary.state_pairs = found.sequences, found.steps, dict(protocol.pairs)
    _add_score(summary, min(scores, key=lambda score: score.assured), options)
    summary.notes += _notes(summary, protocol, found, plan)
    if is_fixed:
        summary.notes.append("shapes were fixed as declared, for TFLite Micro; --target litert keeps them resizable")
    if is_unrolled:
        summary.notes.append(
            "a recurrent op with no such integer kernel was unrolled, and its state is now in variables, "
            "which LiteRT's reset_all_variables() leaves alone; make a new interpreter there instead"
        )
    return model, summary


def _count_fused(module: ModuleOp) -> int:
    return sum(state.kind == "fused" for state in find_states(module))


def _add_score(summary: Summary, score: Score, options: Options) -> None:
    summary.sqnr_db, summary.held_out_sqnr_db, summary.long_stream_sqnr_db = (f and round(f, 2) for f in score)
    if options.activations == "mixed":
        summary.target_sqnr_db, summary.target_met = options.target_sqnr, score.assured >= options.target_sqnr


def _notes(summary: Summary, protocol: Protocol, found: Survey, plan: Plan) -> Iterator[str]:
    options = plan.layout.options
    if summary.target_met is False:
        yield f"the target of {options.target_sqnr:g} dB is out of reach; this is the best model found"
    for name in protocol.inferred:
        yield f"input '{name}' has no data, so it was paired as state with output '{protocol.pairs[name]}'"
    for state, _ in plan.layout.packings if not options.state_as_variables else ():
        if state.kind == "pair":
            yield f"state '{state.name}' packs parts of different scales: start it at zero and copy its bytes"
    if found.growth and found.growth.unsettled:
        names = ", ".join(f"'{name}'" for name in found.growth.unsettled)
        reach = f"streams up to {TIMES_AS_LONG} times as long" if found.bench.long_stream else "streams as long"
        yield f"state {names} never stops growing; its range holds for {reach} as the data's, so reset it by then"
    if narrow := sorted({operator_name(op) for group in plan.wide for op in group.ops if plan.op_bits(op) == 8}):
        yield f"{', '.join(narrow)} stayed int8, by a pin or for lack of a 16-bit kernel on the target"
    if summary.float_operators:
        yield f"{', '.join(summary.float_operators)} stayed float"
    if options.target != "litert" and not has_micro():
        yield "the model was not run on TFLite Micro; `pip install tflite-micro` adds that check"
