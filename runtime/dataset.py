"""All of the user's data, read once and kept on disk, so that any part can be run again."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from qopt.runtime.data import Piece
from qopt.runtime.progress import Progress
from qopt.runtime.runner import Runner, Stream
from qopt.runtime.storage import Spool, Stored

Segment = tuple[tuple[str, Stored], ...]
"""Consecutive steps that have data of the same shapes for the same inputs."""


@dataclass(frozen=True)
class Episode:
    """Steps to run from the initial state. Those of `warm_up` run first, and are neither scored nor observed."""

    segments: tuple[Segment, ...]
    warm_up: "Episode | None" = None

    @cached_property
    def steps(self) -> int:
        return sum(map(_length, self.segments))

    @staticmethod
    def joined(episodes: Iterable["Episode"]) -> "Episode":
        """One after the other, with no reset between them."""
        segments: list[Segment] = []
        for episode in episodes:
            for segment in episode.segments:
                _append(segments, segment)
        return Episode(tuple(segments))

    def cut(self, start: int, stop: int) -> "Episode":
        segments = []
        for segment in self.segments:
            first, last = max(start, 0), min(stop, _length(segment))
            if first < last:
                segments.append(tuple((name, stored.rows(first, last)) for name, stored in segment))
            start, stop = start - _length(segment), stop - _length(segment)
        return Episode(tuple(segments), self.warm_up)

    def split(self, step: int) -> tuple["Episode", "Episode"]:
        """The steps before this one, and the rest with those to warm up on."""
        head = self.cut(0, step)
        return head, Episode(self.cut(step, self.steps).segments, head)

    def window(self, centre: int, steps: int) -> "Episode":
        """So many steps around one. Where signatures take turns, as prefill and decode do, the first must run."""
        is_uniform = len({tuple(name for name, _ in segment) for segment in self.segments}) == 1
        start = max(min(centre - steps // 2, self.steps - steps), 0) if is_uniform else 0
        return self.cut(start, start + steps)

    def streams(self, most_steps: int) -> Iterator[Stream]:
        for segment in self.segments:
            for start in range(0, _length(segment), most_steps):
                stop = min(start + most_steps, _length(segment))
                yield {name: stored.rows(start, stop).load() for name, stored in segment}

    def played(self, runner: Runner, most_steps: int, after: "Episode | None" = None) -> Iterator[Stream]:
        """The episode's streams, for the caller to run once `runner` is warmed up. It has just run `after`."""
        if after is None or after != self.warm_up:
            runner.reset()
            for stream in self.warm_up.streams(most_steps) if self.warm_up else ():
                runner.run(stream, outputs=())
        return self.streams(most_steps)


def read_sequences(pieces: Iterable[Piece], folder: str, progress: Progress) -> list[Episode]:
    spools: dict[str, Spool] = defaultdict(lambda: Spool(folder))
    sequences: list[list[Segment]] = []
    progress.start("reading data")
    for piece in pieces:
        if piece.start == 0:
            sequences.append([])
        _append(sequences[-1], tuple((name, spools[name].put(steps)) for name, steps in piece.stream.items()))
        progress.advance(piece.steps)
    return [Episode(tuple(segments)) for segments in sequences]


def total_steps(episodes: Iterable[Episode]) -> int:
    return sum(episode.steps for episode in episodes)


def chained(episodes: Iterable[Episode]) -> list[list[Episode]]:
    """Each episode, with any that it serves to warm up right behind it, so that its steps run once."""
    chains: dict[Episode, list[Episode]] = {}
    for episode in episodes:
        head = episode.warm_up if episode.warm_up in chains and len(chains[episode.warm_up]) == 1 else episode
        chains.setdefault(head, []).append(episode)
    return list(chains.values())


def spread(episodes: Sequence[Episode], steps: float) -> list[Episode]:
    """Evenly spaced episodes of about so many steps in all. One is cut short only if it alone is far too long."""
    count = min(round(len(episodes) * steps / total_steps(episodes)), len(episodes))
    if count < 1:
        return [episodes[len(episodes) // 2].cut(0, max(int(4 * steps), 2))]
    return [episodes[int((index + 0.5) * len(episodes) / count)] for index in range(count)]


def _length(segment: Segment) -> int:
    return segment[0][1].shape[0]


def _append(segments: list[Segment], segment: Segment) -> None:
    """A segment that continues the last one on disk becomes part of it."""
    last = dict(segments[-1]) if segments else {}
    merged = [(name, both) for name, stored in segment if name in last and (both := last[name].extended(stored))]
    if len(merged) == len(segment) == len(last):
        segments[-1] = tuple(merged)
    else:
        segments.append(segment)
