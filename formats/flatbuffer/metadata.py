"""A model's description, metadata and associated files, to and from the attributes of its module.

Some entries are true of one graph only. Each is imported with a checksum of what it depends on, and is written again
only if that is unchanged.
"""

import struct
import zlib
from collections.abc import Callable
from itertools import chain
from typing import Any

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Attribute

from qopt.dialects.errors import QoptError
from qopt.dialects.tfl.attributes import to_attribute, to_python
from qopt.formats.flatbuffer.buffers import BufferReader, BufferWriter
from qopt.formats.flatbuffer.decoder import item_at
from qopt.formats.flatbuffer.layout import Table

DESCRIPTION = "tfl.description"
SCHEMA_VERSION = "tfl.schema_version"
METADATA = "tfl.metadata"
CHECKSUMS = "tfl.metadata_checksums"
ASSOCIATED_FILES = "tfl.associated_files"

BUFFER_LOCATION = "buffer_location"
_MEMORY_PLAN = "OfflineMemoryAllocation"
_PLAN_HEADER = 3


def _code_of(operator: Table, model: Table) -> Table:
    return item_at(model["operator_codes"], operator["opcode_index"], "operator code")


def _operator_code(code: Table) -> tuple[int, str]:
    return max(code["builtin_code"], code["deprecated_builtin_code"]), code["custom_code"] or ""


def _versions(model: Table) -> object:
    codes = (_code_of(op, model) for subgraph in model["subgraphs"] for op in subgraph["operators"])
    return sorted({(*_operator_code(code), code["version"]) for code in {id(code): code for code in codes}.values()})


def _tensors_in_order_of_use(subgraph: Table) -> list[int]:
    """A numbering that does not depend on how the file numbers its tensors."""
    used = (chain(op["inputs"], op["outputs"], op.get("intermediates", ())) for op in subgraph["operators"])
    return [index for index in dict.fromkeys(chain(subgraph["inputs"], *used, subgraph["outputs"])) if index >= 0]


def _graph(model: Table) -> object:
    """All that decides the size and lifetime of each tensor."""
    summary: list[object] = []
    for subgraph in model["subgraphs"]:
        number = {index: place for place, index in enumerate(_tensors_in_order_of_use(subgraph))}
        tensors = (item_at(subgraph["tensors"], index, "tensor") for index in number)
        summary += [(tuple(tensor["shape"]), tensor["type"], bool(tensor.get("is_variable"))) for tensor in tensors]
        for op in (subgraph, *subgraph["operators"]):
            summary += [[number[index] for index in op[side] if index >= 0] for side in ("inputs", "outputs")]
        summary += [_operator_code(_code_of(op, model)) for op in subgraph["operators"]]
    return summary


_DEPENDS_ON: dict[str, Callable[[Table], object]] = {
    "min_runtime_version": _versions,
    "model_control_dependencies": _graph,
    _MEMORY_PLAN: _graph,
    BUFFER_LOCATION: _graph,
}


def _checksum(name: str, model: Table) -> int:
    return zlib.crc32(repr(_DEPENDS_ON[name](model)).encode())


def _plan_order(model: Table) -> tuple[list[int], int]:
    """The tensors in order of use, numbered through all subgraphs as a memory plan has them, and their number."""
    order, total = [], 0
    for subgraph in model["subgraphs"]:
        order += [total + index for index in _tensors_in_order_of_use(subgraph)]
        total += len(subgraph["tensors"])
    return order, total


def _reorder_plan(plan: bytes, sources: dict[int, int], before: int, after: int) -> bytes | None:
    """A plan for `after` tensors from one for `before`, or None if it was not for that many. -1 means unplanned."""
    if len(plan) != 4 * (_PLAN_HEADER + before):
        return None
    version, subgraph, _, *offsets = struct.unpack(f"<{_PLAN_HEADER + before}i", plan)
    moved = [offsets[sources[index]] if index in sources else -1 for index in range(after)]
    return struct.pack(f"<{_PLAN_HEADER + after}i", version, subgraph, after, *moved)


def read_metadata(model: Table, buffers: BufferReader, files: dict[str, bytes]) -> dict[str, Attribute]:
    contents = {index: bytes(buffers.data(index)) for index in {entry["buffer"] for entry in model["metadata"]}}
    entries = {entry["name"]: contents[entry["buffer"]] for entry in model["metadata"] if entry["name"]}
    if "COMPRESSION_METADATA" in entries:
        raise QoptError("the model's weights are compressed for TFLite Micro; use the model from before that step")
    checksums = {name: _checksum(name, model) for name in entries if name in _DEPENDS_ON}
    if _MEMORY_PLAN in entries:
        order, total = _plan_order(model)
        entries[_MEMORY_PLAN] = _reorder_plan(entries[_MEMORY_PLAN], dict(enumerate(order)), total, len(order)) or b""
    given = {DESCRIPTION: model["description"], METADATA: entries, CHECKSUMS: checksums, ASSOCIATED_FILES: files}
    attributes = {name: to_attribute(value, 64) for name, value in given.items() if value}
    return attributes | {SCHEMA_VERSION: to_attribute(model["version"] & 0x7FFFFFFF)}


def _dictionary(module: ModuleOp, name: str) -> dict[str, Any]:
    found = to_python(module.attributes[name]) if name in module.attributes else {}
    if not isinstance(found, dict):
        raise QoptError(f"{name} must be a dictionary", module)
    return found


def named_bytes(module: ModuleOp, name: str) -> dict[str, bytes]:
    """The module's metadata or associated files."""
    found = _dictionary(module, name)
    if not all(isinstance(value, str | bytes) for value in found.values()):
        raise QoptError(f"each entry of {name} must be a string", module)
    return {key: value.encode() if isinstance(value, str) else value for key, value in sorted(found.items())}


def current_metadata(module: ModuleOp, model: Table) -> dict[str, bytes]:
    """The module's metadata, less what is not known to be true of the exported `model`."""
    checksums = _dictionary(module, CHECKSUMS)
    entries = {
        name: data
        for name, data in named_bytes(module, METADATA).items()
        if name not in _DEPENDS_ON or checksums.get(name) == _checksum(name, model)
    }
    if _MEMORY_PLAN in entries:
        order, total = _plan_order(model)
        sources = {index: place for place, index in enumerate(order)}
        if plan := _reorder_plan(entries.pop(_MEMORY_PLAN), sources, len(order), total):
            entries[_MEMORY_PLAN] = plan
    return entries


def write_metadata(entries: dict[str, bytes], buffers: BufferWriter) -> list[Table] | None:
    return [{"name": name, "buffer": buffers.add(data)} for name, data in entries.items()] or None
