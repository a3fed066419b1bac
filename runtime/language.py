"""LiteRT's convention for language models: signatures that prefill and decode, and a cache that goes between them."""

import re
from collections.abc import Mapping
from math import prod
from typing import NamedTuple

import numpy as np

from qopt.dialects.errors import QoptError
from qopt.runtime.ports import Entry, Port
from qopt.runtime.scripts import Output, Script, Session

TOKEN_NAMES = "tokens", "token_ids", "input_ids"
_ROLES = {"tokens": "|".join(TOKEN_NAMES), "positions": "input_pos|positions?|position_ids", "mask": ".*mask.*"}
_MASKED = -1e9
_LEAST_DECODED = 8


class Prompt(NamedTuple):
    tokens: np.ndarray
    """One sequence, or a batch of them."""
    decoded: int
    """How many tokens are decoded one by one, at most. Those before them are prefilled."""
    may_prefill: bool = True


def is_language_model(entries: list[Entry]) -> bool:
    return _decoder(entries) is not None


def takes_embeddings(entries: list[Entry]) -> bool:
    """Whether this would be a language model, but that its embedder is in another file."""
    decoders = [entry for entry in entries if entry.key == "decode"]
    return any({"embeddings", "input_pos"} <= {port.name for port in entry.inputs} for entry in decoders)


def gives_logits(name: str) -> bool:
    return "logits" in name


def positions_of(script: Script, signature: str) -> list[int]:
    """Those of the tokens that calls of a signature are given, if they say."""
    given = [call.inputs for call in script if call.signature == signature]
    found = [value for inputs in given for name, value in inputs.items() if re.fullmatch(_ROLES["positions"], name)]
    return [int(position) for value in found if isinstance(value, np.ndarray) for position in value.ravel()]


class Generation:
    """The driver of such a model. It prefills with the longest signatures that fit, and then decodes."""

    def __init__(self, entries: list[Entry], pairs: Mapping[str, str], cache_length: int | None) -> None:
        decoder = _decoder(entries)
        assert decoder and decoder.key
        self._decoder, self._pairs = decoder, pairs
        self.logits: Output = decoder.key, next(port.name for port in decoder.outputs if gives_logits(port.name))
        self.vocabulary = next(port.shape[-1] for port in decoder.outputs if gives_logits(port.name))
        if unknown := self._unknown_inputs(decoder):
            raise QoptError(
                f"input '{unknown[0]}' of '{decoder.key}' is not tokens, positions, a mask or a cache; "
                "name it with --state, or give a driver from Python"
            )
        prefills = [entry for entry in entries if (entry.key or "").startswith("prefill")]
        self._prefills = {_length(entry): entry for entry in prefills if not self._unknown_inputs(entry)}
        self._prefills.pop(0, None)
        self.batch = next(prod(port.shape) for port in decoder.inputs if _role(port) == "tokens")
        masks = [port.shape[-1] for port in decoder.inputs if _role(port) == "mask" and port.name not in pairs]
        self.context = min(masks, default=cache_length)
        """How many tokens the model has room for, if there is a limit."""

    @property
    def shortest_prefill(self) -> int:
        return min(self._prefills, default=0)

    def __call__(self, session: Session, prompt: Prompt) -> None:
        position = 0
        for length in self._prefill_lengths(prompt):
            self._run(session, self._prefills[length], prompt.tokens[..., position : position + length], position)
            position += length
        for at in range(position, position + self.decoded(prompt)):
            self._run(session, self._decoder, prompt.tokens[..., at : at + 1], at)

    def decoded(self, prompt: Prompt) -> int:
        """How many tokens really are."""
        return min(prompt.decoded, prompt.tokens.shape[-1] - sum(self._prefill_lengths(prompt)))

    def _prefill_lengths(self, prompt: Prompt) -> list[int]:
        if not prompt.may_prefill:
            return []
        count, lengths = prompt.tokens.shape[-1], []
        room = count - prompt.decoded
        if room < self.shortest_prefill <= count - _LEAST_DECODED:
            return [self.shortest_prefill]  # Decoding fewer is worth it, to see the cache handed over.
        for length in sorted(self._prefills, reverse=True):
            lengths += [length] * ((room - sum(lengths)) // length)
        return lengths

    def _run(self, session: Session, entry: Entry, tokens: np.ndarray, start: int) -> None:
        positions, inputs = np.arange(start, start + tokens.shape[-1]), {}
        for port in entry.inputs:
            if port.name in self._pairs:
                continue
            if _role(port) == "mask":
                visible = np.arange(port.shape[-1]) <= positions[:, None]
                values = np.where(visible, 0, _MASKED) if port.is_real else visible
            elif _role(port) == "positions":
                values = positions if port.shape[-1:] == positions.shape else start
            else:
                values = tokens
            try:
                inputs[port.name] = np.broadcast_to(values, port.shape)
            except ValueError:
                message = f"input '{port.name}' of '{entry.key}' is {list(port.shape)}, which its tokens do not fill"
                raise QoptError(f"{message}; give a driver from Python") from None
        session.run(entry.key or "", **inputs)

    def _unknown_inputs(self, entry: Entry) -> list[str]:
        return [port.name for port in entry.inputs if port.name not in self._pairs and not _fits_role(port, entry)]


def _decoder(entries: list[Entry]) -> Entry | None:
    found = [
        entry
        for entry in entries
        if (entry.key or "").startswith("decode")
        and _length(entry) == 1
        and any(gives_logits(port.name) and port.shape for port in entry.outputs)
    ]
    return min(found, key=lambda entry: len(entry.inputs), default=None)


def _role(port: Port) -> str | None:
    return next((role for role, names in _ROLES.items() if re.fullmatch(names, port.name)), None)


def _fits_role(port: Port, entry: Entry) -> bool:
    if _role(port) == "mask":
        return len(port.shape) > 1 and port.shape[-2] == _length(entry) and -1 not in port.declared_shape
    return _role(port) is not None and not port.is_real


def _length(entry: Entry) -> int:
    """How many tokens a signature takes at once."""
    return next((port.shape[-1] for port in entry.inputs if _role(port) == "tokens" and port.shape), 0)
