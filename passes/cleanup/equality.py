"""Keys under which ops that compute the same thing are equal."""

from collections.abc import Hashable, Mapping

from xdsl.dialects.builtin import DenseIntOrFPElementsAttr
from xdsl.ir import Attribute, Operation
from xdsl.traits import Commutative

from qopt.dialects.traits import trait
from qopt.formats.flatbuffer import extras
from qopt.formats.text.dense import compact_bytes

# A constant with one of these is the storage of some state, so it equals no other, whatever it holds.
_STORAGE_MARKS = frozenset((extras.IS_VARIABLE, extras.RESULTS))


def is_storage(op: Operation) -> bool:
    return not _STORAGE_MARKS.isdisjoint(op.attributes)


class OpKeys:
    """Numbers each distinct attribute once, since xDSL hashes one afresh, all the way down, whenever asked."""

    def __init__(self) -> None:
        self._by_value: dict[Hashable, int] = {}
        # The attribute is held so that its id is not reused.
        self._by_id: dict[int, tuple[int, Attribute]] = {}

    def __call__(self, op: Operation) -> Hashable:
        """The key of an op without regions."""
        operands = [id(operand) for operand in op.operands]
        if trait(op, Commutative):
            operands.sort()
        types = [self._number(result.type) for result in op.results]
        return op.name, tuple(operands), tuple(types), self._entries(op.properties), self._entries(op.attributes)

    def _entries(self, attributes: Mapping[str, Attribute]) -> Hashable:
        return frozenset([(name, self._number(value)) for name, value in attributes.items()])

    def _number(self, attribute: Attribute) -> int:
        if known := self._by_id.get(id(attribute)):
            return known[0]
        value: Hashable = attribute
        if isinstance(attribute, DenseIntOrFPElementsAttr):
            value = self._number(attribute.type), bytes(compact_bytes(attribute))
        number = self._by_value.setdefault(value, len(self._by_value))
        self._by_id[id(attribute)] = number, attribute
        return number
