"""Cuts a language model's data into the prompts that are run."""

from collections.abc import Iterator
from typing import TypeVar

import numpy as np

from qopt.runtime.language import Generation, Prompt
from qopt.runtime.tokens import Tokens

Item = TypeVar("Item")

_DECODED_AT_ONCE = 64, 128, 256
_LEAST_PROMPTS, _USUAL_LENGTH = 16, 512


def ways_to_prompt(tokens: Tokens, generation: Generation, most_tokens: int, decoded: int) -> Iterator[list[Prompt]]:
    """Prompts from all over the data, in which `decoded` tokens are decoded if there are as many.

    The first way is an application's. The others are for data that is short beside the model's prefill: they decode
    more of each prompt, and at last all of it.
    """
    decoded *= generation.batch
    context = generation.context or _USUAL_LENGTH
    for at_once in _DECODED_AT_ONCE if generation.shortest_prefill else ():
        pieces = _pieces(tokens, min(generation.shortest_prefill + at_once, context), context)
        chosen = _spread(pieces, max(most_tokens // len(pieces[0]), _LEAST_PROMPTS) * generation.batch)
        yield _in_batches(_partly_decoded(chosen, tokens.start, generation, at_once, decoded), generation.batch)
    pieces = _pieces(tokens, min(_DECODED_AT_ONCE[0], context), min(context, _USUAL_LENGTH // 2))
    chosen = _spread(pieces, -(-max(decoded, most_tokens // 4) // len(pieces[0])))
    yield _in_batches([Prompt(piece, len(piece), may_prefill=False) for piece in chosen], generation.batch)


def _partly_decoded(
    pieces: list[np.ndarray], start: np.ndarray, generation: Generation, at_once: int, decoded: int
) -> list[Prompt]:
    """Some pieces are only prefilled, which is far quicker. They are joined to fill the cache, so that all is seen."""
    share = generation.decoded(Prompt(pieces[0], at_once))
    stepped = _spread(list(range(len(pieces))), -(-decoded // share))
    rest = _joined([piece[len(start) :] for number, piece in enumerate(pieces) if number not in stepped])
    prefilled = _cut(rest, generation.context or len(pieces[0]), start)
    return [Prompt(pieces[number], at_once) for number in stepped] + [Prompt(piece, 0) for piece in prefilled]


def _in_batches(prompts: list[Prompt], size: int) -> list[Prompt]:
    """Each has the tokens of so many prompts, cut to the shortest. They repeat only if there are too few for one."""
    if size == 1:
        return prompts
    batches = []
    for is_decoded in (True, False):
        alike = [prompt for prompt in prompts if bool(prompt.decoded) == is_decoded]
        alike = alike if len(alike) >= size else (alike * size)[:size]
        for end in range(size, len(alike) + 1, size):
            rows = [prompt.tokens for prompt in alike[end - size : end]]
            length = min(map(len, rows))
            batches.append(alike[end - 1]._replace(tokens=np.array([row[:length] for row in rows])))
    return batches


def _pieces(tokens: Tokens, least: int, most: int) -> list[np.ndarray]:
    """Sequences under `least` tokens are joined, and a few long ones are cut to make many."""
    added = len(tokens.start)
    whole = [row for row in tokens.sequences if len(row) + added >= least]
    short = _joined([row for row in tokens.sequences if len(row) + added < least])
    total = sum(len(row) + added for row in tokens.sequences)
    length = max(least, min(total // _LEAST_PROMPTS, most, _USUAL_LENGTH))
    pieces = [piece for row in whole for piece in _cut(row, length, tokens.start)] + _cut(short, least, tokens.start)
    return [piece for piece in pieces if len(piece) >= least] or pieces


def _joined(rows: list[np.ndarray]) -> np.ndarray:
    return np.concatenate([np.zeros(0, np.int32), *rows])


def _cut(row: np.ndarray, length: int, start: np.ndarray) -> list[np.ndarray]:
    room = max(length - len(start), 1)
    return [np.concatenate([start, row[at : at + room]]) for at in range(0, len(row), room)]


def _spread(items: list[Item], count: int) -> list[Item]:
    count = min(count, len(items))
    return [items[number * len(items) // count] for number in range(count)]
