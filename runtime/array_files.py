"""`.npy` and `.npz` files, read a piece at a time so that their size does not matter."""

import lzma
import shutil
import sys
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from math import prod
from pathlib import Path
from tempfile import TemporaryFile
from tokenize import TokenError
from typing import IO

import numpy as np
from numpy.lib import format as npy

from qopt.dialects.errors import QoptError

SUFFIXES = (".npy", ".npz")
_UNNAMED = "arr_0"  # What numpy.savez calls an array that it is given without a name.
_DAMAGE = ValueError, EOFError, RuntimeError, SyntaxError, TokenError, zipfile.BadZipFile, zlib.error, lzma.LZMAError


class ArrayReader:
    """Hands out an array's elements in row-major order."""

    def __init__(self, array: np.ndarray) -> None:
        self.shape, self.dtype = array.shape, array.dtype
        self._array, self._position = array, 0

    def take(self, shape: tuple[int, ...]) -> np.ndarray:
        start, self._position = self._position, self._position + prod(shape)
        elements = self._array.reshape(-1) if self._array.flags.c_contiguous else self._array.flat
        return elements[start : self._position].reshape(shape)


class _FileReader(ArrayReader):
    def __init__(self, file: IO[bytes], path: Path, shape: tuple[int, ...], dtype: np.dtype) -> None:
        self.shape, self.dtype = shape, dtype
        self._file, self._path = file, path

    def take(self, shape: tuple[int, ...]) -> np.ndarray:
        size = prod(shape) * self.dtype.itemsize
        with _reading(self._path):
            if len(content := self._file.read(size)) < size:
                raise EOFError("it ends early")
            return np.frombuffer(content, self.dtype).reshape(shape)


@contextmanager
def open_arrays(path: Path) -> Iterator[dict[str | None, ArrayReader]]:
    """The arrays in a file, by name. That of a `.npy` file has none."""
    with ExitStack() as files:
        with _reading(path):
            file = files.enter_context(path.open("rb"))
            if file.peek().startswith(npy.MAGIC_PREFIX):
                arrays: dict[str | None, ArrayReader] = {None: _reader(file, path)}
            else:
                archive = files.enter_context(zipfile.ZipFile(file))
                arrays = {
                    name.removesuffix(".npy"): _reader(files.enter_context(archive.open(name)), path)
                    for name in archive.namelist()
                }
                if list(arrays) == [_UNNAMED]:
                    arrays = {None: arrays[_UNNAMED]}
        yield arrays


def _reader(file: IO[bytes], path: Path) -> ArrayReader:
    read_header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
    try:
        shape, column_major, dtype = read_header(file)
    except (TypeError, LookupError, MemoryError):  # NumPy reads the header as a Python literal.
        raise ValueError("its header is damaged") from None
    if not all(type(size) is int and size >= 0 for size in shape) or prod(shape) * dtype.itemsize > sys.maxsize:
        raise ValueError(f"its shape is {list(shape)}")
    if dtype.hasobject:
        raise QoptError(
            "it holds Python objects, which are never loaded; "
            "save plain numbers, and put sequences of different lengths in a folder, one file each",
            place=str(path),
        )
    if column_major and prod(shape):  # Every step is spread over the whole file, so a plain copy of it is mapped.
        with TemporaryFile() as copy:
            shutil.copyfileobj(file, copy)
            copy.flush()
            return ArrayReader(np.memmap(copy, dtype, "r", shape=shape, order="F"))
    return _FileReader(file, path, shape, dtype)


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise QoptError(f"cannot read the data: {error.strerror or error}", place=str(path)) from None
    except _DAMAGE as error:
        raise QoptError(
            f"not a whole .npy or .npz file ({error}); save it again with numpy.save or numpy.savez", place=str(path)
        ) from None
