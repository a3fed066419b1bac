"""What the names of inputs and outputs say about state."""

import re
from collections.abc import Iterable, Iterator
from functools import cache
from typing import TYPE_CHECKING

from qopt.dialects.errors import QoptError

if TYPE_CHECKING:  # Passes use this module too, and need not load LiteRT.
    from qopt.runtime.ports import Port

_BEFORE = frozenset({"in", "input", "prev", "previous", "past", "old", "last", "init", "initial"})
_AFTER = frozenset({"out", "output", "next", "new", "present", "updated", "n"})
_STATE_WORDS = frozenset({"state", "states", "cache", "hidden", "memory", "h", "c", "hx", "cx"})
_Words = tuple[str, ...]


def are_named_as_pair(target: "Port", source: "Port") -> bool:
    """As `x_in` and `x_out` are, or `x` and `xN`, `past_x` and `present_x`, `h0` and `hn`, or two of one name."""
    return not _stems(target, _BEFORE).isdisjoint(_stems(source, _AFTER))


def partners_by_name(targets: Iterable["Port"], sources: Iterable["Port"]) -> dict["Port", set["Port"]]:
    """For each input, the outputs with which it is named as a pair."""
    by_stem: dict[_Words, list[Port]] = {}
    for source in sources:
        for stem in _stems(source, _AFTER):
            by_stem.setdefault(stem, []).append(source)
    return {target: {port for stem in _stems(target, _BEFORE) for port in by_stem.get(stem, ())} for target in targets}


def is_named_as_state(port: "Port") -> bool:
    return not _STATE_WORDS.isdisjoint(_words(port.label))


def expand_pattern(pattern: str, replacement: str, names: Iterable[str]) -> dict[str, str]:
    """For each name that `pattern` matches, `replacement` with each `*` standing for the same text as it does there."""
    if pattern.count("*") != replacement.count("*"):
        raise QoptError(
            f"state '{pattern}={replacement}' needs as many '*' on each side, as in 'cache_*_in=cache_*_out'"
        )
    expanded = {}
    for name in names:
        if (matched := _starred(pattern, name)) is not None:
            parts = zip(replacement.split("*"), (*matched, ""), strict=True)
            expanded[name] = "".join(fixed + free for fixed, free in parts)
    return expanded


def _starred(pattern: str, name: str) -> list[str] | None:
    """What each `*` stands for, the first taking all that it can. A regular expression could backtrack for hours."""
    if "*" not in pattern:
        return [] if name == pattern else None
    first, *middle, last = pattern.split("*")
    if not (name.startswith(first) and name[len(first) :].endswith(last)):
        return None
    rest, matched = name.removeprefix(first).removesuffix(last), []
    for fixed in reversed(middle):
        if (start := rest.rfind(fixed)) < 0:
            return None
        rest, matched = rest[:start], [rest[start + len(fixed) :], *matched]
    return [rest, *matched]


@cache
def _stems(port: "Port", markers: frozenset[str]) -> set[_Words]:
    """A number alone is no stem: `input_1` and `output_1` only count the ports."""
    stems = {stem for name in (port.name, port.alias) if name for stem in _unmarked(_words(name), markers)}
    return {stem for stem in stems if any(word.isalpha() for word in stem)}


def _unmarked(words: _Words, markers: frozenset[str]) -> Iterator[_Words]:
    yield words
    for index, word in enumerate(words):
        if word in markers:
            yield words[:index] + words[index + 1 :]
    if words[:3] == ("past", "key", "values"):  # Transformers pairs past_key_values.0.key with present.0.key.
        yield words[3:]
    if markers is _BEFORE and words[-1:] == ("0",) and len(words) > 1:  # PyTorch pairs h0 with hn, and h_0 with h_n.
        yield (*words[:-2], words[-2] + "n")
        yield (*words[:-1], "n")


def _words(name: str) -> _Words:
    bare = re.sub(r"^serving_default_|:0$", "", name)
    return tuple(word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+|[^\W\d_]+", bare))
