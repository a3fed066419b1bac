"""What users are told: errors, warnings and remarks, each at a place in their input."""

import sys
from collections.abc import Callable
from contextvars import ContextVar
from typing import Literal, NamedTuple

from xdsl.dialects.builtin import CallSiteLoc, FileLineColLoc, FusedLoc, NameLoc
from xdsl.ir import Attribute, Operation
from xdsl.utils.lexer import Location

Severity = Literal["error", "warning", "remark", "note"]


class Diagnostic(NamedTuple):
    """A message with its place: a position in a text file, a file's name, or nothing."""

    severity: Severity
    message: str
    place: Location | str | None = None

    @staticmethod
    def at(op: Operation | None, severity: Severity, message: str) -> "Diagnostic":
        """A diagnostic at the line that `op` came from. An op of a flatbuffer has none, so its tensor is named."""
        if op is None:
            return Diagnostic(severity, message)
        parts = _parts(getattr(op, "written_at", op.location))
        for part in parts:
            if isinstance(part, FileLineColLoc):
                return Diagnostic(severity, message, Location(part.filename.data, part.line.data, part.column.data))
        names = [part.desc.data for part in parts if isinstance(part, NameLoc)]
        return Diagnostic(severity, f"{message} (at '{names[0]}')" if names else message)

    def __str__(self) -> str:
        text = f"{self.severity}: {self.message}"
        return f"{self.place}: {text}" if self.place else text


class QoptError(Exception):
    """A fault in the user's input. The message gives the cause and the remedy; `op` or `place` says where."""

    def __init__(self, message: str, op: Operation | None = None, place: Location | str | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.op = op
        self.place = place

    @property
    def diagnostic(self) -> Diagnostic:
        found = Diagnostic.at(self.op, "error", self.message)
        return found._replace(place=found.place or self.place)

    def __str__(self) -> str:
        _, message, place = self.diagnostic
        return f"{place}: {message}" if place else message


def op_error(op: Operation, fault: str) -> QoptError:
    """An error in MLIR's form, such as "'tfl.add' op takes 2 operands"."""
    subject = f"'{op.name}' op"
    return QoptError(fault if fault.startswith(subject) else f"{subject} {fault}", op)


def _print(diagnostic: Diagnostic) -> None:
    print(diagnostic, file=sys.stderr)


diagnostic_handler: ContextVar[Callable[[Diagnostic], None]] = ContextVar("diagnostic_handler", default=_print)


def emit(severity: Severity, message: str, op: Operation | None = None) -> None:
    """Tells the user something about `op` without stopping. By default it goes to standard error."""
    diagnostic_handler.get()(Diagnostic.at(op, severity, message))


def suggestion(word: str, choices: list[str], prefix: str = "") -> str:
    """The end of a message about a mistyped word, or nothing if no choice is close."""
    from difflib import get_close_matches

    return "".join(f"; did you mean '{prefix}{match}'?" for match in get_close_matches(word, choices, n=1))


def _parts(location: Attribute) -> list[Attribute]:
    """A location and all those nested in it, outermost first."""
    parts = [location]
    for part in parts:
        if isinstance(part, NameLoc):
            parts.append(part.location)
        elif isinstance(part, CallSiteLoc):
            parts.append(part.callee)
        elif isinstance(part, FusedLoc):
            parts.extend(part.locations)  # pyright: ignore[reportArgumentType]
    return parts
