"""Cheap ways to read and edit IR. xDSL's own check more, and take several times as long."""

from collections.abc import Sequence
from typing import Any, cast

from xdsl.dialects.builtin import FunctionType, ModuleOp, UnitAttr
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Attribute, Block, Operation, OpResult, SSAValue, Use

from qopt.dialects.quant import quantized_type
from qopt.dialects.shortcuts import ops_in as ops_in
from qopt.dialects.tfl import DequantizeOp, QuantizeOp
from qopt.dialects.traits import KEEP_FLOAT as KEEP_FLOAT
from qopt.numerics.params import QuantParams

VOLATILE = "volatile"
"""The mark of a quantize op that a pass inferred, and that may go again if no op comes to use it."""
_UNIT = UnitAttr()


def functions(module: Operation) -> list[Operation]:
    """The functions that have a body, those of nested modules included."""
    found, modules = [], [module]
    for current in modules:
        for op in current.regions[0].ops:
            if type(op) is ModuleOp:
                modules.append(op)
            elif type(op) is FuncOp and op.regions[0].first_block is not None:
                found.append(op)
    return found


def entry_block(op: Operation) -> Block:
    return cast(Block, op.regions[0].first_block)


def producer(value: SSAValue) -> Operation | None:
    """The op that gives `value`, or None for an argument."""
    return value.op if type(value) is OpResult else None


def uses(value: SSAValue) -> list[Use]:
    """The uses of `value`, the newest first."""
    found, use = [], value.first_use
    while use is not None:
        found.append(use)
        use = use._next_use
    return found


def operand_uses(op: Operation) -> Sequence[Use]:
    """The use that each operand of `op` is."""
    return op._operand_uses


def value_of(end: SSAValue | Use) -> SSAValue:
    """The value that a use reads, or else the value itself."""
    return end.operation.operands[end.index] if isinstance(end, Use) else end


def users(value: SSAValue) -> list[Operation]:
    return [use._operation for use in uses(value)]


def sole_user(value: SSAValue) -> Operation | None:
    use = value.first_use
    return use._operation if use is not None and use._next_use is None else None


def is_unused(op: Operation) -> bool:
    for result in op.results:  # noqa: SIM110 (a generator doubles the time of a sweep)
        if result.first_use is not None:
            return False
    return True


def dequantized(value: SSAValue) -> SSAValue | None:
    """The value that `value` is a `tfl.dequantize` of, if it is one."""
    return value.op._operands[0] if type(value) is OpResult and type(value.op) is DequantizeOp else None


def quantized(value: SSAValue) -> SSAValue | None:
    """The result of the `tfl.quantize` that is the only user of `value`, if there is one."""
    user = sole_user(value)
    return user.results[0] if type(user) is QuantizeOp else None


def insert_after(anchor: Operation | Block, op: Operation) -> None:
    """Put `op` after an op, or first in a block."""
    if type(anchor) is Block:
        _link(anchor, None, op, anchor._first_op)
    else:
        anchor = cast(Operation, anchor)
        _link(cast(Block, anchor.parent), anchor, op, anchor._next_op)


def insert_before(anchor: Operation, op: Operation) -> None:
    _link(cast(Block, anchor.parent), anchor._prev_op, op, anchor)


def _link(block: Block, before: Operation | None, op: Operation, after: Operation | None) -> None:
    op.parent = block
    _join(block, before, op)
    _join(block, op, after)


def _join(block: Block, before: Operation | None, after: Operation | None) -> None:
    if before is None:
        block._first_op = after
    else:
        before._next_op = after
    if after is None:
        block._last_op = before
    else:
        after._prev_op = before


def erase(op: Operation) -> None:
    """Remove an op whose results are unused. Its `parent` is None from then on."""
    block, before, after = cast(Block, op.parent), op._prev_op, op._next_op
    op.parent = op._prev_op = op._next_op = None
    _join(block, before, after)
    for use in op._operand_uses:
        op._operands[use._index].remove_use(use)
    for region in op.regions:
        region.drop_all_references()
    # An op and its results refer to each other, so a constant's bytes would wait for the cycle collector.
    op.properties = {}


def set_operand(op: Operation, index: int, value: SSAValue) -> None:
    operands, use = list(op._operands), op._operand_uses[index]
    operands[index].remove_use(use)
    value.add_use(use)
    operands[index] = value
    op._operands = type(op._operands)(operands)


def replace_uses(old: SSAValue, new: SSAValue, but: Operation | None = None) -> None:
    """Make every user of `old`, except `but`, use another value."""
    use = old.first_use
    while use is not None:
        following = use._next_use
        if use._operation is not but:
            set_operand(use._operation, use._index, new)
        use = following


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
    value._type = type_
    if type(op := producer(value)) is QuantizeOp:
        op.properties["qtype"] = type_


def update_signature(function: Operation) -> None:
    """Make a function's type agree with its arguments and with what it returns."""
    ends = [block.last_op for block in function.regions[0].blocks]
    returns = [end.operand_types for end in ends if type(end) is ReturnOp]
    outputs = returns[0] if returns else cast(Any, function.properties["function_type"]).outputs.data
    function.properties["function_type"] = FunctionType.from_lists(entry_block(function).arg_types, outputs)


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
    dequantize = DequantizeOp.create(operands=quantize.results, result_types=[value._type], location=location)
    insert_after(after or value.owner, quantize)
    insert_after(quantize, dequantize)
    return dequantize.results[0]


def add_pair(value: SSAValue, params: QuantParams, volatile: bool = False) -> SSAValue:
    """Route every use of `value` through a new quantize and dequantize. Returns the quantized value between them."""
    earlier = uses(value)
    restored = make_pair(value, params, volatile=volatile)
    for use in earlier:
        set_operand(use._operation, use._index, restored)
    return cast(SSAValue, dequantized(restored))
