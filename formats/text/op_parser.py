"""Ops, regions and modules: the whole grammar, token by token."""

import re
from collections.abc import Sequence
from functools import cache, partial
from typing import Any, Self

from xdsl.context import Context
from xdsl.dialects.builtin import (
    UNKNOWN_LOC,
    ArrayAttr,
    DictionaryAttr,
    FileLineColLoc,
    FunctionType,
    IntAttr,
    ModuleOp,
    StringAttr,
)
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, Operation, Region, SSAValue
from xdsl.parser import Parser, UnresolvedOperand
from xdsl.utils.lexer import Span
from xdsl.utils.mlir_lexer import MLIRTokenKind

from qopt.dialects import tfl
from qopt.dialects.errors import suggestion
from qopt.dialects.operation import create_op
from qopt.dialects.shortcuts import unchecked
from qopt.formats.text.attribute_parser import METADATA, AttributeParser
from qopt.formats.text.names import CONSTANT


class _Scopes(dict[str, tuple[SSAValue, ...]]):
    """The values in scope, oldest first. xDSL would copy them all for each region, which takes quadratic time."""

    def copy(self) -> Self:
        return self


_column = cache(IntAttr)
_CONSTANTS = CONSTANT, "stablehlo.constant", "mhlo.constant"
_USUAL_FORM = "stablehlo.", "mhlo.", "quant.", "tensor.cast"


class OpParser(AttributeParser):
    def __init__(self, context: Context, text: str, name: str, first_line: int = 1) -> None:
        super().__init__(context, text, name)
        self.ssa_values = _Scopes()
        self._first_uses: dict[str, Span] = {}
        self._file = StringAttr(name)
        self._line, self._line_start, self._counted = first_line, 0, 0

    def parse_file(self) -> ModuleOp:
        """All the text, put in a module unless it is one."""
        ops: list[Operation] = []
        while (kind := self._current_token.kind) is not MLIRTokenKind.EOF:
            if kind in (MLIRTokenKind.HASH_IDENT, MLIRTokenKind.EXCLAMATION_IDENT):
                self._parse_alias_def()
            elif kind is MLIRTokenKind.FILE_METADATA_BEGIN:
                # Resources are read where they are used.
                section = re.compile(METADATA).match(self.source.content, self.pos)
                self._resume_from(section.end() if section else self.raise_error("expected '#-}' to end this section"))
            else:
                ops.append(self.expect(self.parse_optional_operation, "expected an operation"))
        for name in self.forward_ssa_references:
            self.raise_error(f"use of undefined value '%{name}'", self._first_uses[name])
        return ops[0] if len(ops) == 1 and isinstance(ops[0], ModuleOp) else ModuleOp(ops)

    def location_at(self, position: int) -> FileLineColLoc:
        """The line and column of a position. Positions must come in order, so that each line is counted once."""
        text = self.source.content
        if lines := text.count("\n", self._counted, position):
            self._line += lines
            self._line_start = text.rfind("\n", 0, position) + 1
        self._counted = position
        line, column = unchecked(IntAttr, data=self._line), _column(position - self._line_start + 1)
        return unchecked(FileLineColLoc, filename=self._file, line=line, column=column)

    def parse_operation(self) -> Operation:
        start = self._current_token.span
        names = self._parse_op_result_list()
        place = self.location_at(self.pos)
        op = self._parse_unnamed_operation()
        if op.location is UNKNOWN_LOC:
            op.location = place
        else:
            vars(op)["written_at"] = place
        if names and (count := sum(size for _, size in names)) != len(op.results):
            self.raise_error(f"'{op.name}' op has {len(op.results)} results, but {count} are named", start)
        index = 0
        for span, size in names:
            self._register_ssa_definition(span.text[1:], op.results[index : index + size], span)
            index += size
        return op

    def _parse_unnamed_operation(self) -> Operation:
        start = self.pos
        bare_name = self.parse_optional_identifier()
        name = bare_name or self.expect(self.parse_optional_str_literal, "expected the name of an operation")
        if (op_class := self.ctx.get_optional_op(name)) is None or not (bare_name or "." in name):
            self.raise_error(f"unknown operation '{name}'{suggestion(name, tfl.op_names())}", start)
        if not bare_name:
            op = self._parse_generic_operation(op_class)
            if name == CONSTANT and "value" in op.attributes:
                op.properties.setdefault("value", op.attributes.pop("value"))
            return op
        if op_class is FuncOp:
            op = self._parse_function()
        elif name in _CONSTANTS:
            op = self._parse_constant(op_class)
        elif name.startswith(_USUAL_FORM) and op_class is not tfl.CompositeOp:
            op = self._parse_usual_form(op_class)
        elif op_class is tfl.ControlNodeOp or name.startswith(("arith.", "pdl")):
            op = self.nested(partial(op_class.parse, self))
        else:
            op = op_class.parse(self)
        op.location = self.parse_optional_location() or op.location
        return op

    def _parse_constant(self, op_class: type[Operation]) -> Operation:
        attributes, start = self.parse_optional_attr_dict(), self.pos
        value: Any = self.parse_attribute()
        if not hasattr(value, "type"):
            self.raise_error("expected a number, or a constant tensor", start)
        return create_op(op_class, (), [value.type], {"value": value}, attributes, None)

    def _parse_usual_form(self, op_class: type[Operation]) -> Operation:
        """`%a, %b {...} :` and then `(types) -> types`, `type to type`, one type for all, or a type for each."""
        start = self.pos
        operands = self.parse_optional_undelimited_comma_separated_list(
            self.parse_optional_unresolved_operand, self.parse_unresolved_operand
        )
        attributes = self.parse_optional_attr_dict()
        if operands is None and op_class.name.endswith(".return"):
            return op_class.create(attributes=attributes)
        if operands is None or not self.parse_optional_punctuation(":"):
            self.raise_error(f'this form is not read; write "{op_class.name}"(operands) : (types) -> types', start)
        inputs = outputs = self.parse_comma_separated_list(self.Delimiter.NONE, self.parse_type)
        if isinstance(signature := inputs[0], FunctionType):
            inputs, outputs = signature.inputs.data, signature.outputs.data
        elif self.parse_optional_keyword("to"):
            outputs = [self.parse_type()]
        elif op_class.name.endswith(".return"):
            outputs = []
        elif len(inputs) == 1:
            inputs = inputs * len(operands)
        values = self.resolve_operands(operands, inputs, start)
        return op_class.create(operands=values, result_types=outputs, attributes=attributes)

    def _parse_function(self) -> FuncOp:
        """As xDSL does, but keeps the attributes of a declaration's arguments."""
        visibility, name = self.parse_optional_visibility_keyword(), self.parse_symbol_name()
        inputs = self.parse_comma_separated_list(self.Delimiter.PAREN, self._parse_parameter)
        outputs = []
        if self.parse_optional_punctuation("->"):
            outputs = self.parse_optional_comma_separated_list(self.Delimiter.PAREN, self._parse_parameter)
            outputs = [(None, self.parse_type(), {})] if outputs is None else outputs
        arguments = [argument for argument, _, _ in inputs if argument]
        if 0 < len(arguments) < len(inputs):
            self.raise_error("name all of a function's arguments, or none", arguments[0].name)
        attributes = self.parse_optional_attr_dict_with_keyword(("sym_name", "function_type"))
        has_entry_label = not arguments and bool(inputs)
        body = self.parse_optional_region(None if has_entry_label else arguments) or Region()
        signature = [type_ for _, type_, _ in inputs], [type_ for _, type_, _ in outputs]
        arg_attrs, res_attrs = (
            ArrayAttr(DictionaryAttr(found) for *_, found in side) if any(found for *_, found in side) else None
            for side in (inputs, outputs)
        )
        function = FuncOp(name.data, signature, body, visibility, arg_attrs=arg_attrs, res_attrs=res_attrs)
        function.attributes.update(attributes.data if attributes else {})
        return function

    def _parse_parameter(self) -> tuple[Parser.Argument | None, Attribute, dict[str, Attribute]]:
        place = self.location_at(self.pos)
        argument = self.parse_optional_argument()
        type_ = argument.type if argument else self.parse_type()
        attributes, location = self.parse_optional_attr_dict(), self.parse_optional_location()
        if argument:
            argument.location = location or place
        return argument, type_, attributes

    def parse_optional_region(self, arguments: Sequence[Parser.Argument] | None = None) -> Region | None:
        outer = len(self.ssa_values)
        region = self.nested(partial(super().parse_optional_region, arguments))
        while len(self.ssa_values) > outer:
            self.ssa_values.popitem()
        return region

    def _parse_block(self) -> Any:
        if self._current_token.kind is not MLIRTokenKind.CARET_IDENT:
            self.raise_error("expected an operation, or '}' to end the region")
        return super()._parse_block()

    def resolve_operand(self, operand: UnresolvedOperand, type: Any) -> Any:
        if operand.operand_name not in self.ssa_values:
            self._first_uses.setdefault(operand.operand_name, operand.span)
        return super().resolve_operand(operand, type)
