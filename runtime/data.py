"""Users' data, in any of its forms, as a checked stream of small pieces."""

import inspect
import os
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from itertools import count, groupby, islice
from math import prod
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from qopt.dialects.errors import QoptError, suggestion
from qopt.runtime.array_files import SUFFIXES, ArrayReader, open_arrays
from qopt.runtime.layouts import Layout, Shape, find_layout, other_reading, step_shape
from qopt.runtime.ports import Entry, Port
from qopt.runtime.runner import Stream

Data = str | os.PathLike[str] | np.ndarray | Mapping[str, Any] | Iterable[Any] | Callable[[], Iterable[Any]]
_Arrays = Mapping[str | None, ArrayReader]
_Matched = list[tuple[Port, ArrayReader]]

_PIECE_STEPS, _PIECE_ELEMENTS = 256, 1 << 18
# Stands for minus infinity in a mask. Calibration leaves it out of ranges, and sums of a few stay finite.
_MASKED = -2e30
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
    """Matches data to a model's inputs.

    `state_inputs` are known to need none. `signs` counts, for others, the signs that they are state. `masks` may hold
    minus infinity.
    """

    def __init__(
        self,
        entries: list[Entry],
        state_inputs: Collection[str] = (),
        signs: Mapping[str, int] | None = None,
        masks: Collection[str] = (),
    ) -> None:
        self._entries, self._signs, self._masks = entries, signs or {}, masks
        self._ports = [port for entry in entries for port in entry.inputs]
        self._free = [port for port in self._ports if port.name not in state_inputs]
        self._sequences = count()
        self.doubts: set[str] = set()
        """Other readings of the data so far, which matter if the model has state."""
        self.constants: set[Port] = set()
        """The inputs that were given once, beside others that have steps."""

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
        elif function := _generating_function(data):
            yield from self._read(function())
        else:
            raise QoptError(
                "the data is not a path, an array, arrays by input name, an iterable of those, "
                "or a function without arguments that yields them"
            )

    def _read_items(self, items: Iterable[Any]) -> Iterator[Piece]:
        """Each item is a sequence, or else a step; a run of steps is a sequence too."""
        for are_steps, run in groupby(((item, self._as_step(item)) for item in items), lambda pair: bool(pair[1])):
            if are_steps:
                yield from self._batched((step for _, step in run), next(self._sequences))
            else:
                for item, _ in run:
                    yield from self._read(item)

    def _as_step(self, item: Any) -> _Matched:
        """The arrays of an item that is one step, or else none."""
        if isinstance(item, list | tuple):
            item = self._from_list(item)
        if not isinstance(item, Mapping) and not _is_array(item):
            return []
        arrays = self._match(_in_memory(item), None)
        return arrays if all(step_shape(port, array.shape) is not None for port, array in arrays) else []

    def _from_list(self, item: list[Any] | tuple[Any, ...]) -> Any:
        """Arrays in the order of the inputs, or a signature's key with its arrays by name. Else the list itself."""
        if len(item) == 2 and isinstance(item[0], str) and isinstance(item[1], Mapping):
            return self._for_signature(*item)
        if not any(hasattr(part, "__array__") for part in item) or not all(map(_is_array, item)):
            return item
        if len(item) == 1:
            return item[0]
        for ports in (self._free, [port for port in self._free if not self._signs.get(port.name)], self._ports):
            if len(item) == len(ports):
                named = dict(zip(ports, item, strict=True))
                if all(step_shape(port, np.shape(part)) is not None for port, part in named.items()):
                    return {port.name: part for port, part in named.items()}
        return item

    def _for_signature(self, key: str, arrays: Mapping[str, Any]) -> dict[str, Any]:
        entry = next((entry for entry in self._entries if entry.key == key), None)
        if entry is None:
            keys = [entry.key for entry in self._entries if entry.key]
            raise QoptError(f"the data is for signature '{key}', which the model does not have{suggestion(key, keys)}")
        names = {port.alias: port.name for port in entry.inputs}
        return {names.get(name, name): array for name, array in arrays.items()}

    def _batched(self, steps: Iterator[_Matched], sequence: int) -> Iterator[Piece]:
        """Joins steps into the pieces that an array would give. Each is copied at once, as its buffer may be reused."""
        streams = (
            {port.name: self._take(port, array, (1, *_step(port, array)), sequence, start) for port, array in step}
            for start, step in enumerate(steps)
        )
        start = 0
        for shapes, alike in groupby(streams, lambda stream: {name: array.shape for name, array in stream.items()}):
            length = _piece_length(sum(map(prod, shapes.values())))
            while batch := list(islice(alike, length)):
                yield Piece(sequence, start, {name: np.concatenate([step[name] for step in batch]) for name in shapes})
                start += len(batch)

    def _split(self, named: _Arrays, place: str | None) -> Iterator[Piece]:
        arrays = dict(self._match(named, place))
        layouts = self._layouts(arrays, place)
        length = _piece_length(sum(prod(layout.step) for layout in layouts.values()))
        sequences = max((layout.sequences for layout in layouts.values() if layout.steps), default=0)
        # A signature with fewer steps than another, such as a prefill beside a decode, runs all of them first.
        turns = sorted({layout.steps for layout in layouts.values()})
        once = {arrays[port] for port, layout in layouts.items() if layout.is_constant}
        taken: dict[ArrayReader, np.ndarray] = {}  # Signatures that share an input's name share its array.
        for _ in range(sequences):
            sequence, done = next(self._sequences), 0
            for steps in turns:
                fed = {port: layout for port, layout in layouts.items() if layout.steps == steps}
                for start in range(0, steps, length):
                    size, stream = min(length, steps - start), {}
                    taken = {array: values for array, values in taken.items() if array in once}
                    for port, layout in fed.items():
                        if (array := arrays[port]) not in taken:
                            shape = (1 if layout.is_constant else size, *layout.step)
                            taken[array] = self._take(port, array, shape, sequence, start, place)
                        stream[port.name] = taken[array].repeat(size, 0) if layout.is_constant else taken[array]
                    yield Piece(sequence, done + start, stream)
                done += steps

    def _layouts(self, arrays: Mapping[Port, ArrayReader], place: str | None) -> dict[Port, Layout]:
        """A constant gets as many steps as the other inputs of its signature have."""
        layouts = {port: _layout(port, array.shape, place) for port, array in arrays.items()}
        varying = {port: layout for port, layout in layouts.items() if not layout.is_constant}
        for entry in self._entries:
            counts = {port: varying[port][:2] for port in entry.inputs if port in varying}
            _check_agreement(counts, place)
            for port in entry.inputs:
                if counts and port in layouts and port not in varying:
                    layouts[port] = layouts[port]._replace(steps=max(counts.values())[1])
                    self.constants.add(port)
        _check_agreement({port: layout[:1] for port, layout in varying.items()}, place)
        self.doubts.update(filter(None, (other_reading(port, arrays[port].shape, varying[port]) for port in varying)))
        return layouts

    def _take(
        self, port: Port, array: ArrayReader, shape: Shape, sequence: int, start: int, place: str | None = None
    ) -> np.ndarray:
        """The next steps of an array, as the input's type."""

        def fault(step: int, problem: str) -> QoptError:
            return QoptError(f"input {port}, sequence {sequence}, step {start + step}: {problem}", place=place)

        if not np.can_cast(array.dtype, np.float32, "same_kind"):
            raise fault(0, f"the values are {array.dtype}; give real numbers")
        try:
            given = array.take(shape)
        except QoptError as error:
            raise fault(0, f"from here on, this is {error.message}") from None
        with np.errstate(all="ignore"):
            values = given.astype(np.float32 if port.is_real else port.dtype, order="C")
        if port.name in self._masks:
            values[np.isneginf(values)] = _MASKED
        good = np.isfinite(values) if port.is_real else values == given
        if not good.all():
            first = np.unravel_index(good.argmin(), good.shape)
            value = "NaN" if np.isnan(given[first]) else "infinity" if np.isinf(given[first]) else given[first]
            kind = "finite float32" if port.is_real else f"valid {port.dtype}"
            hint = " (only a mask that is added before a softmax may hold -inf)" if given[first] == -np.inf else ""
            raise fault(int(first[0]), f"{value} is not a {kind} value{hint}; repair or drop that step")
        return values

    def _match(self, arrays: _Arrays, place: str | None) -> _Matched:
        matched: dict[Port, ArrayReader] = {}
        for name, array in arrays.items():
            ports = [self._unnamed(array.shape, place)] if name is None else self._named(name, place)
            for port in ports:
                if port in matched:
                    raise QoptError(f"input {port} has data under both of its names; keep one", place=place)
                matched[port] = array
        return list(matched.items())

    def _unnamed(self, shape: Shape, place: str | None) -> Port:
        """Of the inputs that an array fits, the one that looks least like state."""
        if len(self._free) == 1:
            return self._free[0]
        layouts = {port: layout for port in self._free if (layout := find_layout(port, shape))}
        if not layouts:
            wanted = ", ".join(f"input {port} is {list(port.declared_shape)}" for port in self._free)
            raise QoptError(
                f"the data's shape, {list(shape)}, fits no input ({wanted or 'all are state'}); "
                "reshape it to [sequences, steps, *input] or [steps, *input]",
                place=place,
            )
        ranks = {port: (self._signs.get(port.name, 0), layout.omitted) for port, layout in layouts.items()}
        fitting = [port for port, rank in ranks.items() if rank == min(ranks.values())]
        if len(fitting) > 1:
            raise QoptError(
                f"an array without a name could be for any of {_listed(fitting)}; "
                "name it, as numpy.savez does, or declare the others as state",
                place=place,
            )
        return fitting[0]

    def _named(self, name: str, place: str | None) -> list[Port]:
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


def _generating_function(data: Any) -> Callable[[], Any] | None:
    """A function without arguments, alone or within a `tf.lite.RepresentativeDataset`."""
    function = getattr(data, "input_gen", data)
    try:
        inspect.signature(function).bind()
    except (TypeError, ValueError):
        return None
    return function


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


def _layout(port: Port, shape: Shape, place: str | None) -> Layout:
    if layout := find_layout(port, shape):
        return layout
    step = "".join(f", {size if size >= 0 else 'any'}" for size in port.declared_shape)
    raise QoptError(
        f"the data for input {port} has shape {list(shape)}; reshape it to [sequences, steps{step}] or [steps{step}]",
        place=place,
    )


def _step(port: Port, array: ArrayReader) -> Shape:
    return (1,) * (len(port.shape) - len(array.shape)) + array.shape


def _check_agreement(layouts: Mapping[Port, tuple[int, ...]], place: str | None) -> None:
    if len(set(layouts.values())) > 1:
        found = ", ".join(f"{port} has {' x '.join(map(str, layout))}" for port, layout in layouts.items())
        raise QoptError(f"the inputs' numbers of sequences or steps differ: {found}; make them equal", place=place)


def _listed(ports: list[Port]) -> str:
    return ", ".join(f"input {port}" for port in ports) or "no inputs"


def _place(data: Data) -> str | None:
    return os.fspath(data) if isinstance(data, str | os.PathLike) else None
