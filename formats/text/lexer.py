"""xDSL's lexer, with the common tokens taken in one match, and strings read as UTF-8."""

import re

from xdsl.utils.exceptions import ParseError
from xdsl.utils.lexer import Span, Token
from xdsl.utils.mlir_lexer import KIND_BY_PUNCTUATION_SPELLING, MLIRLexer, MLIRToken, MLIRTokenKind

GAP = r"(?:\s++|//[^\n]*+)*+"
STRING = r'"(?:[^"\\\n]++|\\["nt\\]|\\[0-9A-Fa-f]{2})*+"'
IDENTIFIER = r"[a-zA-Z_][\w$.]*+"
SUFFIX = r"(?:[0-9]++|[a-zA-Z$._-][\w$.-]*+)"

_TOKEN = re.compile(
    rf"{GAP}(?:(?P<BARE_IDENT>{IDENTIFIER})|(?P<PERCENT_IDENT>%{SUFFIX})|(?P<STRING_LIT>{STRING})"
    rf"|(?P<AT_IDENT>@{STRING})|(?P<punctuation>->|[:,()}}\[\]<>=]|\{{(?!-#))|(?P<unusual>))",
    re.ASCII,
)


class Lexer(MLIRLexer):
    def lex(self) -> MLIRToken:
        match = _TOKEN.match(self.input.content, self.pos)
        assert match and match.lastgroup
        group = match.lastgroup
        start, self.pos = match.span(group)
        span = Span(start, self.pos, self.input)
        if group == "unusual":
            if self.input.content.startswith(('"', '@"'), start):
                raise ParseError(span, 'unterminated string, or an escape other than \\n, \\t, \\\\, \\" and \\XX')
            return super().lex()
        kind = KIND_BY_PUNCTUATION_SPELLING[match[group]] if group == "punctuation" else MLIRTokenKind[group]
        if group == "STRING_LIT" and "\\" in match[group] and not _is_utf8(unescape(match[group])):
            kind = MLIRTokenKind.BYTES_LIT
        return Token(kind, span)


def unescape(literal: str) -> bytes:
    """The bytes of a string literal."""
    escapes = {b"n": b"\n", b"t": b"\t", b'"': b'"', b"\\": b"\\"}
    return re.sub(
        rb"\\([0-9A-Fa-f]{2}|.)", lambda m: escapes.get(m[1]) or bytes([int(m[1], 16)]), literal[1:-1].encode()
    )


def quote(text: str | bytes) -> str:
    """The string literal for some text or bytes."""
    data = text.encode(errors="surrogateescape") if isinstance(text, str) else bytes(text)
    return (
        '"' + re.sub(rb"[^ !#-[\]-~]", lambda m: b"\\\\" if m[0] == b"\\" else b"\\%02X" % m[0][0], data).decode() + '"'
    )


def _is_utf8(data: bytes) -> bool:
    return data.decode(errors="ignore").encode() == data
