"""`.tflite` and `.circle` models, to and from IR. The work is imported on demand: most runs on text need none of it."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from xdsl.dialects.builtin import ModuleOp

    from qopt.formats.flatbuffer.exporter import Export

TFLITE_IDENTIFIER = b"TFL3"
CIRCLE_IDENTIFIER = b"CIR0"


def is_model(data: bytes | memoryview) -> bool:
    return bytes(data[4:8]) in (TFLITE_IDENTIFIER, CIRCLE_IDENTIFIER)


def read_model(data: bytes | memoryview) -> "ModuleOp":
    """The IR of a model. Its large constants are views of `data`."""
    from qopt.formats.flatbuffer.importer import import_model

    return import_model(data)


def export_model(module: "ModuleOp", circle: bool = False) -> "Export":
    """The file for a verified module, and where each of its values and functions went."""
    from qopt.formats.flatbuffer.exporter import Export

    return Export(module, circle)


def write_model(module: "ModuleOp", circle: bool = False) -> list[bytes | memoryview]:
    """The file for a verified module, in pieces. Large constants are not copied."""
    return export_model(module, circle).chunks
