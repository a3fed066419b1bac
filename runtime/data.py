"""Users' data, in any of its forms, as a checked stream of small pieces."""

import os
from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import count, groupby, islice
from math import prod
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from qopt.dialects.errors import QoptError, suggestion
from qopt.runtime.array_files import SUFFIXES, ArrayReader, open_arrays
from qopt.runtime.ports import Entry, Port
from qopt.runtime.runner import Stream

Data = str | os.PathLike[str] | np.ndarray | Mapping[str, Any] | Iterable[Any]
_Arrays = Mapping[str | None, ArrayReader]
_Matched = list[tuple[Port, ArrayReader]]

_PIECE_STEPS, _PIECE_ELEMENTS = 256, 1 << 18
_FORMS = "give a .npz file keyed by input name, a .npy file, or a folder with one such file for each sequence"


class Piece(NamedTuple):
    """Some steps of one sequence, from step `start` on."""

    sequence: int
    start: int
    stream: Stream

    @property
    def steps(self) -> int:
        return max(map(len, self.stream.values()))


class DataReader:
    """Matches data to a model's inputs. `state_inputs` are known to need none."""

    def __init__(self, entries: list[Entry], state_inputs: Collection[str] = ()) -> None:
        self._entries = entries
        self._ports = [port for entry in entries for port in entry.inputs]
        self._free = [port for port in self._ports if port.name not in state_inputs]
        self._sequences = count()
        self.guessed_batch: set[Port] = set()
        """The inputs whose data could also have been sequences of steps with no batch axis."""

    def pieces(self, data: Data) -> Iterator[Piece]:
        empty = True
        for piece in self._read(data):
            empty = False
            yield piece
        if empty:
            raise QoptError(f"the data has no steps for {_listed(self._ports)}; {_FORMS}", place=_place(data))

    def _read(self, data: Any) -> Iterator[Piece]:
        if isinstance(data, str | os.PathLike):
            for path in _files(Path(data)):
                with open_arrays(path) as arrays:
                    yield from self._split(arrays, str(path))
        elif isinstance(data, Mapping) or _is_array(data):
            yield from self._split(_in_memory(data), None)
        elif not isinstance(data, bytes) and (isinstance(data, Iterable) or hasattr(data, "__getitem__")):
            yield from self._read_items(data)
        else:
            raise QoptError("the data is not a path, an array, arrays by input name, or an iterable of those")

    def _read_items(self, items: Iterable[Any]) -> Iterator[Piece]:
        """Each item is a sequence, or else a step; a run of steps is a sequence too."""
        for are_steps, run in groupby(((item, self._as_step(item)) for item in items), lambda pair: bool(pair[1])):
            if are_steps:
                yield from _batched((step for _, step in run), next(self._sequences))
            else:
                for item, _ in run:
                    yield from self._read(item)

    def _as_step(self, item: Any) -> _Matched:
        """The arrays of an item that is one step, or else none. A list of arrays is in the order of the inputs."""
        if isinstance(item, list | tuple) and item and all(hasattr(part, "__array__") for part in item):
            if len(item) == len(self._free) > 1:
                item = {port.name: part for port, part in zip(self._free, item, strict=True)}
            elif len(item) == 1:
                item = item[0]
            else:
                return []
        if not isinstance(item, Mapping) and not _is_array(item):
            return []
        arrays = self._match(_in_memory(item), None)
        return arrays if all(len(array.shape) <= len(port.shape) for port, array in arrays) else []

    def _split(self, named: _Arrays, place: str | None) -> Iterator[Piece]:
        arrays = self._match(named, place)
        layouts = {port: _layout(port, array.shape, place) for port, array in arrays}
        for entry in self._entries:
            _check_agreement({port: layouts[port] for port in entry.inputs if port in layouts}, place)
        _check_agreement({port: layout[:1] for port, layout in layouts.items()}, place)
        self.guessed_batch.update(port for port, array in arrays if _may_lack_batch(port, array.shape))
        step_elements = sum(prod(array.shape[len(array.shape) - len(port.shape) :]) for port, array in arrays)
        length = _piece_length(step_elements)
        sequences, _ = max(layouts.values(), default=(0, 0))
        # A signature with fewer steps than another, such as a prefill beside a decode, runs all of them first.
        turns = sorted({steps for _, steps in layouts.values()})
        for _ in range(sequences):
            sequence, done = next(self._sequences), 0
            for steps in turns:
                fed = [(port, array) for port, array in arrays if layouts[port][1] == steps]
                for start in range(0, steps, length):
                    yield Piece(
                        sequence, done + start, _take_all(fed, min(length, steps - start), sequence, start, place)
                    )
                done += steps

    def _match(self, arrays: _Arrays, place: str | None) -> _Matched:
        matched: dict[Port, ArrayReader] = {}
        for name, array in arrays.items():
            for port in self._named(name, array, place):
                if port in matched:
                    raise QoptError(f"input {port} has data under both of its names; keep one", place=place)
                matched[port] = array
        return list(matched.items())

    def _named(self, name: str | None, array: ArrayReader, place: str | None) -> list[Port]:
        if name is None:
            free = self._free
            fitting = [port for port in free if len(free) == 1 or any(_fits(port, array.shape[n:]) for n in range(3))]
            if not fitting:
                wanted = ", ".join(f"input {port} is {list(port.declared_shape)}" for port in free)
                raise QoptError(
                    f"the data's shape, {list(array.shape)}, fits no input ({wanted or 'all are state'}); "
                    "reshape it to [sequences, steps, *input] or [steps, *input]",
                    place=place,
                )
            if len(fitting) > 1:
                raise QoptError(
                    f"an array without a name could be for any of {_listed(fitting)}; "
                    "name it, as numpy.savez does, or declare the others as state",
                    place=place,
                )
            return fitting
        ports = [p for p in self._ports if p.name == name] or [p for p in self._ports if p.alias == name]
        if not ports:
            names = [known for port in self._ports for known in (port.name, port.alias) if known]
            raise QoptError(
                f"the data is for '{name}', but the model has only {_listed(self._ports)}"
                + (suggestion(str(name), names) or "; use one of those names"),
                place=place,
            )
        return ports


def _piece_length(step_elements: int) -> int:
    return max(1, min(_PIECE_STEPS, _PIECE_ELEMENTS // max(step_elements, 1)))


def _batched(steps: Iterator[_Matched], sequence: int) -> Iterator[Piece]:
    """Join steps into the pieces that one array would give. Each is copied as it comes, as its buffer may be reused."""
    streams = (
        {port.name: _take(port, array, 1, 0, sequence, start, None) for port, array in step}
        for start, step in enumerate(steps)
    )
    start = 0
    for shapes, alike in groupby(streams, lambda stream: {name: array.shape for name, array in stream.items()}):
        length = _piece_length(sum(map(prod, shapes.values())))
        while batch := list(islice(alike, length)):
            yield Piece(sequence, start, {name: np.concatenate([step[name] for step in batch]) for name in shapes})
            start += len(batch)


def _is_array(data: Any) -> bool:
    """Nested lists of numbers count."""
    first = data
    while isinstance(first, list | tuple) and first:
        first = first[0]
    return hasattr(data, "__array__") or isinstance(first, int | float | np.number)


def _files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    return sorted(file for file in path.iterdir() if file.suffix.lower() in SUFFIXES and not file.name.startswith("."))


def _in_memory(data: Any) -> _Arrays:
    named = data.items() if isinstance(data, Mapping) else [(None, data)]
    try:
        return {name: ArrayReader(np.asarray(_listed_out(array))) for name, array in named}
    except ValueError as error:
        raise QoptError(f"the data is not an array ({error}); give sequences of different lengths one by one") from None


def _listed_out(array: Any) -> Any:
    """NumPy takes nested lists, but would wrap a generator as one object."""
    is_lazy = isinstance(array, Iterable) and not isinstance(array, str | bytes) and not hasattr(array, "__array__")
    return list(map(_listed_out, array)) if is_lazy else array


def _fits(port: Port, shape: tuple[int, ...]) -> bool:
    declared = port.declared_shape
    return len(shape) == len(declared) and all(
        wanted in (-1, size) for wanted, size in zip(declared, shape, strict=True)
    )


def _layout(port: Port, shape: tuple[int, ...], place: str | None) -> tuple[int, int]:
    """How many sequences an array holds, and how many steps each has."""
    if len(shape) >= 2 and _fits(port, shape[2:]):
        return shape[0], shape[1]
    if len(shape) >= 1 and _fits(port, shape[1:]):
        return 1, shape[0]
    step = "".join(f", {size if size >= 0 else 'any'}" for size in port.declared_shape)
    raise QoptError(
        f"the data for input {port} has shape {list(shape)}; reshape it to [sequences, steps{step}] or [steps{step}]",
        place=place,
    )


def _may_lack_batch(port: Port, shape: tuple[int, ...]) -> bool:
    return port.declared_shape[:1] == (-1,) and len(shape) == len(port.shape) + 1 and shape[1] != port.shape[0]


def _check_agreement(layouts: Mapping[Port, tuple[int, ...]], place: str | None) -> None:
    if len(set(layouts.values())) > 1:
        found = ", ".join(f"{port} has {' x '.join(map(str, layout))}" for port, layout in layouts.items())
        raise QoptError(f"the inputs' numbers of sequences or steps differ: {found}; make them equal", place=place)


def _take_all(arrays: _Matched, steps: int, sequence: int, start: int, place: str | None) -> Stream:
    taken: dict[ArrayReader, np.ndarray] = {}  # Signatures that share an input's name share its array.
    for port, array in arrays:
        if array not in taken:
            taken[array] = _take(port, array, steps, len(array.shape) - len(port.shape), sequence, start, place)
    return {port.name: taken[array] for port, array in arrays}


def _take(
    port: Port, array: ArrayReader, steps: int, leading: int, sequence: int, start: int, place: str | None
) -> np.ndarray:
    """The next steps of an array whose first `leading` axes count sequences and steps, as the input's type."""

    def fault(step: int, problem: str) -> QoptError:
        return QoptError(f"input {port}, sequence {sequence}, step {start + step}: {problem}", place=place)

    if not _fits(port, shape := array.shape[leading:]):
        raise fault(0, f"the shape is {list(shape)}; reshape it to {list(port.declared_shape)}")
    if not np.can_cast(array.dtype, np.float32, "same_kind"):
        raise fault(0, f"the values are {array.dtype}; give real numbers")
    try:
        given = array.take((steps, *shape))
    except QoptError as error:
        raise fault(0, f"from here on, this is {error.message}") from None
    with np.errstate(all="ignore"):
        values = given.astype(np.float32 if port.is_real else port.dtype, order="C")
    good = np.isfinite(values) if port.is_real else values == given
    if not good.all():
        first = np.unravel_index(good.argmin(), good.shape)
        value = "NaN" if np.isnan(given[first]) else "infinity" if np.isinf(given[first]) else given[first]
        kind = "finite float32" if port.is_real else f"valid {port.dtype}"
        raise fault(int(first[0]), f"{value} is not a {kind} value; repair or drop that step")
    return values


def _listed(ports: list[Port]) -> str:
    return ", ".join(f"input {port}" for port in ports) or "no inputs"


def _place(data: Data) -> str | None:
    return os.fspath(data) if isinstance(data, str | os.PathLike) else None
