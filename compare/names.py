"""Short names for tensors that a converter has named after every op fused into them."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import groupby

from qopt.numerics.params import Storage

_LONGEST, _MOST = 48, 0.8
_CONSTANT = re.compile("ReadVariableOp|Const")
_WRAPPER = re.compile(r"(Stateful)?PartitionedCall(_\d+)?")


def readable(names: Sequence[str]) -> dict[str, str]:
    """A distinct short form of each name: the op in it that fewest others mention, less the usual outer scopes."""
    fused = {name: [part for part in name.split(";") if part] or [name] for name in names}
    mentions = Counter(part for parts in fused.values() for part in set(parts))
    paths = {
        name: _path(min(parts, key=lambda part: (bool(_CONSTANT.search(part)), mentions[part])))
        for name, parts in fused.items()
    }
    while deep := [path for path in paths.values() if len(path) > 2]:
        [(scope, members)] = Counter(path[0] for path in deep).most_common(1)
        if members < 2 or members < _MOST * len(deep):
            break
        for path in deep:
            del path[: path[0] == scope]
    short, seen = {}, Counter[str]()
    for name, path in paths.items():
        seen[text := elided(printable("/".join(path)))] += 1
        short[name] = text + f" #{seen[text]}" * (seen[text] > 1)
    return short


def elided(text: str, longest: int = _LONGEST) -> str:
    """The end of a path says most, so it is kept, from a slash if there is one."""
    if len(text) <= longest:
        return text
    end = text[3 - longest :]
    return "..." + end[max(end.find("/"), 0) :]


def printable(text: str) -> str:
    """Control characters are spelled out, so that a name cannot break a table or steer a terminal."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


def _path(name: str) -> list[str]:
    return [scope for scope, _ in groupby(name.split("/")) if not _WRAPPER.fullmatch(scope)] or [name]


def type_name(storage: Storage) -> str:
    return f"{'' if storage.signed else 'u'}int{storage.bits}"
