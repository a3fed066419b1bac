"""The attributes that carry what LiteRT's dialect has no place for. Most models need none of them."""

from collections.abc import Sequence

from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr
from xdsl.ir import Attribute, Operation

from qopt.dialects.errors import QoptError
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


def fields_in(attr: Attribute | None) -> Table:
    if attr is None:
        return {}
    if not isinstance(attr, DictionaryAttr):
        raise QoptError(f"{ARGUMENT}, {OPERATOR} and the items of {RESULTS} are dictionaries, not {attr}")
    return to_python(attr)


def of_results(op: Operation) -> Sequence[Table]:
    found = op.attributes.get(RESULTS)
    if type(found) is ArrayAttr and len(found) == len(op.results):
        return list(map(fields_in, found.data))
    return [{}] * len(op.results)


def of_operator(op: Operation) -> Table:
    return fields_in(op.attributes.get(OPERATOR))
