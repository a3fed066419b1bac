"""Modules from and to files. An input's format is told by its identifier, and an output's by its extension."""

import mmap
import os
import stat
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any, BinaryIO, TextIO, cast

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.utils.lexer import Location

from qopt.dialects.context import make_context
from qopt.dialects.errors import QoptError
from qopt.dialects.verify import verify
from qopt.formats import flatbuffer

Path = str | os.PathLike[str]
Buffer = bytes | memoryview

STANDARD_STREAM = "-"
_RELEASE_BYTES = 1 << 23
_CAN_RELEASE = hasattr(mmap, "MADV_DONTNEED")
# Any other name gets text, as lit's temporary files must.
_OTHER_FORMATS = (
    ".c .cc .cpp .cxx .h .hh .hpp .inc .py .json .html .npy .npz .onnx .pb .pt .pte .keras .h5 .gguf .zip .gz"
)
_BINARY_FORMATS = ".bin .fb .lite .tfl .mlirbc"


def display_name(path: Path) -> str:
    return "<stdin>" if path == STANDARD_STREAM else os.fspath(path)


def read(path: Path) -> memoryview:
    """A file's bytes, or for `-` those of standard input. A regular file is mapped, not copied."""
    if path == STANDARD_STREAM:
        return memoryview(_standard(sys.stdin, "<stdin>").read())
    with open(path, "rb") as file:
        status = os.fstat(file.fileno())
        if stat.S_ISREG(status.st_mode) and status.st_size:
            return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
        return memoryview(file.read())


def _standard(stream: TextIO | None, name: str) -> BinaryIO:
    if stream is None:
        raise QoptError("this stream is closed; name a file instead", place=name)
    return stream.buffer


def read_source(path: Path) -> str | memoryview:
    """A file's text, or its bytes if it is a flatbuffer."""
    data, name = read(path), display_name(path)
    if flatbuffer.is_model(data):
        return data
    if is_model_path(path):
        raise QoptError(
            "not a model: it lacks the identifier TFL3 or CIR0, so it may be cut short or corrupt", place=name
        )
    return _decoded(data, name, "neither UTF-8 text nor a .tflite or .circle model; save text as UTF-8")


def read_text(path: Path) -> str:
    return _decoded(read(path), display_name(path), "not UTF-8 text; save it as UTF-8")


def _decoded(data: memoryview, name: str, complaint: str) -> str:
    try:
        return plain_text(str(data, "utf-8"))
    except UnicodeDecodeError as error:
        before = bytes(data[: error.start])
        place = Location(name, before.count(b"\n") + 1, error.start - before.rfind(b"\n"))
        raise QoptError(complaint, place=place) from None


def plain_text(text: str) -> str:
    """Text without a byte-order mark, and with each line ending in LF."""
    text = text.removeprefix("\ufeff")
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def to_module(source: str | Buffer, name: str, context: Context | None = None, first_line: int = 1) -> ModuleOp:
    """The verified module in some text or a flatbuffer. Errors are placed in the file called `name`."""
    try:
        if isinstance(source, str):
            from qopt.formats.text.parser import parse_text

            module = parse_text(context or make_context(), source, name, first_line)
        else:
            module = flatbuffer.read_model(source)
        verify(module)
    except QoptError as error:
        error.place = error.place or name
        raise
    return module


def load(path: Path, context: Context | None = None) -> ModuleOp:
    """The verified module in a `.mlir`, `.tflite` or `.circle` file."""
    return to_module(read_source(path), display_name(path), context)


def is_model_path(path: Path) -> bool:
    return os.fspath(path).lower().endswith((".tflite", ".circle"))


def check_extension(path: Path, is_flatbuffer: bool = False) -> None:
    """Refuses a name that promises another format than would be written: text, unless `is_flatbuffer`."""
    extension = os.path.splitext(path)[1].lower()
    if extension in _OTHER_FORMATS.split() or (extension in _BINARY_FORMATS.split() and not is_flatbuffer):
        message = f"a model cannot be written as '{extension}'; end the name with .tflite, .circle or .mlir"
        raise QoptError(message, place=os.fspath(path))


def serialize(module: ModuleOp, path: Path, *, generic: bool = False, debuginfo: bool = False) -> Iterable[Buffer]:
    """The bytes of a module, in the format that `path` asks for."""
    check_extension(path)
    if is_model_path(path):
        return flatbuffer.write_model(module, circle=os.fspath(path).lower().endswith(".circle"))
    from qopt.formats.text.printer import print_text

    return map(str.encode, print_text(module, generic=generic, debuginfo=debuginfo))


def save(module: ModuleOp, path: Path, *, generic: bool = False, debuginfo: bool = False) -> None:
    write(path, serialize(module, path, generic=generic, debuginfo=debuginfo))


def save_in(folder: Path, module: ModuleOp) -> str:
    """Gives the path of a new `.tflite` file. Other processes can map that, where bytes would be copied to each."""
    path = os.path.join(folder, f"{os.urandom(6).hex()}.tflite")
    save(module, path)
    return path


def write(path: Path, chunks: Iterable[Buffer]) -> None:
    """Writes a file whole or not at all. Standard output (`-`), pipes and devices are written directly."""
    if path == STANDARD_STREAM:
        output = _standard(sys.stdout, "<stdout>")
        sys.stdout.flush()
        output.writelines(chunks)
        output.flush()
        return
    try:
        if _is_stream(path):
            with open(path, "ab") as stream:
                stream.writelines(chunks)
        else:
            _replace(os.path.realpath(path), chunks)
    except OSError as error:
        error.filename, error.filename2 = os.fspath(path), None
        raise


def _releasing(chunks: Iterable[Buffer]) -> Iterator[Buffer]:
    """The same bytes, but a mapped input's pages are let go as they are written, so a large model is never resident."""
    for chunk in chunks:
        if _mapping_of(chunk):
            for start in range(0, len(chunk), _RELEASE_BYTES):
                yield chunk[start : start + _RELEASE_BYTES]
                release(chunk)
        else:
            yield chunk


def release(view: object) -> None:
    """If this is a view of a mapped file, or an array over one, lets go of the pages that have been read."""
    if mapping := _mapping_of(view):
        mapping.madvise(mmap.MADV_DONTNEED)


def _mapping_of(view: object) -> mmap.mmap | None:
    while (base := getattr(view, "base", None)) is not None:
        view = base
    is_mapped = isinstance(view, memoryview) and view.readonly and isinstance(view.obj, mmap.mmap)
    return cast(Any, view).obj if is_mapped and _CAN_RELEASE else None


def _is_stream(path: Path) -> bool:
    """/dev/stdout counts even when it leads to a regular file, which the shell holds open."""
    is_descriptor = os.path.abspath(path).startswith(("/dev/std", "/dev/fd/", "/proc/self/fd/"))
    return is_descriptor or (os.path.exists(path) and not os.path.isfile(path))


def _replace(path: str, chunks: Iterable[Buffer]) -> None:
    mode = None
    with suppress(FileNotFoundError), open(path, "r+b") as old:  # A read-only file is refused, as any write would be.
        mode = stat.S_IMODE(os.fstat(old.fileno()).st_mode)
    draft = os.path.join(os.path.dirname(path), f".qopt-{os.urandom(6).hex()}.tmp")
    try:
        with open(draft, "xb", buffering=1 << 16) as file:
            if mode is not None:
                os.chmod(draft, mode)
            file.writelines(_releasing(chunks))
        os.replace(draft, path)
    except BaseException:
        with suppress(OSError):
            os.unlink(draft)
        raise
