"""A language model's data: sequences of tokens, from arrays or from text."""

import os
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, islice
from numbers import Number
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from qopt.dialects.errors import QoptError
from qopt.formats import files
from qopt.runtime.array_files import SUFFIXES, open_arrays
from qopt.runtime.language import TOKEN_NAMES

_TEXT_SUFFIXES = (".txt", ".md", ".text")
# What Hugging Face's tokenizers give beside the tokens.
_PADDING, _EXTRAS = "attention_mask", {"attention_mask", "labels", "special_tokens_mask", "token_type_ids"}
_MOST_STREAMED, _MOST_CHARACTERS, _EXCERPT = 1 << 14, 1 << 21, 1 << 14


class Tokens(NamedTuple):
    sequences: list[np.ndarray]
    start: np.ndarray
    """What every prompt has to begin with, if anything. The sequences are without it."""


def peek(data: Any) -> tuple[bool, Any]:
    """Whether this is text or tokens, as opposed to steps for a model's inputs; and the data, none of it used up."""
    if isinstance(data, str | os.PathLike):
        paths = _paths(Path(data))
        if not paths or paths[0].suffix.lower() in _TEXT_SUFFIXES:
            return True, data
        with open_arrays(paths[0]) as arrays:
            return _are_tokens(arrays), data
    data = data() if callable(data) else data
    if not _is_stream(data):
        return _are_tokens(data), data
    rest = iter(data)
    first = list(islice(rest, 1))
    return all(map(_are_tokens, first)), data if isinstance(data, list | tuple) else chain(first, rest)


def read_tokens(data: Any, tokenizer: Path | None, vocabulary: int) -> Tokens:
    """`data` is a file or a folder, an array, a tokenizer's dictionary, or an iterable of those or of texts."""
    texts, sequences = [], []
    for item, place in _items(data):
        if isinstance(item, str):
            texts.append(item)
        else:
            sequences += _checked(_rows(item, place), place, vocabulary)
    start = np.zeros(0, np.int32)
    if any(texts):
        encoded, start = _encoded(_excerpts(texts), tokenizer)
        _checked([start], str(tokenizer), vocabulary)
        sequences += _checked(encoded, str(tokenizer), vocabulary)
    elif len(sequences) > 2 and len({int(row[0]) for row in sequences}) == 1:
        sequences, start = [row[1:] for row in sequences], sequences[0][:1]
    if not sum(map(len, sequences)):
        raise QoptError("the data has no tokens; give an array of [sequences, tokens], or text")
    return Tokens(sequences, start)


def _is_stream(data: Any) -> bool:
    return isinstance(data, Iterable) and not isinstance(data, Mapping | str | bytes) and not hasattr(data, "shape")


def _token_key(arrays: Mapping[Any, Any]) -> list[Any]:
    """The name of the tokens, in a list that is empty if there are arrays for other inputs."""
    names = [name for name in arrays if name not in _EXTRAS]
    return names if len(names) == 1 and (len(arrays) == 1 or names[0] in TOKEN_NAMES) else []


def _are_tokens(item: Any) -> bool:
    """Steps for an input of one token are [steps, 1, 1], or have more axes."""
    if isinstance(item, Mapping):
        return not item or any(_are_tokens(item[name]) for name in _token_key(item))
    shape = getattr(item, "shape", ())
    return len(shape) <= 2 or (len(shape) == 3 and shape[1] == 1 < shape[2])


def _paths(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    known = [file for file in path.iterdir() if file.suffix.lower() in (*SUFFIXES, *_TEXT_SUFFIXES)]
    return sorted(file for file in known if not file.name.startswith("."))


def _items(data: Any) -> Iterator[tuple[Any, str | None]]:
    """Each text or group of sequences, with the file that it is from."""
    if isinstance(data, str | os.PathLike):
        for path in _paths(Path(data)):
            if path.suffix.lower() in _TEXT_SUFFIXES:
                yield files.read_text(path), str(path)
                continue
            with open_arrays(path) as arrays:
                yield {name: array.take(array.shape) for name, array in arrays.items()}, str(path)
    elif _is_stream(data):
        items = data if isinstance(data, list | tuple) else list(islice(data, _MOST_STREAMED))  # It may never end.
        is_one_sequence = bool(items) and isinstance(items[0], Number)
        yield from ((item, None) for item in ([items] if is_one_sequence else items))
    else:
        yield data, None


def _rows(item: Any, place: str | None) -> list[np.ndarray]:
    """The sequences in an array or in nested lists, or those of a tokenizer's dictionary without their padding."""
    if isinstance(item, Mapping):
        if not _token_key(item):
            raise QoptError("it is not clear which array has the tokens; give one, or name it input_ids", place=place)
        rows = _rows(item[_token_key(item)[0]], place)
        if _PADDING not in item:
            return rows
        masks = _rows(item[_PADDING], place)
        if list(map(len, masks)) != list(map(len, rows)):
            raise QoptError(f"the tokens and their {_PADDING} differ in shape; save both from one call", place=place)
        return [row[mask != 0] for row, mask in zip(rows, masks, strict=True)]
    if isinstance(item, list | tuple) and not all(isinstance(each, Number) for each in item):
        return [row for each in item for row in _rows(each, place)]
    array = np.asarray(item)
    if not array.size:
        return []
    if array.dtype.kind not in "iub" or not array.ndim:
        message = f"tokens are integers, as [sequences, tokens], but this is {array.dtype}{list(array.shape)}"
        raise QoptError(f"{message}; save the tokenizer's output, or give text", place=place)
    return [array.ravel()] if array.shape[-1] == 1 else list(array.reshape(-1, array.shape[-1]))


def _checked(rows: list[np.ndarray], place: str | None, vocabulary: int) -> list[np.ndarray]:
    """Those that are not empty."""
    rows = [row for row in rows if row.size]
    for token in (int(end) for row in rows for end in (row.min(), row.max())):
        if not 0 <= token < vocabulary:
            message = f"there is a token {token}, but the model's are from 0 to {vocabulary - 1}; use its own tokenizer"
            raise QoptError(message, place=place)
    return [row.astype(np.int32, copy=False) for row in rows]


def _excerpts(texts: list[str]) -> list[str]:
    """Of a large corpus, parts from all over, as encoding all of it would take gigabytes."""
    stride = sum(map(len, texts)) // _MOST_CHARACTERS
    if stride < 2:
        return texts
    return [text[at : at + _EXCERPT] for text in texts for at in range(0, len(text), _EXCERPT)][::stride]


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
        try:
            encoding = tokenizer.encode(text, add_special_tokens=add_special_tokens, padding=None, truncation=None)
        except (ValueError, TypeError) as error:
            raise QoptError(f"cannot encode the text ({error}); give tokens instead", place=str(path)) from None
        return np.array(encoding.ids, np.int32)

    bare, dressed = encode("a"), encode("a", add_special_tokens=True)
    return list(map(encode, texts)), dressed[: np.isin(dressed, bare).argmax() if bare.size else 0]
