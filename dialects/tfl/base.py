"""What all `tfl` ops share."""

from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple, Self

from xdsl.dialects.builtin import LocationAttr, NoneType, TensorType, UnrankedTensorType
from xdsl.ir import Attribute, OpTraits, Region, SSAValue
from xdsl.irdl import AnyAttr, IRDLOperation, OpDef, OperandDef, OptPropertyDef, ResultDef, VarOperandDef, VarResultDef
from xdsl.traits import OpTrait, Pure
from xdsl.utils.exceptions import VerifyException

from qopt.dialects.operation import PlainOp, create_op
from qopt.dialects.tfl.attributes import to_attribute, to_python
from qopt.dialects.tfl.builtins import builtin_names
from qopt.dialects.tfl.properties import Constraint, Property, schema_properties
from qopt.dialects.tfl.rules import Rule, has_rank, keeps_scale
from qopt.dialects.traits import SameScale

UNVERIFIED = "tfl.unverified"
"""Marks an imported op whose types break a rule. Runtimes work shapes out again, and ignore many scales."""

_PURE = Pure()
_TENSORS = frozenset((TensorType, UnrankedTensorType))


class OpSpec:
    """One row of the catalogue: an op's name less `tfl.`, its operands' names, and its traits and rules.

    An operand name that ends in `?` may be `none`, and one that ends in `*` stands for any number. After the name,
    `:2` asks for that rank, and `:2+` for that or more.
    `results` and `regions` are None where their number varies. An op is pure unless `effects` says otherwise.
    `properties` names those that the schema does not, with a `?` if optional; `defaults` are filled in when missing.
    With `short`, the op prints as `tfl.add %a, %b {...} : type`.
    """

    def __init__(
        self,
        name: str,
        operands: str,
        *facts: OpTrait | Rule,
        results: int | None = 1,
        effects: OpTrait | None = _PURE,
        regions: int | None = 0,
        properties: str = "",
        defaults: dict[str, Any] | None = None,
        short: bool = False,
    ) -> None:
        self.name = name if "." in name else f"tfl.{name}"
        self.operands = [operand.partition(":")[0] for operand in operands.split()]
        self.ranks = [operand.partition(":")[2] for operand in operands.split()]
        self.is_variadic = operands.endswith("*")
        self.results = results
        self.facts = (*facts, effects) if effects else facts
        self.regions = regions
        self.properties = {name.rstrip("?"): Property(required=name[-1] != "?") for name in properties.split()}
        self.defaults = {name: to_attribute(value) for name, value in (defaults or {}).items()}
        self.short = short

    @property
    def traits(self) -> tuple[OpTrait, ...]:
        return tuple(fact for fact in self.facts if isinstance(fact, OpTrait))

    @property
    def rules(self) -> list[Rule]:
        """Ranks come first, so that other rules may rely on them."""
        rules = [has_rank(index, rank) for index, rank in enumerate(self.ranks) if rank]
        rules += [fact for fact in self.facts if not isinstance(fact, OpTrait)]
        return rules + [keeps_scale for fact in self.facts if isinstance(fact, SameScale) and fact.in_converter]

    @staticmethod
    def of(definition: OpDef) -> "OpSpec":
        """The row that says what an IRDL definition does."""
        properties, in_schema = definition.properties.items(), schema_properties(definition.name)
        return OpSpec(
            definition.name,
            " ".join(name for name, _ in definition.operands),
            results=len(definition.results),
            properties=" ".join(name for name, _ in properties if name not in in_schema),
            defaults={name: each.default_value for name, each in properties if each.default_value is not None},
        )


class Part(NamedTuple):
    """A named operand, result or property of an op, and the descriptor that reads it. `key` is its place."""

    among: Literal["operands", "results", "properties"]
    key: Any

    def __get__(self, op: "TflOp | None", owner: type | None = None) -> Any:
        if op is None:
            return self
        if self.among == "properties":
            return op.properties.get(self.key)
        return getattr(op, self.among)[self.key]

    def __set__(self, op: "TflOp", value: Any) -> None:
        if self.among == "properties" and value is None:
            op.properties.pop(self.key, None)
        else:
            getattr(op, self.among)[self.key] = value


class TflOp(PlainOp, IRDLOperation):
    """Any op of the dialect. Its properties are attributes, as everywhere in xDSL; `option` gives plain values."""

    if TYPE_CHECKING:  # IRDL allows the bases of an op no fields but its own.
        spec: ClassVar[OpSpec]

    @classmethod
    def builtin_name(cls) -> str | None:
        """The operator that the op is in a flatbuffer, such as CONV_2D. Constants are none."""
        return builtin_names().get(cls.name)

    @classmethod
    @cache
    def property_specs(cls) -> dict[str, Property]:
        return schema_properties(cls.name) | cls.spec.properties

    @classmethod
    @cache
    def inherent_names(cls) -> frozenset[str]:  # pyright: ignore[reportIncompatibleMethodOverride]
        return frozenset(cls.property_specs())

    @classmethod
    def default_properties(cls) -> dict[str, Attribute]:
        return cls.spec.defaults

    @classmethod
    @cache
    def _required_defaults(cls) -> dict[str, Attribute]:
        specs = cls.property_specs().items()
        in_schema = {
            name: spec.attribute(spec.default) for name, spec in specs if spec.required and spec.default is not None
        }
        return in_schema | cls.default_properties()

    @classmethod
    def build(  # pyright: ignore[reportIncompatibleMethodOverride]
        cls,
        operands: Sequence[SSAValue],
        result_types: Sequence[Attribute],
        location: LocationAttr | None = None,
        **properties: Any,
    ) -> Self:
        """An op whose properties are attributes or plain values. Required ones that are left out get their defaults."""
        specs = cls.property_specs()
        given = {name: specs[name].attribute(value) for name, value in properties.items()}
        op = create_op(cls, operands, result_types, cls._required_defaults() | given, {}, location)
        for _ in range(cls.spec.regions or 0):
            op.add_region(Region())
        return op

    def option(self, name: str) -> Any:
        """A property as a Python value: its default if it is left out, and None if the op has no such property."""
        if name in self.properties:
            return to_python(self.properties[name])
        spec = self.property_specs().get(name)
        return spec.default if spec else None

    def verify_(self) -> None:
        self.verify_properties()
        if UNVERIFIED not in self.attributes:
            self.verify_types()

    @classmethod
    @cache
    def _constraints(cls) -> list[tuple[str, bool, Constraint]]:
        return [(name, spec.required, spec.constraint(name)) for name, spec in cls.property_specs().items()]

    def verify_properties(self) -> None:
        for name, required, (expected, holds) in self._constraints():
            attr = self.properties.get(name)
            if attr is None:
                if required:
                    raise VerifyException(f"requires attribute '{name}', {expected}")
            elif not holds(attr):
                raise VerifyException(f"attribute '{name}' must be {expected}, not {_briefly(attr)}")

    def verify_types(self) -> None:
        """Checks that the types of the operands and results agree."""


class IRDLTflOp(TflOp):
    """The base of an op that is written out under `@irdl_op_definition`.

    Its definition constrains only the classes of its types and properties. Any finer check goes in `verify_types`.
    """

    def verify_properties(self) -> None:
        """The definition has checked them."""


class CatalogOp(TflOp):
    """The base of an op that is described by its `spec`."""

    _rules: ClassVar[list[Rule]]

    def __init_subclass__(cls) -> None:
        if "spec" not in vars(cls):
            return
        cls.name = cls.spec.name
        cls.traits = OpTraits(lambda: cls.spec.traits)
        cls.SHORT_FORM = cls.spec.short
        cls._rules = cls.spec.rules
        for name, part in cls.parts().items():
            setattr(cls, name, part)

    @classmethod
    @cache
    def get_irdl_definition(cls) -> OpDef:  # pyright: ignore[reportIncompatibleMethodOverride]
        """The op's parts, for those of xDSL's passes that ask. Their constraints are left to `verify_`."""
        spec, anything = cls.spec, AnyAttr()
        definition = OpDef(cls.name, traits=cls.traits)
        for name in spec.operands:
            kind = VarOperandDef if name.endswith("*") else OperandDef
            definition.operands.append((name.rstrip("?*"), kind(anything)))
        if spec.results != 0:
            definition.results = [
                ("output", ResultDef(anything)) if spec.results == 1 else ("outputs", VarResultDef(anything))
            ]
        definition.properties = {name: OptPropertyDef(anything) for name in cls.property_specs()}
        return definition

    @classmethod
    def parts(cls) -> dict[str, Part]:
        """What has a name. `output` is the first result, and `outputs` all of them where there may be several."""
        parts = {name: Part("properties", name) for name in cls.property_specs()}
        for index, name in enumerate(cls.spec.operands):
            parts[name.rstrip("?*")] = Part("operands", slice(index, None) if name.endswith("*") else index)
        if cls.spec.results != 0:
            parts["output"] = Part("results", 0)
        if cls.spec.results not in (0, 1):
            parts["outputs"] = Part("results", slice(None))
        return {name: part for name, part in parts.items() if name not in ("name", "operands")}

    def verify_(self) -> None:
        if self.name.startswith("tfl."):  # The others may be in StableHLO's own form, which passes through.
            self._verify_structure()
            super().verify_()

    def _verify_structure(self) -> None:
        spec, operands, results = self.spec, self.operand_types, self.result_types
        if not spec.is_variadic:
            if len(operands) != len(spec.operands):
                raise VerifyException(f"takes {_count(len(spec.operands), 'operand')}, not {len(operands)}")
            if not _TENSORS.issuperset(map(type, operands)):
                self._verify_optional_operands()
        if spec.results is not None:
            if len(results) != spec.results:
                raise VerifyException(f"gives {_count(spec.results, 'result')}, not {len(results)}")
            for result in results:
                if type(result) not in _TENSORS:
                    raise VerifyException(f"must give tensors, not {result}")
        if len(self.regions) != spec.regions and spec.regions is not None:
            raise VerifyException(f"needs {_count(spec.regions, 'region')}, not {len(self.regions)}")

    def _verify_optional_operands(self) -> None:
        for name, type_ in zip(self.spec.operands, self.operand_types, strict=True):
            if type(type_) not in _TENSORS and not (name.endswith("?") and type(type_) is NoneType):
                raise VerifyException(f"needs a tensor for its operand '{name.rstrip('?')}', not {type_}")

    def verify_types(self) -> None:
        for rule in self._rules:
            rule(self)


def _count(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number} {noun}s"


def _briefly(attr: Attribute) -> str:
    """Printing a splat writes it out, which could take gigabytes."""
    return f"this {attr.name}" if attr.name in ("dense", "array", "dictionary") else str(attr)[:80]
