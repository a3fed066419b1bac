"""`-pin-ops-with-side-effects`: the order of state accesses, as dataflow."""

from dataclasses import dataclass
from itertools import pairwise

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from qopt.dialects.errors import QoptError
from qopt.dialects.tensors import element_type
from qopt.dialects.tf_type import ResourceType
from qopt.dialects.tfl import CallOnceOp, ControlNodeOp, IfOp, WhileOp
from qopt.passes.support import edit


def _may_touch_state(op: Operation) -> bool:
    if isinstance(op, CallOnceOp | IfOp | WhileOp) or op.name == "tf.If":
        return True
    return any(isinstance(element_type(type_), ResourceType) for type_ in (*op.operand_types, *op.result_types))


def _pin(op: Operation, following: Operation, controls: list[SSAValue]) -> SSAValue:
    """Wrap `op` in a node, before `following`, that waits for `controls`. Returns the node's own control."""
    uses = [edit.uses(result) for result in op.results]
    op.detach()
    node = ControlNodeOp.around(op, controls)
    edit.insert_before(following, node)
    for result, old_uses in zip(node.results, uses, strict=False):
        edit.redirect(old_uses, result)
    return node.results[-1]


@dataclass(frozen=True)
class PinOpsWithSideEffectsPass(ModulePass):
    """Wraps each op that may touch a variable in a `tfl.control_node`, which waits for the one before it.

    Those are the ops that take or give a handle, or hold one that does, and loops, branches and `tfl.call_once`. Any
    order that respects dataflow is then safe. Run it last, as other passes do not look inside the nodes. Expects none
    yet, and leaves alone the ops inside regions.
    """

    name = "pin-ops-with-side-effects"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if pinned := next((inner for inner in edit.ops_in(op) if isinstance(inner, ControlNodeOp)), None):
            raise QoptError(f"-{self.name} found a tfl.control_node; run it only once", pinned)
        for function in edit.functions(op):
            controls: list[SSAValue] = []
            for inner, following in pairwise(list(edit.entry_block(function).ops)):
                if any(map(_may_touch_state, inner.walk())):
                    controls = [_pin(inner, following, controls)]
