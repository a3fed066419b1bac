"""What to tell the user of a model whose activations stay float, so that no flag does nothing unremarked."""

from xdsl.dialects.builtin import ModuleOp

from qopt.dialects.tfl import QConstOp
from qopt.passes.support import edit
from qopt.passes.support.keep_float import matching_ops
from qopt.search.options import Options
from qopt.search.summary import Summary


def input_notes(module: ModuleOp, options: Options) -> list[str]:
    notes = []
    if options.keep_float and not matching_ops(module, options.keep_float):
        notes.append("--keep-float matches no op or variable")
    if options.weights != "float32" and any(isinstance(op, QConstOp) for op in edit.ops_in(module)):
        notes.append("weights that were quantized already are left as they were")
    return notes


def result_notes(summary: Summary, options: Options) -> list[str]:
    notes = ["activations are float, so this model is for LiteRT and not for TFLite Micro"]
    if options.io == "integer":
        notes.append("--io integer does not apply, as inputs and outputs are float where activations are")
    if options.state_bits and options.fixed_state and all(state.type != options.state_type for state in summary.states):
        notes.append("--state-type changed nothing, as there is no float state outside of fused ops")
    return notes
