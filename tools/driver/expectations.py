"""`-verify-diagnostics`: matches diagnostics with comments such as `// expected-error @+1 {{message}}`."""

import re
from typing import NamedTuple

from xdsl.utils.lexer import Location

from qopt.dialects.errors import Diagnostic, QoptError, diagnostic_handler

_COMMENT = re.compile(r"expected-(error|warning|remark|note)(-re)? *(?:@([-+]\d+|above|below|unknown))? *\{\{(.*)\}\}")


class _Expected(NamedTuple):
    severity: str
    pattern: re.Pattern[str]
    line: int | None
    text: str
    comment: Location

    def matches(self, diagnostic: Diagnostic) -> bool:
        line = diagnostic.place.line if isinstance(diagnostic.place, Location) else None
        return (self.severity, self.line) == (diagnostic.severity, line) and bool(
            self.pattern.search(diagnostic.message)
        )


class Expectations:
    """Collects every warning and remark from its creation until `finish`."""

    def __init__(self, text: str, name: str, first_line: int) -> None:
        self._expected = _read_comments(text, name, first_line)
        self._seen: list[Diagnostic] = []
        self._token = diagnostic_handler.set(self._seen.append)

    def finish(self, errors: list[Diagnostic]) -> list[Diagnostic]:
        """An error for each diagnostic that was not expected, and for each that was expected in vain."""
        diagnostic_handler.reset(self._token)
        seen = self._seen + errors
        unexpected = [found for found in seen if not any(expected.matches(found) for expected in self._expected)]
        missing = [expected for expected in self._expected if not any(map(expected.matches, seen))]
        return [
            *(Diagnostic("error", f"unexpected {d.severity}: {d.message}", d.place) for d in unexpected),
            *(Diagnostic("error", f'expected {e.severity} "{e.text}" was not produced', e.comment) for e in missing),
        ]


def _read_comments(text: str, name: str, first_line: int) -> list[_Expected]:
    comments = {n: found for n, line in enumerate(text.split("\n"), first_line) if (found := _COMMENT.search(line))}
    expected = []
    for number, comment in comments.items():
        severity, is_regex, offset, wanted = comment.groups()
        place, line = Location(name, number, comment.start() + 1), number
        if offset in ("above", "below"):
            while line in comments:
                line += 1 if offset == "below" else -1
        else:
            line = None if offset == "unknown" else number + int(offset or 0)
        expected.append(_Expected(severity, _pattern(wanted, bool(is_regex), place), line, wanted, place))
    return expected


def _pattern(text: str, is_regex: bool, place: Location) -> re.Pattern[str]:
    """In `expected-error-re`, what stands in further double braces is a regular expression."""
    pieces = re.split(r"\{\{(.*?)\}\}", text) if is_regex else [text]
    try:
        return re.compile("".join(f"(?:{piece})" if i % 2 else re.escape(piece) for i, piece in enumerate(pieces)))
    except re.error as error:
        raise QoptError(f"invalid regular expression: {error}", place=place) from None
