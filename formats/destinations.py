"""Checks, before any work is done, that writing some files would lose nothing."""

import os
from collections.abc import Iterable
from pathlib import Path

from qopt.dialects.errors import QoptError
from qopt.formats import files


def check_destinations(outputs: Iterable[files.Path | None], inputs: Iterable[object]) -> None:
    """An input that is a folder stands for the arrays in it. Inputs that are not paths are passed over."""
    paths = [Path(given) for given in inputs if isinstance(given, str | os.PathLike)]
    sources = [file for path in paths for file in (path.glob("*.[nN][pP][yYzZ]") if path.is_dir() else [path])]
    taken: set[str] = set()
    for place in (os.fspath(output) for output in outputs if output is not None):
        path, real = Path(place), os.path.realpath(place)
        if real in taken and real != os.devnull:
            raise QoptError("two outputs would go there; give each a file of its own", place=place)
        taken.add(real)
        if place == files.STANDARD_STREAM:
            continue
        if path.is_dir() or not path.parent.is_dir():
            raise QoptError("cannot write there; name a file in a folder that exists", place=place)
        if path.is_file() and any(source.exists() and path.samefile(source) for source in sources):
            raise QoptError("this is also an input, which would be lost; write to another file", place=place)
