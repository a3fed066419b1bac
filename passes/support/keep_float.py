"""Which ops stay float. `traits.trait` hides a marked op's quantization traits, and `unmarked_ops` skips it."""

import re
from collections.abc import Iterable

from xdsl.dialects.builtin import AnyFloat, ComplexType, ModuleOp, UnitAttr
from xdsl.ir import Attribute, Operation

from qopt.dialects.arith import ConstantOp
from qopt.dialects.errors import QoptError
from qopt.dialects.tensors import element_type
from qopt.dialects.tfl import ConstOp, TflOp, VarHandleOp
from qopt.dialects.tfl.interface import location_names
from qopt.dialects.traits import KEEP_FLOAT
from qopt.dialects.traits import keeps_float as keeps_float
from qopt.passes.analysis.graph import is_conduit
from qopt.passes.support import edit


def unmarked_ops(root: Operation) -> list[TflOp]:
    """The `tfl` ops in `root` that a pass may rewrite."""
    return [op for op in edit.ops_in(root) if isinstance(op, TflOp) and not keeps_float(op)]


def mark_float(ops: Iterable[Operation]) -> None:
    for op in ops:
        op.attributes[KEEP_FLOAT] = UnitAttr()


def matching_ops(module: ModuleOp, pattern: str) -> list[Operation]:
    """The float ops and variable handles that a regular expression names. An empty one names none."""
    try:
        regex = re.compile(pattern)
    except (re.error, OverflowError, RecursionError) as error:
        raise QoptError(f"'{pattern}' is not a regular expression ({error}); escape it") from None
    return [op for op in edit.ops_in(module) if any(map(regex.search, _names(op)))] if pattern else []


def operator_name(op: Operation) -> str:
    """What the runtimes call the op."""
    name = isinstance(op, TflOp) and (op.option("custom_code") or op.builtin_name())
    return name or op.name


def is_real(type_: Attribute) -> bool:
    return isinstance(element_type(type_), AnyFloat | ComplexType)


def computes_floats(op: Operation) -> bool:
    is_inert = isinstance(op, ConstantOp | ConstOp) or is_conduit(op)
    return not is_inert and any(map(is_real, (*op.operand_types, *op.result_types)))


def _names(op: Operation) -> list[str]:
    if type(op) is VarHandleOp:
        return [op.shared_name.data]
    return [op.name, operator_name(op), *location_names(op.location)] if computes_floats(op) else []
