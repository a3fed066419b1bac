"""Short ways to read and edit IR, for passes that need no pattern rewriter."""

from collections.abc import Iterable
from typing import Any, cast

from xdsl.dialects.builtin import FunctionType, ModuleOp, UnitAttr
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Attribute, Block, Operation, OpResult, SSAValue, Use

from qopt.dialects.operation import set_operand as set_operand
from qopt.dialects.quant import quantized_type
from qopt.dialects.shortcuts import link, set_type
from qopt.dialects.shortcuts import operand_uses as operand_uses
from qopt.dialects.shortcuts import ops_in as ops_in
from qopt.dialects.shortcuts import uses as uses
from qopt.dialects.tfl import DequantizeOp, QuantizeOp
from qopt.dialects.traits import KEEP_FLOAT as KEEP_FLOAT
from qopt.numerics.params import QuantParams

VOLATILE = "volatile"
"""The mark of a quantize op that a pass inferred, and that may go again if no op comes to use it."""
_UNIT = UnitAttr()


def functions(module: Operation) -> list[FuncOp]:
    """The functions that have a body, those of nested modules included."""
    found, modules = [], [module]
    for current in modules:
        for op in current.regions[0].ops:
            if type(op) is ModuleOp:
                modules.append(op)
            elif type(op) is FuncOp and op.body.first_block is not None:
                found.append(op)
    return found


def entry_block(op: Operation) -> Block:
    return cast(Block, op.regions[0].first_block)


def producer(value: SSAValue) -> Operation | None:
    """The op that gives `value`, or None for an argument."""
    return value.op if type(value) is OpResult else None


def value_of(end: SSAValue | Use) -> SSAValue:
    """The value that a use reads, or else the value itself."""
    return end.operation.operands[end.index] if isinstance(end, Use) else end


def users(value: SSAValue) -> list[Operation]:
    return [use.operation for use in uses(value)]


def sole_user(value: SSAValue) -> Operation | None:
    return value.get_user_of_unique_use()


def is_unused(op: Operation) -> bool:
    for result in op.results:  # noqa: SIM110 (a generator doubles the time of a sweep)
        if result.first_use is not None:
            return False
    return True


def dequantized(value: SSAValue) -> SSAValue | None:
    """The value that `value` is a `tfl.dequantize` of, if it is one."""
    return value.op.operands[0] if type(value) is OpResult and type(value.op) is DequantizeOp else None


def quantized(value: SSAValue) -> SSAValue | None:
    """The result of the `tfl.quantize` that is the only user of `value`, if there is one."""
    user = sole_user(value)
    return user.results[0] if type(user) is QuantizeOp else None


def insert_after(anchor: Operation | Block, op: Operation) -> None:
    """Put `op` after an op, or first in a block."""
    if isinstance(anchor, Block):
        link(anchor, None, op, anchor.first_op)
    else:
        link(_block_of(anchor), anchor, op, anchor.next_op)


def insert_before(anchor: Operation, op: Operation) -> None:
    link(_block_of(anchor), anchor.prev_op, op, anchor)


def _block_of(op: Operation) -> Block:
    assert op.parent is not None, "the op has been erased"
    return op.parent


def erase(op: Operation) -> None:
    """Remove an op whose results are unused. Its `parent` is None from then on."""
    _block_of(op).detach_op(op)
    op.drop_all_references()
    # An op and its results refer to each other, so a constant's bytes would wait for the cycle collector.
    op.properties = {}


def replace_uses(old: SSAValue, new: SSAValue, but: Operation | None = None) -> None:
    """Make every user of `old`, except `but`, use another value."""
    for use in uses(old):
        if (user := use.operation) is not but:
            set_operand(user, use.index, new)


def redirect(chosen: Iterable[Use], value: SSAValue) -> None:
    """Make these uses read another value."""
    for use in chosen:
        set_operand(use.operation, use.index, value)


def replace(op: Operation, value: SSAValue) -> None:
    """Erase an op of one result, whose users get `value`."""
    replace_uses(op.results[0], value)
    erase(op)


def substitute(old: Operation, new: Operation) -> None:
    """Put `new` in the place of `old`. Both have one result."""
    insert_before(old, new)
    replace(old, new.results[0])


def retype(value: SSAValue, type_: Attribute) -> None:
    """Change a value's type in place. For a function's argument or result, `update_signature` must follow."""
    set_type(value, type_)
    if type(op := producer(value)) is QuantizeOp:
        op.properties["qtype"] = type_


def update_signature(function: Operation) -> None:
    """Make a function's type agree with its arguments and with what it returns."""
    assert isinstance(function, FuncOp)
    ends = [block.last_op for block in function.body.blocks]
    returns = [end.operand_types for end in ends if type(end) is ReturnOp]
    outputs = returns[0] if returns else function.function_type.outputs.data
    function.function_type = FunctionType.from_lists(entry_block(function).arg_types, outputs)


def location_of(value: SSAValue) -> Any:
    """The location of the op that gives `value`. An argument that has none takes that of the op around it."""
    if type(value) is OpResult:
        return value.op.location
    return getattr(value, "location", None) or cast(Operation, value.owner.parent_op()).location


def make_pair(value: SSAValue, params: QuantParams, after: Operation | None = None, volatile: bool = False) -> SSAValue:
    """Add a quantize and a dequantize of `value`, `after` an op or else its definition. Returns the unused result."""
    location = after.location if after else location_of(value)
    quantize = QuantizeOp.of(value, quantized_type(value.type, params), location)
    if volatile:
        quantize.attributes[VOLATILE] = _UNIT
    dequantize = DequantizeOp.create(operands=quantize.results, result_types=[value.type], location=location)
    insert_after(after or value.owner, quantize)
    insert_after(quantize, dequantize)
    return dequantize.results[0]


def add_pair(value: SSAValue, params: QuantParams, volatile: bool = False) -> SSAValue:
    """Route every use of `value` through a new quantize and dequantize. Returns the quantized value between them."""
    earlier = uses(value)
    restored = make_pair(value, params, volatile=volatile)
    redirect(earlier, restored)
    return cast(SSAValue, dequantized(restored))
