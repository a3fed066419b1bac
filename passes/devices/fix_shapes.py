"""`-fix-shapes`: every tensor keeps the shape that its file declares."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from qopt.dialects.tensors import element_type, shape_of, tensor_type
from qopt.passes.support import edit
from qopt.targets.workload import dims


@dataclass(frozen=True)
class FixShapesPass(ModulePass):
    """Gives each dynamic dimension the size 1, which is what TFLite Micro takes it to have.

    Expects a model that runs there, so one in which no such dimension is anything but a batch.
    """

    name = "fix-shapes"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for inner in edit.ops_in(op):
            arguments = [argument for region in inner.regions for block in region.blocks for argument in block.args]
            for value in (*inner.results, *arguments):
                if -1 in (shape_of(value.type) or ()):
                    edit.retype(value, tensor_type(dims(value), element_type(value.type)))
        for function in edit.functions(op):
            edit.update_signature(function)
