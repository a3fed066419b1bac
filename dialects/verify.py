"""Checks a whole module in linear time: each op's own rules, and how values, blocks and symbols fit together."""

from collections.abc import Iterator
from functools import cache

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import CallOp, FuncOp
from xdsl.ir import Attribute, Operation, Region
from xdsl.traits import IsolatedFromAbove, IsTerminator, NoTerminator
from xdsl.utils.exceptions import VerifyException

from qopt.dialects.errors import op_error
from qopt.dialects.opaque import OpaqueOp
from qopt.dialects.quant import params_of, verify_axis
from qopt.dialects.tfl.base import UNVERIFIED, CatalogOp, IRDLTflOp
from qopt.dialects.traits import class_trait

_INFERRED = frozenset(("volatile", "propagated"))
"""The marks of a quantize op that a pass added."""


def verify(module: ModuleOp) -> None:
    """Raises QoptError at the first op that breaks a rule."""
    _Verifier().verify_op(module, set())


@cache
def _has(op_class: type[Operation], trait: type) -> bool:
    return op_class.has_trait(trait)


class _Verifier:
    def __init__(self) -> None:
        self._checked_types: dict[int, Attribute] = {}
        self._checked_forms: set[tuple[object, ...]] = set()
        self._functions: dict[str, FuncOp] = {}

    def verify_op(self, op: Operation, visible: set[int]) -> None:
        """`visible` holds the ids of the values that the op may use."""
        try:
            if not visible.issuperset(map(id, op.operands)):
                index = next(index for index, operand in enumerate(op.operands) if id(operand) not in visible)
                raise VerifyException(f"uses operand #{index} before its definition, or outside its region")
            for type_ in op.result_types:
                if id(type_) not in self._checked_types:
                    self._checked_types[id(type_)] = type_
                    _verify_type(op, type_)
            if op.next_op and (op.successor_uses or class_trait(type(op), IsTerminator)):
                raise VerifyException("must be the last operation in its block")
            if isinstance(op, CatalogOp):
                op.verify_()
            elif isinstance(op, IRDLTflOp):
                self._verify_defined(op)
            elif type(op) is CallOp:
                self._verify_call(op)
            elif type(op) is ModuleOp:
                _verify_module(op)
            elif type(op) is FuncOp:
                _verify_function(op)
            elif op.name == "arith.constant":
                _verify_constant(op)
            else:
                op.verify_()
        except VerifyException as error:
            raise op_error(op, _one_line(error)) from None
        if op.regions:
            self._verify_regions(op, visible)

    def _verify_defined(self, op: IRDLTflOp) -> None:
        """IRDL's own check takes several times as long as all the rest, so each mix of classes gets it once."""
        attributes = *op.operand_types, None, *op.result_types, None, *op.properties.values()
        form = type(op), len(op.regions), len(op.successor_uses), *op.properties, *map(type, attributes)
        if form not in self._checked_forms:
            op.verify_()
            self._checked_forms.add(form)
        elif UNVERIFIED not in op.attributes:
            op.verify_types()

    def _verify_regions(self, op: Operation, visible: set[int]) -> None:
        outer, is_isolated = self._functions, _has(type(op), IsolatedFromAbove)
        if isinstance(op, ModuleOp):
            self._functions = _functions_of(op)
        for region in op.regions:
            self._verify_region(op, region, set() if is_isolated else visible)
            if not is_isolated:
                visible.difference_update(_values_of(region))
        self._functions = outer

    def _verify_region(self, owner: Operation, region: Region, visible: set[int]) -> None:
        for index, block in enumerate(region.blocks):
            # Only other dialects branch or allow cycles, so order past the first block, or in their ops, is theirs.
            if index == (0 if isinstance(owner, OpaqueOp) else 1):
                visible.update(_values_of(region))
            visible.update(map(id, block.args))
            for op in block.ops:
                self.verify_op(op, visible)
                visible.update(map(id, op.results))
            last = block.last_op
            if not _has(type(owner), NoTerminator) and not (last and _has(type(last), IsTerminator)):
                raise op_error(owner, "has a block that does not end in a terminator, such as return or tfl.yield")

    def _verify_call(self, op: CallOp) -> None:
        """xDSL's own check searches the module for each call."""
        name = getattr(getattr(op.properties.get("callee"), "root_reference", None), "data", None)
        if (callee := self._functions.get(name or "")) is None:
            raise VerifyException(f"calls '@{name}', which is not a function of this module")
        signature = callee.function_type
        if (signature.inputs.data, signature.outputs.data) != (op.operand_types, op.result_types):
            raise VerifyException(f"must have the type of '@{name}', {signature}")


def _one_line(error: VerifyException) -> str:
    """xDSL's constraints give their causes on further lines."""
    return str(error).partition("\nUnderlying")[0].replace("\n", " ")


def _verify_type(op: Operation, type_: Attribute) -> None:
    # LiteRT's tests require an inferred bias to keep its weights' scales, even where they are not one for each output.
    params = params_of(type_)
    if params and not (params.storage.bits == 32 and not _INFERRED.isdisjoint(op.attributes)):
        verify_axis(type_)


def _verify_function(op: FuncOp) -> None:
    """xDSL's own checks of a function and of a module each walk every op once more."""
    if op.operands or op.results or len(op.regions) != 1:
        raise VerifyException("holds one region, and has no operands or results")
    for name, definition in op.get_irdl_definition().properties.items():
        if name in op.properties and not definition.constr.verifies(op.properties[name]):
            raise VerifyException(f"has an invalid '{name}'")
    if not {"sym_name", "function_type"} <= op.properties.keys():
        raise VerifyException("needs a 'sym_name' and a 'function_type'")
    signature = op.function_type
    for attributes, types in ((op.arg_attrs, signature.inputs), (op.res_attrs, signature.outputs)):
        if attributes is not None and len(attributes) != len(types):
            raise VerifyException("needs one dictionary of attributes for each argument or result, or none at all")
    if (entry := op.body.first_block) and entry.arg_types != signature.inputs.data:
        raise VerifyException(f"has arguments that do not fit its type, {signature}")


def _verify_constant(op: Operation) -> None:
    """xDSL's own check is slow, prints the whole value if it fails, and takes no strings."""
    if op.operands or op.regions or len(op.results) != 1:
        raise VerifyException("takes no operands or regions, and gives one result")
    held, given = getattr(op.properties.get("value"), "type", None), op.results[0].type
    if held is not given and held != given:
        raise VerifyException(f"needs a 'value' of its result's type, {given}")


def _verify_module(op: ModuleOp) -> None:
    if op.operands or op.results or [len(region.blocks) for region in op.regions] != [1]:
        raise VerifyException("holds one region of one block, and has no operands or results")


def _values_of(region: Region) -> Iterator[int]:
    for block in region.blocks:
        yield from map(id, block.args)
        for op in block.ops:
            yield from map(id, op.results)


def _functions_of(module: ModuleOp) -> dict[str, FuncOp]:
    functions: dict[str, FuncOp] = {}
    for op in module.ops:
        name = getattr(op.properties.get("sym_name"), "data", None)
        if isinstance(op, FuncOp) and name is not None and functions.setdefault(name, op) is not op:
            raise op_error(op, f"redefines the symbol '@{name}'")
    return functions
