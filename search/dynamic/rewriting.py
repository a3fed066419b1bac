"""Puts rounded weights into a model, and the change of basis that they expect."""

from collections.abc import Collection, Mapping
from math import prod
from typing import cast

import numpy as np
from xdsl.dialects.builtin import BoolAttr, ModuleOp, UnknownLoc, f32
from xdsl.ir import Operation

from qopt.dialects.tensors import static_shape
from qopt.dialects.tfl import DequantizeOp, GatherOp
from qopt.numerics.basis import Basis, hadamard
from qopt.passes.analysis.matrices import Matrix, stored_floats
from qopt.passes.support import edit
from qopt.passes.support.builder import Trace, Traced, traced_after
from qopt.passes.support.keep_float import mark_float, unmarked_ops
from qopt.search.dynamic.rounding import Group


def look_up_embeddings(module: ModuleOp, vocabularies: Collection[int]) -> None:
    """A GATHER of tokens' rows becomes an EMBEDDING_LOOKUP, whose kernel dequantizes only the rows that it picks."""
    for op in unmarked_ops(module):
        if not isinstance(op, GatherOp) or op.option("axis") or op.option("batch_dims"):
            continue
        table, shape = stored_floats(op.operands[0]), static_shape(op.results[0].type)
        if table is None or table.ndim != 2 or len(table) not in vocabularies or not shape:
            continue
        trace, count = Trace(op, UnknownLoc()), prod(shape[:-1])
        tokens = trace(op.operands[1]).astype(np.int32).reshape([count])
        rows = trace.op("embedding_lookup", [tokens, trace(op.operands[0])], (count, shape[-1]), f32).reshape(shape)
        trace.ops[-1].location = op.location
        edit.replace(op, rows.value)


def store_weights(
    groups: list[Group], constants: Mapping[Matrix, Operation], copies: Mapping[Operation, Operation]
) -> None:
    """Changes the `copies` of the matrices' ops. Each gets its constant dequantized, for `-quantize` to fuse."""
    for group in groups:
        layers, lookups = [], []
        for matrix in group.matrices:
            layers += [copies[op] for op in matrix.layers if op in copies]
            lookups += [copies[op] for op in matrix.lookups if op in copies]
            for op in matrix.ops:
                if op in copies:
                    _give_constant(copies[op], constants[matrix].clone())
        for op in layers:
            op.properties["asymmetric_quantize_inputs"] = BoolAttr.from_bool(True)
        if group.basis:
            _change_basis(layers, lookups, group.basis)


def _change_basis(layers: list[Operation], lookups: list[Operation], basis: Basis) -> None:
    changed = {
        given: _mixed(traced_after(given) * basis.gains, basis).value
        for given in dict.fromkeys(op.operands[0] for op in layers)
    }
    for op in layers:
        edit.set_operand(op, 0, changed[op.operands[0]])
    for op in lookups:
        uses = edit.uses(op.results[0])
        restored = _mixed(traced_after(op.results[0]), basis) * basis.gains
        edit.redirect(uses, restored.value)
        # The name goes to the tensor that has the values that it had.
        restored.trace.ops[-1].location, op.location = op.location, UnknownLoc()


def _give_constant(op: Operation, constant: Operation) -> None:
    old, trace = cast(Operation, op.operands[1].owner), Trace(op)
    constant.location = old.location
    edit.set_operand(op, 1, trace.insert(DequantizeOp.of(trace.insert(constant).value)).value)
    if edit.is_unused(old):
        edit.erase(old)


def _mixed(x: Traced, basis: Basis) -> Traced:
    if basis.run == 1:
        return x
    operands = [x, x.trace.constant(hadamard(basis.run)), x.trace.no_value()]
    runs = x.trace.op("fully_connected", operands, (prod(x.dims) // basis.run, basis.run), f32)
    mark_float(x.trace.ops[-1:])
    return runs.reshape(x.dims)
