"""`tfl.control_node`: orders ops whose effects their operands do not show."""

from collections.abc import Sequence
from typing import Self

from xdsl.ir import Block, Operation, OpResult, Region, SSAValue
from xdsl.parser import Parser
from xdsl.utils.exceptions import VerifyException

from qopt.dialects.opaque import OpaqueType
from qopt.dialects.tfl.base import CatalogOp, OpSpec
from qopt.dialects.tfl.core import YieldOp

CONTROL = OpaqueType("!tfl.control")


class ControlNodeOp(CatalogOp):
    """Runs its region after the nodes that give `controls`. Its results are what that yields, and then a control."""

    spec = OpSpec("control_node", "controls*", results=None, effects=None, regions=1)
    controls: Sequence[SSAValue]
    outputs: Sequence[OpResult]

    @classmethod
    def around(cls, op: Operation, controls: Sequence[SSAValue] = ()) -> Self:
        """A node that holds `op`, which is in no block yet."""
        body = Region(Block([op, YieldOp.build(op.results, [], op.location)]))
        return cls.create(
            operands=controls, result_types=[*op.result_types, CONTROL], regions=[body], location=op.location
        )

    @property
    def wrapped(self) -> Operation | None:
        """The only op in the region, if all its results are yielded as they are."""
        match [op for region in self.regions for block in region.blocks for op in block.ops]:
            case [op, YieldOp() as end] if list(end.operands) == list(op.results):
                return op
        return None

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        """`tfl.control_node(%a, %b) controls "tfl.op"(...) : ...`, or with a region after the operands."""
        names = parser.parse_optional_comma_separated_list(parser.Delimiter.PAREN, parser.parse_unresolved_operand)
        controls = [parser.resolve_operand(name, CONTROL) for name in names or ()]
        if parser.parse_optional_keyword("controls"):
            node = cls.around(parser.parse_operation(), controls)
        else:
            body = parser.parse_region()
            end = body.first_block and body.first_block.last_op
            types = end.operand_types if end else ()
            node = cls.create(operands=controls, result_types=[*types, CONTROL], regions=[body])
        node.attributes.update(parser.parse_optional_attr_dict())
        return node

    def verify_types(self) -> None:
        blocks = self.regions[0].blocks
        if len(blocks) != 1 or blocks[0].args or not isinstance(end := blocks[0].last_op, YieldOp):
            raise VerifyException("needs one block that takes no arguments and ends in tfl.yield")
        if any(type_ != CONTROL for type_ in self.operand_types):
            raise VerifyException(f"takes only operands of type {CONTROL}")
        if self.result_types != (*end.operand_types, CONTROL):
            raise VerifyException(f"must give what its region yields, and then a {CONTROL}")
