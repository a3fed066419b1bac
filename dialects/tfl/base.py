"""What all `tfl` ops share."""

from collections.abc import Sequence
from typing import ClassVar, Self

from xdsl.dialects.builtin import LocationAttr
from xdsl.ir import Attribute, Operation, OpTraits, SSAValue
from xdsl.traits import OpTrait, Pure


class OpSpec:
    """One row of the catalogue: an op's name less `tfl.`, its operands' names, and its traits.

    An operand name that ends in `?` may be `none`, and one that ends in `*` stands for any number.
    `results` is None where their number varies. An op is pure unless `effects` says otherwise.
    """

    def __init__(
        self, name: str, operands: str, *traits: OpTrait, results: int | None = 1, effects: OpTrait | None = Pure()
    ) -> None:
        self.name = f"tfl.{name}"
        self.operands = operands.split()
        self.results = results
        self.traits = (*traits, effects) if effects else traits


class TflOp(Operation):
    spec: ClassVar[OpSpec]

    def __init_subclass__(cls) -> None:
        if "spec" in vars(cls):
            cls.name = cls.spec.name
            cls.traits = OpTraits(lambda: cls.spec.traits)

    @classmethod
    def build(
        cls,
        operands: Sequence[SSAValue],
        result_types: Sequence[Attribute],
        location: LocationAttr | None = None,
        **properties: Attribute,
    ) -> Self:
        return cls.create(operands=operands, result_types=result_types, properties=properties, location=location)
