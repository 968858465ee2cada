"""Searching for many short byte patterns in one pass."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from modelassay.scanner.blob import CHUNK_SIZE, Blob

_ZERO_CHUNK = bytes(CHUNK_SIZE)
_PADDING = bytes(4)


class PatternMatch(NamedTuple):
    """One occurrence of a pattern in a blob."""

    offset: int
    pattern: bytes


class PatternSet:
    """Finds patterns of at least three bytes, by vectorized table lookups.

    One of a pattern's first two byte pairs is at an even offset, so one lookup for each aligned pair finds every
    candidate. A lookup of the three-byte prefix filters those before the exact comparison.
    """

    def __init__(self, patterns: Iterable[bytes]) -> None:
        self._patterns_by_prefix: dict[bytes, list[bytes]] = defaultdict(list)
        self._pair_table = np.zeros(2**16, bool)
        self._prefix_table = np.zeros(2**24, bool)
        self._max_pattern_size = 0
        for pattern in patterns:
            self._patterns_by_prefix[pattern[:3]].append(pattern)
            self._pair_table[[int.from_bytes(pair, "little") for pair in (pattern[:2], pattern[1:3])]] = True
            self._prefix_table[int.from_bytes(pattern[:3], "little")] = True
            self._max_pattern_size = max(self._max_pattern_size, len(pattern))

    def has_match(self, blob: Blob) -> bool:
        """Return whether any pattern occurs in `blob`."""
        return any(any(self.search_chunk(blob, offset)) for offset in range(0, blob.size, CHUNK_SIZE))

    def search_chunk(self, blob: Blob, offset: int) -> Iterator[PatternMatch]:
        """Yield the matches that start within `CHUNK_SIZE` bytes from `offset`, in order."""
        chunk = blob.read_up_to(offset, CHUNK_SIZE + self._max_pattern_size) + _PADDING
        if chunk.startswith(_ZERO_CHUNK):
            return
        word_count = len(chunk) - 3
        pairs = np.frombuffer(chunk, "<u2", (min(word_count, CHUNK_SIZE + 1) + 1) // 2)
        pair_offsets = 2 * np.flatnonzero(self._pair_table.take(pairs))
        starts = np.stack([pair_offsets - 1, pair_offsets], axis=1).ravel()
        starts = starts[(starts >= 0) & (starts < CHUNK_SIZE)]
        words = np.ndarray(word_count, "<u4", chunk, strides=(1,))  # one at each byte offset
        for start in starts[self._prefix_table.take(words[starts] & 0xFFFFFF)].tolist():
            for pattern in self._patterns_by_prefix[chunk[start : start + 3]]:
                if chunk.startswith(pattern, start, len(chunk) - len(_PADDING)):
                    yield PatternMatch(offset + start, pattern)
