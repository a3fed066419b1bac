"""Finds passes by name, importing only those that a run uses.

A built-in pass is the ModulePass in `<its name, with underscores>.py`, in `passes/` itself or in the folder whose
`PASSES` lists it. Others come from files that the user loads, from the `qopt.passes` entry points of installed
packages, and last from xDSL.
"""

import os
import sys
from collections.abc import Callable
from functools import cache
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING

from xdsl.passes import ModulePass

from qopt.dialects.errors import QoptError, suggestion
from qopt.passes import PASSES
from qopt.passes.support.rules import LITERT_PREFIX

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

ENTRY_POINT_GROUP = "qopt.passes"


class Registry:
    """The passes that one run can name."""

    def __init__(self) -> None:
        self._loaded: dict[str, type[ModulePass]] = {}

    def load(self, path: str | os.PathLike[str]) -> ModuleType:
        """Runs a Python file, and adds the passes that it defines."""
        module = _run_file(os.fspath(path))
        for name, found in _passes_in(module).items():
            if name in self._loaded or _built_in(name):
                raise QoptError(f"there is already a pass called '{name}'; rename this one", place=os.fspath(path))
            self._loaded[name] = found
        return module

    def find(self, name: str) -> type[ModulePass]:
        """The pass with this name. A built-in one also answers to LiteRT's name for it, with `tfl-` in front."""
        found = self._loaded.get(name) or _built_in(name) or _under_litert_name(name)
        if found is None and name in _entry_points():
            found = _load_entry_point(_entry_points()[name])
        if found is None and name in _xdsl_passes():
            found = _xdsl_passes()[name]()
        if found is None:
            raise QoptError(f"unknown pass '{name}'{suggestion(name, self.names()) or '; --help lists the passes'}")
        return found

    def names(self) -> list[str]:
        """Every name that `find` answers to."""
        short = built_in_names()
        return [*self._loaded, *_entry_points(), *short, *(LITERT_PREFIX + name for name in short), *_xdsl_passes()]

    def groups(self) -> dict[str, dict[str, type[ModulePass]]]:
        """The passes by purpose, under the first line of each folder's docstring. This imports every one."""
        names: dict[str, list[str]] = {}
        for name, package in _packages().items():
            names.setdefault((import_module(package).__doc__ or package).splitlines()[0], []).append(name)
        names["From other packages and loaded files."] = sorted({*self._loaded, *_entry_points()})
        return {title: {name: self.find(name) for name in group} for title, group in names.items() if group}


def built_in_passes() -> dict[str, type[ModulePass]]:
    """All of qopt's own passes by short name. This imports every one."""
    return {name: Registry().find(name) for name in built_in_names()}


def built_in_names() -> list[str]:
    """The short names of qopt's own passes."""
    return sorted(_packages())


@cache
def _packages() -> dict[str, str]:
    """The package that holds each built-in pass, starting with the main ones."""
    found: dict[str, str] = dict.fromkeys(PASSES, "qopt.passes")
    for entry in sorted(os.scandir(os.path.dirname(__file__)), key=lambda entry: entry.name):
        if entry.name.startswith(("_", ".")) or entry.name in ("pipeline.py", "registry.py"):
            continue
        if entry.is_dir():
            package = f"qopt.passes.{entry.name}"
            found |= dict.fromkeys(getattr(import_module(package), "PASSES", ()), package)
        elif entry.name.endswith(".py"):
            found[entry.name.removesuffix(".py").replace("_", "-")] = "qopt.passes"
    return found


def _built_in(name: str) -> type[ModulePass] | None:
    if name not in _packages():
        return None
    return _passes_in(import_module(f"{_packages()[name]}.{name.replace('-', '_')}")).get(name)


@cache
def _under_litert_name(name: str) -> type[ModulePass] | None:
    """The same pass under another name, from which `rules_of` knows to give LiteRT's answers."""
    found = _built_in(name.removeprefix(LITERT_PREFIX))
    if found is None:
        return None
    return type(found.__name__, (found,), {"name": name, "__module__": found.__module__, "__doc__": found.__doc__})


def _passes_in(module: ModuleType) -> dict[str, type[ModulePass]]:
    classes = [value for value in vars(module).values() if isinstance(value, type) and ModulePass in value.__mro__]
    return {cls.name: cls for cls in classes if cls.__module__ == module.__name__ and "name" in vars(cls)}


@cache
def _xdsl_passes() -> dict[str, Callable[[], type[ModulePass]]]:
    from xdsl.transforms import get_all_passes

    return get_all_passes()


@cache
def _entry_points() -> "dict[str, EntryPoint]":
    from importlib.metadata import entry_points

    return {entry.name: entry for entry in entry_points(group=ENTRY_POINT_GROUP)}


def _load_entry_point(entry: "EntryPoint") -> type[ModulePass]:
    try:
        found = entry.load()
    except Exception as error:
        raise QoptError(f"cannot load the pass '{entry.name}' from {entry.value}: {error}") from error
    if not (isinstance(found, type) and issubclass(found, ModulePass)):
        raise QoptError(f"the entry point '{entry.name}' must name a ModulePass class, not {entry.value}")
    return found


def _run_file(path: str) -> ModuleType:
    """Runs a file as a module. As with a script, it can import the files beside it."""
    with open(path, "rb") as file:
        source = file.read()
    module = ModuleType(f"qopt_loaded_{len(sys.modules)}")
    module.__file__ = path
    sys.modules[module.__name__] = module
    sys.path.append(os.path.dirname(os.path.abspath(path)))
    try:
        exec(compile(source, path, "exec"), vars(module))
    except Exception as error:
        raise QoptError(f"{type(error).__name__}: {error}", place=place_in(path, error) or path) from error
    return module


def place_in(path: str, error: Exception) -> str | None:
    """The last line of a Python file that ran before an exception, as `file:line`."""
    from traceback import extract_tb

    lines = [frame.lineno for frame in extract_tb(error.__traceback__) if frame.filename == path]
    if isinstance(error, SyntaxError) and error.filename == path:
        lines.append(error.lineno)
    return f"{path}:{lines[-1]}" if lines else None
