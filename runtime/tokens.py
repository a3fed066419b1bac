"""A language model's data: sequences of tokens, from arrays or from text, cut into the prompts that are run."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from qopt.dialects.errors import QoptError
from qopt.formats import files
from qopt.runtime.array_files import SUFFIXES, open_arrays
from qopt.runtime.language import Generation, Prompt

_TEXT_SUFFIXES = (".txt", ".md", ".text")
_DECODED_AT_ONCE, _LEAST_PROMPTS, _USUAL_LENGTH = 64, 16, 512


class Tokens(NamedTuple):
    sequences: list[np.ndarray]
    start: np.ndarray
    """What every prompt has to begin with, if anything. The sequences are without it."""


def holds_tokens(data: Any) -> bool:
    """Whether this is text or sequences of tokens, as opposed to arrays of steps for a model's inputs."""
    if isinstance(data, str | os.PathLike):
        paths = _paths(Path(data))
        if not paths or paths[0].suffix.lower() in _TEXT_SUFFIXES:
            return True
        with open_arrays(paths[0]) as arrays:
            return [len(array.shape) <= 2 for array in arrays.values()] == [True]
    first = data[0] if isinstance(data, list | tuple) and data else data
    if isinstance(first, Mapping):
        return first is data and [np.ndim(array) <= 2 for array in first.values()] == [True]
    return not callable(first) and not isinstance(first, Iterator) and np.ndim(first) <= (2 if first is data else 1)


def read_tokens(data: Any, tokenizer: Path | None, vocabulary: int) -> Tokens:
    """`data` is a file or a folder, an array, or a list of arrays, or of strings that are texts."""
    items = list(_items(data))
    texts = [item for item, _ in items if isinstance(item, str)]
    sequences = [row for item, place in items if not isinstance(item, str) for row in _rows(item, place, vocabulary)]
    start = np.zeros(0, np.int32)
    if texts:
        encoded, start = _encoded(texts, tokenizer)
        sequences += [row for tokens in encoded for row in _rows(tokens, str(tokenizer), vocabulary)]
    elif len(sequences) > 2 and len({int(row[0]) for row in sequences}) == 1:
        sequences, start = [row[1:] for row in sequences], sequences[0][:1]
    if not sum(map(len, sequences)):
        raise QoptError("the data has no tokens; give an array of [sequences, tokens], or text")
    return Tokens(sequences, start)


def prompts(tokens: Tokens, generation: Generation, most_tokens: int, decoded: int) -> list[Prompt]:
    """Prompts from all over the data, in which `decoded` tokens are decoded if there are as many.

    The rest are only prefilled, which is far quicker, and are joined to fill the cache, so that all of it is seen.
    """
    pieces = _pieces(tokens, generation)
    chosen = _spread(pieces, max(most_tokens // len(pieces[0]), _LEAST_PROMPTS))
    share = max(generation.decoded(Prompt(chosen[0], _DECODED_AT_ONCE)), 1)
    count = -(-decoded // share) if generation.shortest_prefill else len(chosen)
    stepped = set(_spread(list(range(len(chosen))), count))
    found = [Prompt(piece, _DECODED_AT_ONCE) for number, piece in enumerate(chosen) if number in stepped]
    rest = [piece[len(tokens.start) :] for number, piece in enumerate(chosen) if number not in stepped]
    length = generation.context or len(pieces[0])
    return found + [Prompt(piece, 0) for piece in _cut(_joined(rest), length, tokens.start)]


def _pieces(tokens: Tokens, generation: Generation) -> list[np.ndarray]:
    """The sequences, longest first. Those too short to prefill are joined, and a few long ones are cut to make many."""
    context = generation.context or _USUAL_LENGTH
    least = min(generation.shortest_prefill + _DECODED_AT_ONCE, context)
    is_whole = [len(row) + len(tokens.start) >= least for row in tokens.sequences]
    whole = [row for row, keep in zip(tokens.sequences, is_whole, strict=True) if keep]
    short = _joined([row for row, keep in zip(tokens.sequences, is_whole, strict=True) if not keep])
    total = sum(len(row) + len(tokens.start) for row in tokens.sequences)
    length = min(max(total // _LEAST_PROMPTS, least), context, max(least, _USUAL_LENGTH))
    pieces = [piece for row in whole for piece in _cut(row, length, tokens.start)] + _cut(short, least, tokens.start)
    return [piece for piece in pieces if len(piece) >= least] or sorted(pieces, key=len, reverse=True)


def _joined(rows: list[np.ndarray]) -> np.ndarray:
    return np.concatenate([np.zeros(0, np.int32), *rows])


def _cut(row: np.ndarray, length: int, start: np.ndarray) -> list[np.ndarray]:
    room = max(length - len(start), 1)
    return [np.concatenate([start, row[at : at + room]]) for at in range(0, len(row), room)]


def _spread(items: list[Any], count: int) -> list[Any]:
    count = min(count, len(items))
    return [items[number * len(items) // count] for number in range(count)]


def _paths(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    known = [file for file in path.iterdir() if file.suffix.lower() in (*SUFFIXES, *_TEXT_SUFFIXES)]
    return sorted(file for file in known if not file.name.startswith("."))


def _items(data: Any) -> Iterator[tuple[Any, str | None]]:
    """Each text or array, with the file that it is from."""
    if isinstance(data, str | os.PathLike):
        for path in _paths(Path(data)):
            if path.suffix.lower() in _TEXT_SUFFIXES:
                yield files.read_text(path), str(path)
                continue
            with open_arrays(path) as arrays:
                yield from ((array.take(array.shape), str(path)) for array in arrays.values())
    elif isinstance(data, Mapping):
        yield from ((array, None) for array in data.values())
    elif not isinstance(data, list | tuple) or (data and isinstance(data[0], int)):
        yield data, None
    else:
        yield from ((item, None) for item in data)


def _rows(item: Any, place: str | None, vocabulary: int) -> list[np.ndarray]:
    array = np.asarray(item)
    if not array.size:
        return []
    if array.dtype.kind not in "iu" or array.ndim not in (1, 2):
        message = f"tokens are integers, as [sequences, tokens], but this is {array.dtype}{list(array.shape)}"
        raise QoptError(f"{message}; save the tokenizer's output, or give text", place=place)
    if array.min() < 0 or array.max() >= vocabulary:
        token = array.min() if array.min() < 0 else array.max()
        message = f"there is a token {token}, but the model's are from 0 to {vocabulary - 1}; use its own tokenizer"
        raise QoptError(message, place=place)
    return list(np.atleast_2d(array).astype(np.int32, copy=False))


def _encoded(texts: list[str], path: Path | None) -> tuple[list[np.ndarray], np.ndarray]:
    """The tokens of each text, and those that the tokenizer puts before any."""
    if path is None or not path.is_file():
        raise QoptError("text needs the model's tokenizer.json; put it beside the model, or give --tokenizer")
    try:
        from tokenizers import CompiledTokenizer, Tokenizer
    except ImportError:
        raise QoptError("text needs tokenizers 1.0 or later; install qopt's `text` extra, or give tokens") from None
    source = files.read_text(path)
    try:
        tokenizer: CompiledTokenizer = Tokenizer.from_str(source).compile()
    except ValueError as error:
        raise QoptError(f"not a tokenizer.json ({error}); use the model's own", place=str(path)) from None

    def encode(text: str, add_special_tokens: bool = False) -> np.ndarray:
        encoding = tokenizer.encode(text, add_special_tokens=add_special_tokens, padding=None, truncation=None)
        return np.array(encoding.ids, np.int32)

    bare, dressed = encode("a"), encode("a", add_special_tokens=True)
    return list(map(encode, texts)), dressed[: np.isin(dressed, bare).argmax() if bare.size else 0]
