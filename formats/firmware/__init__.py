"""A model as C source and a header, with all that firmware needs to run it on TFLite Micro and to check a board."""

from pathlib import Path

from qopt.dialects.errors import QoptError
from qopt.formats.firmware.contents import Firmware, Port, Step, identifier
from qopt.formats.firmware.header import header_text
from qopt.formats.firmware.source import source_text

__all__ = ["Firmware", "Port", "Step", "firmware_files", "firmware_paths"]

_SUFFIXES = (".c", ".cc", ".cpp", ".h")


def firmware_paths(path: Path) -> tuple[Path, ...]:
    """The source and the header that `path` asks for, or nothing if it names neither."""
    if path.suffix not in _SUFFIXES:
        return ()
    if not path.name.isprintable() or any(mark in path.name for mark in ('"', "\\", "??")):
        raise QoptError(f"C cannot include a header named after {path.name!r}; use letters, digits and underscores")
    return path.with_suffix(".cc") if path.suffix == ".h" else path, path.with_suffix(".h")


def firmware_files(firmware: Firmware, path: Path) -> dict[Path, bytes]:
    source, header = firmware_paths(path)
    name = identifier(path.stem)
    return {source: source_text(firmware, name, header.name).encode(), header: header_text(firmware, name).encode()}
