"""Ops, regions and modules as MLIR prints them."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache

from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, FunctionType, ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, Block, BlockArgument, Operation, Region, SSAValue

from qopt.dialects.tfl import ControlNodeOp
from qopt.formats.text.attribute_printer import AttributePrinter, name_text
from qopt.formats.text.lexer import quote
from qopt.formats.text.names import CONSTANT, Names

_quoted = cache(quote)


def print_text(module: ModuleOp, *, generic: bool = False, debuginfo: bool = False) -> Iterator[str]:
    """The text of a module, a line at a time. `generic` drops all short forms, and `debuginfo` adds locations."""
    return _OpPrinter(module, generic, debuginfo).lines(module, "")


class _OpPrinter(AttributePrinter):
    def __init__(self, module: ModuleOp, generic: bool, debuginfo: bool) -> None:
        super().__init__()
        self.print_generic_format, self.print_debuginfo = generic, debuginfo
        names = Names(module)
        self._values, self._labels = names.values, names.blocks

    def lines(self, op: Operation, indent: str) -> Iterator[str]:
        """An op that has regions."""
        if isinstance(op, FuncOp | ModuleOp) and not self.print_generic_format:
            head = self._function_head(op) if isinstance(op, FuncOp) else self._module_head(op)
            if op.body.blocks:
                yield f"{indent}{head} {{\n"
                yield from self._region_lines(op.body, indent, label_entry=False)
                head = "}"
            yield f"{indent}{head}{self._location(op)}\n"
        elif type(op) is ControlNodeOp and op.wrapped and not (op.attributes or self.print_generic_format):
            controls = f"({self._operands(op)})" if op.operands else ""
            yield from self._generic_lines(op.wrapped, indent, f"{self._results(op)}{op.name}{controls} controls ")
        else:
            yield from self._generic_lines(op, indent, self._results(op))

    def _generic_lines(self, op: Operation, indent: str, lead: str) -> Iterator[str]:
        line = lead + self._generic_head(op, _quoted(op.name))
        for index, region in enumerate(op.regions):
            yield f"{indent}}}, {{\n" if index else f"{indent}{line} ({{\n"
            yield from self._region_lines(region, indent, label_entry=True)
            line = "})"
        yield f"{indent}{line}{self._generic_tail(op)}{self._location(op)}\n"

    def print_ssa_value(self, value: SSAValue) -> str:
        self.pieces.append(self._name(value))
        return self._name(value)[1:]

    def print_block_name(self, block: Block) -> str:
        self.pieces.append(self._labels[block])
        return self._labels[block][1:]

    def _name(self, value: SSAValue) -> str:
        return self._values.get(id(value), "<<UNKNOWN SSA VALUE>>")

    def _region_lines(self, region: Region, indent: str, label_entry: bool) -> Iterator[str]:
        for block in region.blocks:
            if block.prev_block or (label_entry and (block.args or block.is_empty)):
                yield f"{indent}{self._label(block)}\n"
            inner = indent + "  "
            for op in block.ops:
                if op.regions:
                    yield from self.lines(op, inner)
                else:
                    yield f"{inner}{self._results(op)}{self._leaf(op)}{self._location(op)}\n"

    def _label(self, block: Block) -> str:
        arguments = ", ".join([self._argument(argument, "") for argument in block.args])
        return f"{self._labels[block]}({arguments}):" if arguments else f"{self._labels[block]}:"

    def _argument(self, argument: BlockArgument, attributes: str) -> str:
        return f"{self._name(argument)}: {self.text(argument.type)}{attributes}{self._location(argument)}"

    def _results(self, op: Operation) -> str:
        if not op.results:
            return ""
        if len(op.results) == 1:
            return f"{self._name(op.results[0])} = "
        counts = Counter(self._name(result).partition("#")[0] for result in op.results)
        return ", ".join(name if count == 1 else f"{name}:{count}" for name, count in counts.items()) + " = "

    def _location(self, owner: Operation | BlockArgument) -> str:
        return f" {self.text(owner.location)}" if self.print_debuginfo else ""

    def _leaf(self, op: Operation) -> str:
        """An op without regions, from its name to its types."""
        if not self.print_generic_format:
            if getattr(op, "SHORT_FORM", False):
                return self._short_form(op)
            if op.name == CONSTANT and "value" in op.properties:
                return f"{CONSTANT}{self._attributes(op.attributes)} {self.text(op.properties['value'])}"
            if type(op).print is not Operation.print:
                return self._custom_form(op)
        return self._generic_head(op, _quoted(op.name)) + self._generic_tail(op)

    def _short_form(self, op: Operation) -> str:
        types = {self.text(value.type) for value in (*op.operands, *op.results)}
        if len(types) > 1:
            return self._generic_head(op, op.name) + self._generic_tail(op)
        return f"{op.name} {self._operands(op)}{self._attributes(op.attributes | op.properties)} : {types.pop()}"

    def _custom_form(self, op: Operation) -> str:
        self.pieces = [op.name.removeprefix("func.") if isinstance(op.parent_op(), FuncOp) else op.name]
        op.print(self)
        return "".join(self.pieces)

    def _generic_head(self, op: Operation, name: str) -> str:
        successors = f"[{', '.join([self._labels[block] for block in op._successors])}]" if op._successors else ""
        properties = f" <{self.dictionary_text(op.properties)}>" if op.properties else ""
        return f"{name}({self._operands(op)}){successors}{properties}"

    def _generic_tail(self, op: Operation) -> str:
        outputs = self._types(op.results)
        if len(op.results) != 1 or outputs.startswith("("):
            outputs = f"({outputs})"
        return f"{self._attributes(op.attributes)} : ({self._types(op._operands)}) -> {outputs}"

    def _operands(self, op: Operation) -> str:
        return ", ".join(map(self._name, op._operands))

    def _types(self, values: Iterable[SSAValue]) -> str:
        return ", ".join([self.text(value._type) for value in values])

    def _attributes(self, attributes: Mapping[str, Attribute], keyword: str = "") -> str:
        return f"{keyword} {self.dictionary_text(attributes)}" if attributes else ""

    def _module_head(self, op: ModuleOp) -> str:
        name = f" @{name_text(op.sym_name.data)}" if op.sym_name else ""
        prefix = "" if op.parent is None or isinstance(op.parent_op(), ModuleOp) else "builtin."
        return f"{prefix}module{name}{self._attributes(op.attributes, ' attributes')}"

    def _function_head(self, op: FuncOp) -> str:
        signature = op.function_type
        attributes = self._each_attributes(op.arg_attrs, signature.inputs.data)
        if entry := op.body.first_block:
            inputs = map(self._argument, entry.args, attributes)
        else:
            inputs = map(str.__add__, map(self.text, signature.inputs), attributes)
        attributes = self._each_attributes(op.res_attrs, signature.outputs.data)
        outputs = ", ".join(map(str.__add__, map(self.text, signature.outputs), attributes))
        if len(attributes) > 1 or any(attributes) or any(type(t) is FunctionType for t in signature.outputs):
            outputs = f"({outputs})"
        visibility = f"{op.sym_visibility.data} " if op.sym_visibility else ""
        return (
            f"func.func {visibility}@{name_text(op.sym_name.data)}({', '.join(inputs)})"
            f"{outputs and ' -> '}{outputs}{self._attributes(op.attributes, ' attributes')}"
        )

    def _each_attributes(self, listed: ArrayAttr[DictionaryAttr] | None, types: Sequence[Attribute]) -> list[str]:
        return [self._attributes(entry.data) for entry in listed] if listed else [""] * len(types)
