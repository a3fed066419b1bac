"""What the regions of `tfl.while` and `tfl.if` need in order to become subgraphs."""

from xdsl.dialects.func import CallOp
from xdsl.ir import Block, Operation, SSAValue

from qopt.dialects import tfl
from qopt.dialects.shortcuts import ops_in
from qopt.dialects.tfl.core import DENSE_CONSTANTS

CONSTANTS = DENSE_CONSTANTS | {"tfl.pseudo_sparse_const", "tfl.pseudo_sparse_qconst"}
"""The ops that become tensors with data, and not operators."""
TF_IF = "tf.If"
"""The branch whose arms are functions. It is of TensorFlow's dialect, so it has no class."""


def forwarding_calls(op: Operation) -> list[CallOp] | None:
    """If each region only calls a function, those calls: the functions can then be the subgraphs as they are."""
    calls = []
    for region in op.regions:
        call, end = region.first_block and region.block.first_op, region.last_block and region.block.last_op
        if (
            not isinstance(call, CallOp)
            or end is None
            or call.next_op is not end
            or tuple(end.operands) != tuple(call.results)
        ):
            return None
        calls.append(call)
        expected = region.block.args if isinstance(op, tfl.WhileOp) else calls[0].operands
        if tuple(call.operands) != tuple(expected):
            return None
    return calls


def captured_values(op: Operation) -> list[SSAValue]:
    """The outer values that the regions use, less constants and handles, which a subgraph makes for itself."""
    ops = ops_in(op)
    inside = {*ops, *(block for owner in (op, *ops) for region in owner.regions for block in region.blocks)}
    used = dict.fromkeys(value for inner in ops for value in inner.operands)
    return [value for value in used if value.owner not in inside and not _is_made_on_demand(value.owner)]


def _is_made_on_demand(owner: Operation | Block) -> bool:
    return isinstance(owner, Operation) and (
        owner.name in CONSTANTS or isinstance(owner, tfl.NoValueOp | tfl.VarHandleOp)
    )
