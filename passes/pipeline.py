"""Passes and their options from text, as MLIR spells them: `quantize="a=b c=d"`, or `quantize{a=b},cse`."""

import dataclasses
import re
import types
import typing
from collections.abc import Iterator
from typing import Any, Literal

from xdsl.passes import ModulePass

from qopt.dialects.errors import QoptError, suggestion
from qopt.passes.registry import Registry

_VALUE = r"""(?:"[^"]*"|'[^']*'|\{[^{}]*\}|[^\s"'{}])*+"""
_STEP = r"""\s*([\w.-]+)\s*(?:(\()|\{((?:"[^"]*"|'[^']*'|\{[^{}]*\}|[^"'{}])*+)\})?"""
_ANCHORS = ("builtin.module", "func.func", "any")
TRUTH = {"": True, "true": True, "1": True, "false": False, "0": False}
_KINDS = {bool: "true or false", int: "an integer", float: "a number"}


def make_pass(registry: Registry, name: str, options: str = "") -> ModulePass:
    """The pass called `name`, set up with options such as `a=1 b=x,y c`. An option alone is true."""
    pass_class = registry.find(name)
    fields, values = option_fields(pass_class), {}
    for key, text in _split_options(name, options):
        if key not in fields:
            hint = suggestion(key, list(fields)) or f"; it takes {', '.join(fields) or 'none'}"
            raise QoptError(f"pass '{name}' has no option '{key}'{hint}")
        kind = option_type(pass_class, fields[key])
        try:
            values[fields[key].name] = _convert(text, kind)
        except (ValueError, KeyError):
            raise QoptError(f"option '{key}' of pass '{name}' takes {describe(kind)}, not '{text}'") from None
    for key, field in fields.items():
        if field.name not in values and field.default is field.default_factory is dataclasses.MISSING:
            raise QoptError(f"pass '{name}' needs the option '{key}'")
    return pass_class(**values)


def parse_pipeline(registry: Registry, text: str) -> list[ModulePass]:
    """The passes of a pipeline. All run on the whole module, so anchors such as `func.func(...)` change nothing."""
    passes, depth, rest = [], 0, text.strip()
    while rest:
        if step := re.match(_STEP, rest):
            name, opens, options = step.groups()
            rest = rest[step.end() :]
            if opens and name not in _ANCHORS:
                raise QoptError(f"a pipeline nests under {', '.join(_ANCHORS)}, not '{name}'; options go in braces")
            if opens:
                depth += 1
                continue
            passes.append(make_pass(registry, name, options or ""))
        end = re.match(r"([\s)]*+)(?:,(?=.)|\Z)", rest, re.DOTALL)
        if not end or not (step or end[1]) or (depth := depth - end[1].count(")")) < 0:
            raise QoptError(f"cannot read the pipeline at '{rest}'; expected a form such as 'quantize{{a=b}},cse'")
        rest = rest[end.end() :]
    if depth:
        raise QoptError(f"the pipeline '{text}' lacks a closing ')'")
    return passes


def option_fields(pass_class: type[ModulePass]) -> dict[str, dataclasses.Field[Any]]:
    """A pass's options by the names that users type."""
    return {field.name.replace("_", "-"): field for field in dataclasses.fields(pass_class) if field.init}


def option_type(pass_class: type[ModulePass], field: dataclasses.Field[Any]) -> Any:
    """The type of an option's values, less any `| None`."""
    kind = typing.get_type_hints(pass_class)[field.name] if isinstance(field.type, str) else field.type
    if typing.get_origin(kind) in (typing.Union, types.UnionType):
        return next(choice for choice in typing.get_args(kind) if choice is not types.NoneType)
    return kind


def describe(kind: Any) -> str:
    """The values of an option's type, in words."""
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin is Literal:
        return f"one of {', '.join(map(str, arguments))}"
    if origin:
        return f"a list with commas, each {describe(arguments[0])}"
    return _KINDS.get(kind, "text")


def _split_options(name: str, text: str) -> Iterator[tuple[str, str]]:
    rest = text.strip()
    while rest:
        if not (option := re.match(rf"([\w-]+)(?:=({_VALUE}))?(?:\s+|\Z)", rest)):
            raise QoptError(f"cannot read the options of pass '{name}' at '{rest}'; expected a form such as 'a=b c=d'")
        value, rest = option[2] or "", rest[option.end() :]
        yield option[1], value[1:-1] if value[:1] + value[-1:] in ('""', "''", "{}") else value


def _convert(text: str, kind: Any) -> object:
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin is Literal:
        return {str(choice): choice for choice in arguments}[text]
    if origin:
        return origin(_convert(item.strip(), arguments[0]) for item in text.split(",") if item.strip())
    return TRUTH[text.lower()] if kind is bool else kind(text)
