"""The base of qopt's own ops."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

from xdsl.dialects.builtin import UNKNOWN_LOC, LocationAttr
from xdsl.ir import Attribute, Block, Operation, OpResult, Region, SSAValue, SSAValues, Use

_NOTHING: Mapping[str, Attribute] = {}


class PlainOp(Operation):
    """An op that is quick to make. The passes make several for each op of a model."""

    @classmethod
    def create(
        cls,
        *,
        operands: Sequence[SSAValue] = (),
        result_types: Sequence[Attribute] = (),
        properties: Mapping[str, Attribute] = _NOTHING,
        attributes: Mapping[str, Attribute] = _NOTHING,
        location: LocationAttr | None = None,
        successors: Sequence[Block] = (),
        regions: Sequence[Region] = (),
    ) -> Self:
        """Leaves the same state as xDSL's `create`, in a third of the time."""
        op = object.__new__(cls)
        op.parent = op._prev_op = op._next_op = None
        op.properties, op.attributes = {**properties}, {**attributes}
        op.location = location or UNKNOWN_LOC
        op._operands = values = SSAValues(operands)
        uses: list[Use] = []
        results: list[Any] = []
        for value in values:
            uses.append(use := Use(op, len(uses), None, value.first_use))
            if value.first_use is not None:
                value.first_use._prev_use = use
            value.first_use = use
        for type_ in result_types:
            results.append(OpResult(type_, op, len(results)))
        op._operand_uses, op.results = tuple(uses), SSAValues(results)
        if successors:
            op.successors = successors
        for region in regions:
            op.add_region(region)
        return op
