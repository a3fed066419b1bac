"""What the parser and the printer both know of an op's spelling."""

from functools import cache

from xdsl.ir import Attribute, Operation
from xdsl.irdl import IRDLOperation


def has_short_form(op_class: type[Operation]) -> bool:
    """Whether the op's name goes without quotes, as in `tfl.add %a, %b {...} : type` where all types are the same."""
    return getattr(op_class, "short_form", False)


def sort_attributes(
    op_class: type[Operation], properties: dict[str, Attribute], attributes: dict[str, Attribute]
) -> None:
    """Makes properties of the attributes that belong to the op itself, and fills in those left to default."""
    names, defaults = _inherent(op_class)
    for name in names.intersection(attributes):
        properties.setdefault(name, attributes.pop(name))
    for name, value in defaults.items():
        properties.setdefault(name, value)


@cache
def _inherent(op_class: type[Operation]) -> tuple[frozenset[str], dict[str, Attribute]]:
    if issubclass(op_class, IRDLOperation):
        return frozenset(op_class.get_irdl_definition().properties), {}
    return getattr(op_class, "inherent_names", frozenset)(), getattr(op_class, "default_properties", dict)()
