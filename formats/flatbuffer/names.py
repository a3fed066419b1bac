"""Telling apart things that have the same name."""

from collections.abc import Iterable, Sequence


def unique_names(names: Sequence[str], reserved: Iterable[str] = ()) -> list[str]:
    """The first of each name keeps it, unless it is reserved; the others get a number. Empty names stay empty."""
    claimed = set(reserved)
    taken = claimed.union(names)
    last_suffix: dict[str, int] = {}
    unique = []
    for name in names:
        if name and name in claimed:
            suffix = last_suffix.get(name, 0) + 1
            while f"{name}_{suffix}" in taken:
                suffix += 1
            last_suffix[name] = suffix
            name = f"{name}_{suffix}"
            taken.add(name)
        claimed.add(name)
        unique.append(name)
    return unique
