"""What LiteRT's verifier lets pass, as qopt's then must, but what no runtime could run. Export refuses it."""

from collections.abc import Sequence
from typing import cast

import numpy as np
from xdsl.dialects.builtin import i1
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, Operation, Region, SSAValue
from xdsl.utils.exceptions import VerifyException

from qopt.dialects import tfl
from qopt.dialects.errors import op_error
from qopt.dialects.tensors import element_type, static_shape
from qopt.formats.flatbuffer.tensor_types import type_code


def check_operator(op: tfl.TflOp) -> None:
    if op.dialect_name() != "tfl":
        _check_stablehlo(op)
    elif isinstance(op, tfl.SliceOp):
        _check_slice(op)
    else:
        check_qtype(op)


def check_qtype(op: Operation) -> None:
    """The result's type is what gets written."""
    if "qtype" in op.properties:
        stated, given = element_type(op.properties["qtype"]), element_type(op.results[0].type)
        if stated is not given and stated != given:
            raise op_error(op, f"has a 'qtype' of {stated}, but gives {given}; make them the same")


def _check_slice(op: tfl.SliceOp) -> None:
    """The kernels would read past the end of the input."""
    shape, begin, size = static_shape(op.input.type), tfl.constant_value(op.begin), tfl.constant_value(op.size)
    if shape is None or begin is None or size is None or not begin.shape == size.shape == (len(shape),):
        return
    if (begin < 0).any() or (begin + np.maximum(size, 0, dtype=np.int64) > shape).any():
        raise op_error(op, f"takes {size.tolist()} from {begin.tolist()} on, outside its input of {list(shape)}")


def check_initializer(op: Operation, function: FuncOp) -> None:
    if function.function_type.inputs or function.function_type.outputs:
        raise op_error(op, f"needs a function with no arguments or results, which @{function.sym_name.data} is not")


def check_control_flow(op: Operation) -> None:
    first, second = map(_yielded, op.regions)
    if isinstance(op, tfl.IfOp):
        _check_condition(op, op.operands)
        for values in (first, second):
            _check_alike(op, "yields", values, op.result_types)
        return
    _check_condition(op, first)
    for region in op.regions:
        _check_alike(op, "has a region that takes", region.block.args, op.operand_types)
    _check_alike(op, "yields", second, op.operand_types)
    _check_alike(op, "gives", op.results, op.operand_types)


def _yielded(region: Region) -> Sequence[SSAValue]:
    return cast(Operation, region.block.last_op).operands if region.blocks else ()


def _check_condition(op: Operation, values: Sequence[SSAValue]) -> None:
    if [element_type(value.type) for value in values] != [i1]:
        raise op_error(op, f"needs one tensor of i1 for a condition, not ({_listed([v.type for v in values])})")


def _check_alike(op: Operation, verb: str, values: Sequence[SSAValue], types: Sequence[Attribute]) -> None:
    """Runtimes copy the bytes from one subgraph to the next."""
    given = [value.type for value in values]
    if list(map(type_code, given)) != list(map(type_code, types)):
        raise op_error(op, f"{verb} ({_listed(given)}) where ({_listed(types)}) is expected")


def _listed(types: Sequence[Attribute]) -> str:
    return ", ".join(map(str, types))


def _check_stablehlo(op: tfl.TflOp) -> None:
    """StableHLO's own structured attributes pass through text unread, so they must not be taken for defaults."""
    if unknown := [
        name for name in (*op.properties, *op.attributes) if "." not in name and name not in op.inherent_names()
    ]:
        known = ", ".join(sorted(op.inherent_names())) or "none"
        raise op_error(op, f"has the attribute '{unknown[0]}', but its operator's options are: {known}")
    try:
        op.verify_properties()
    except VerifyException as error:
        raise op_error(op, str(error)) from None
