"""The attributes that carry what LiteRT's dialect has no place for. Most models need none of them."""

from collections.abc import Sequence

from xdsl.ir import Operation

from qopt.dialects.tfl import schema
from qopt.dialects.tfl.attributes import to_attribute, to_python
from qopt.formats.flatbuffer.layout import Table

IS_VARIABLE = "tfl.is_variable"
"""On a constant that stands for state which a kernel updates in place."""
RESULTS = "tfl.tensors"
"""On an op: fields of the tensor of each result."""
ARGUMENT = "tfl.tensor"
"""On an argument of a function: fields of its tensor."""
OPERATOR = "tfl.operator"
"""On an op: fields of its operator, operator code and options."""
DEBUG_INDEX = "tfl.debug_metadata_index"
"""On a function."""

OPERATOR_FIELDS = {"mutating_variable_inputs": (), "custom_options_format": 0, "debug_metadata_index": -1}
DETAIL_TENSORS = ("scales", "zero_points")


def given_fields(kind: str, table: Table) -> Table:
    """The fields of a decoded table that are not at their defaults."""
    return {name: table[name] for name, field in schema.fields(kind).items() if table[name] != field.default}


def attach_to_results(op: Operation, tensors: Sequence[Table]) -> None:
    if any(tensors):
        op.attributes[RESULTS] = to_attribute(tensors, 64)


def of_results(op: Operation) -> Sequence[Table]:
    found = to_python(op.attributes[RESULTS]) if RESULTS in op.attributes else ()
    return found if len(found) == len(op.results) else [{}] * len(op.results)


def of_operator(op: Operation) -> Table:
    return to_python(op.attributes[OPERATOR]) if OPERATOR in op.attributes else {}
