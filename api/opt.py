"""IR from Python: load or parse a module, run passes on it, and print or save it."""

import gc
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.utils.exceptions import DiagnosticException

from qopt.dialects.context import make_context
from qopt.dialects.errors import QoptError
from qopt.dialects.verify import verify
from qopt.formats import files
from qopt.passes.pipeline import parse_pipeline
from qopt.passes.registry import Registry, place_in

__all__ = ["load", "parse", "run_passes", "save", "to_text", "verify"]


@contextmanager
def _without_collection() -> Iterator[None]:
    """IR is all cycles and nearly all alive, so on a large module the collector would double the time for nothing."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


load, save = _without_collection()(files.load), _without_collection()(files.save)


@_without_collection()
def parse(text: str, name: str = "<string>") -> ModuleOp:
    """The verified module that some MLIR text spells. Locations and errors refer to `name`."""
    return files.to_module(files.plain_text(text), name)


@_without_collection()
def to_text(module: ModuleOp, *, generic: bool = False, debuginfo: bool = False) -> str:
    """A module as MLIR prints it. `generic` drops all short forms, and `debuginfo` adds locations."""
    from qopt.formats.text.printer import print_text

    return "".join(print_text(module, generic=generic, debuginfo=debuginfo))


@_without_collection()
def run_passes(module: ModuleOp, passes: str | Iterable[str | ModulePass], *, verify_each: bool = False) -> ModuleOp:
    """Runs passes on a module in place, verifies it, and returns it.

    A pass is an instance of its class, or text as in `--pass-pipeline`: `"prepare-quantize{quantize-signed},cse"`.
    """
    registry, context, steps = Registry(), make_context(), []
    for item in [passes] if isinstance(passes, str) else passes:
        steps += parse_pipeline(registry, item) if isinstance(item, str) else [item]
    for count, step in enumerate(steps, 1):
        apply_pass(step, context, module)
        if verify_each or count == len(steps):
            verify_after(module, [step] if verify_each else steps)
    return module


def apply_pass(step: ModulePass, context: Context, module: ModuleOp) -> None:
    """Runs one pass. If a user's own pass raises, the error names the line in their file."""
    try:
        step.apply(context, module)
    except DiagnosticException as error:
        raise QoptError(f"pass '{step.name}' failed: {error}") from error
    except (QoptError, OSError, MemoryError):
        raise
    except Exception as error:
        origin = type(step).__module__
        if origin.startswith("qopt."):
            raise
        place = place_in(getattr(sys.modules.get(origin), "__file__", ""), error)
        raise QoptError(f"pass '{step.name}' failed: {type(error).__name__}: {error}", place=place) from error


def verify_after(module: ModuleOp, steps: list[ModulePass]) -> None:
    """Verifies a module that was valid before these passes ran."""
    try:
        verify(module)
    except QoptError as error:
        blame = f"pass '{steps[0].name}'" if len(steps) == 1 else "the passes; -verify-each finds the one at fault"
        raise QoptError(f"{error.message} (after {blame})", error.op) from None
