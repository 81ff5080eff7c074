"""The shape of one forward pass: which cached slots each new token attends to."""

from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

import numpy as np

# A shared span is worth a matrix product of its own when this many (row, token) pairs fall in it.
MIN_BLOCK_PAIRS = 1536
MIN_BLOCK_ROWS = 4
MAX_BLOCK_TOKENS = 2048  # bounds the size of a block's score matrix


class Run(NamedTuple):
    """New tokens that follow one another at the end of a path."""

    path: np.ndarray  # the slot of every position, the new ones included
    tokens: list[int]


class Block(NamedTuple):
    """Slots that lie on the path of every row in a range, from position `start`."""

    rows: slice
    start: int
    slots: np.ndarray


class Rows:
    """One for each new token. `paths` has every run's path, end to end."""

    def __init__(self, runs: list[Run]) -> None:
        self._sizes = np.array([len(run.tokens) for run in runs])
        self._lengths = np.array([len(run.path) for run in runs])
        self.paths = np.concatenate([run.path for run in runs])
        self.path_starts = np.repeat(self._lengths.cumsum() - self._lengths, self._sizes)
        self.tokens = np.array([token for run in runs for token in run.tokens])
        self.positions = spans(self._lengths - self._sizes, self._sizes)
        self.slots = self.paths[self.path_starts + self.positions]


class Batch(Rows):
    """Each row attends to some dense blocks, then to a tail of its own that ends with the row itself."""

    def __init__(self, runs: list[Run]) -> None:
        self._runs = in_tree_order(runs)
        super().__init__(self._runs)
        self._first_row = np.concatenate([[0], self._sizes.cumsum()])
        self._covered = np.zeros(len(runs), np.int64)
        self.blocks = list(self._find_blocks())

    def tails(self, window: int | None) -> tuple[np.ndarray, np.ndarray]:
        """Every row's tail slots end to end, and each tail's length."""
        first = np.minimum(np.repeat(self._covered, self._sizes), self.positions)
        if window:
            first = np.maximum(first, self.positions - window + 1)
        lengths = self.positions + 1 - first
        return self.paths[spans(self.path_starts + first, lengths)], lengths

    def _find_blocks(self) -> Iterator[Block]:
        groups = [(0, len(self._runs))]
        while groups:
            low, high = groups.pop()
            rows = slice(int(self._first_row[low]), int(self._first_row[high]))
            height, start = rows.stop - rows.start, int(self._covered[low])
            if height < MIN_BLOCK_ROWS or height * (self._lengths[low:high].max() - start) < MIN_BLOCK_PAIRS:
                continue
            path = self._runs[low].path
            shared = common_length(path, self._runs[high - 1].path)
            if height * (shared - start) >= MIN_BLOCK_PAIRS:
                self._covered[low:high] = shared
                for offset in range(start, shared, MAX_BLOCK_TOKENS):
                    yield Block(rows, offset, path[offset : min(shared, offset + MAX_BLOCK_TOKENS)])
            if high - low > 1:
                for _, branch in groupby(run.path[shared : shared + 1].tobytes() for run in self._runs[low:high]):
                    size = sum(1 for _ in branch)
                    groups.append((low, low := low + size))


def in_tree_order(runs: list[Run]) -> list[Run]:
    """Runs that share a prefix become neighbours."""
    return sorted(runs, key=lambda run: run.path.tobytes())


def spans(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """The ranges `start, ..., start + length - 1`, end to end."""
    ends = lengths.cumsum()
    return np.arange(ends[-1]) + np.repeat(starts - (ends - lengths), lengths)


def common_length(one: np.ndarray, other: np.ndarray) -> int:
    length = min(len(one), len(other))
    differences = np.flatnonzero(one[:length] != other[:length])
    return int(differences[0]) if len(differences) else length
