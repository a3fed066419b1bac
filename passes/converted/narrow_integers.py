"""`-narrow-integers`: int32 in place of int64, which TFLite Micro has hardly a kernel for."""

from dataclasses import dataclass

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, i32, i64
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from qopt.dialects import tfl
from qopt.dialects.errors import QoptError
from qopt.dialects.tensors import element_type, with_element_type
from qopt.passes.analysis.graph import defined_by
from qopt.passes.support import edit

_INT32 = np.iinfo(np.int32)


def wide_integers(module: ModuleOp) -> list[SSAValue]:
    """The int64 values that some op reads."""
    values = (value for op in edit.ops_in(module) for value in defined_by(op))
    return [value for value in values if element_type(value.type) == i64 and value.first_use]


@dataclass(frozen=True)
class NarrowIntegersPass(ModulePass):
    """Makes every int64 tensor int32, the model's inputs and outputs too.

    Expects their values to fit, as indices, counts and tokens do. A constant that does not is an error, unless it is
    the bound of a slice, where exporters use the greatest int64 for the end. An input that nothing reads is left alone.
    """

    name = "narrow-integers"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for value in wide_integers(op):
            constant, source = tfl.constant_value(value), edit.producer(value)
            if constant is None or source is None:
                edit.retype(value, with_element_type(value.type, i32))
                continue
            narrow = constant.clip(_INT32.min, _INT32.max).astype(np.int32)
            is_bound = all(isinstance(user, tfl.StridedSliceOp) for user in edit.users(value))
            if not is_bound and (narrow != constant).any():
                raise QoptError("this constant needs int64, which TFLite Micro lacks; use --target litert", source)
            edit.substitute(source, tfl.ConstOp.of(narrow, source.location))
        for inner in edit.ops_in(op):
            if isinstance(inner, tfl.CastOp) and inner.input.type == inner.output.type:
                edit.replace(inner, inner.input)
        for function in edit.functions(op):
            edit.update_signature(function)
