"""Near-duplicate search: MinHash banding proposes candidates, and their exact Jaccard similarity confirms them."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import csr_array

from modelassay.core.arrays import Ints

type _Hashes = NDArray[np.uint64]
type _Signatures = NDArray[np.uint32]

SHINGLE_LENGTH = 4
MAX_MISS_PROBABILITY = 1e-4
"""The probability that banding misses a pair exactly at the threshold. It falls steeply for more similar pairs."""

_SIGNATURE_LENGTH = 512
_SIGNATURE_STANDARD_ERRORS = 5
_BATCH_SIZE = 256
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
# Derived from a fixed hash, so that sealing and running find the same pairs on every NumPy version.
_PERMUTATION_FACTORS = pd.util.hash_array(np.arange(1, _SIGNATURE_LENGTH + 1)).astype(np.uint32) | np.uint32(1)


class TextMatch(NamedTuple):
    """An indexed text, and the Jaccard similarity of its shingles to those of a query text."""

    text: str
    similarity: float


class _RowMatch(NamedTuple):
    row: int
    similarity: float


def find_similar_texts(
    query_texts: Sequence[str], indexed_texts: Sequence[str], threshold: float
) -> dict[str, TextMatch]:
    """Map each query text to the first indexed text whose Jaccard similarity to it is at least `threshold`.

    A query text without a match has no entry.
    """
    if not query_texts or not indexed_texts:
        return {}
    shingle_sets = [_hash_shingles(text) for text in (*indexed_texts, *query_texts)]
    signatures = np.array([_compute_signature(shingles) for shingles in shingle_sets])
    verifier = _JaccardVerifier(shingle_sets)
    matches = {}
    for query_index, candidates in _find_candidates(signatures, len(indexed_texts), threshold):
        if match := verifier.find_first_match(query_index, candidates, threshold):
            matches[query_texts[query_index - len(indexed_texts)]] = TextMatch(
                indexed_texts[match.row], match.similarity
            )
    return matches


def select_band_size(threshold: float) -> int:
    """Return the most selective band size that keeps the miss probability within MAX_MISS_PROBABILITY."""
    sizes = range(1, _SIGNATURE_LENGTH + 1)
    return max(size for size in sizes if (1 - threshold**size) ** (_SIGNATURE_LENGTH // size) <= MAX_MISS_PROBABILITY)


def _hash_shingles(text: str) -> _Hashes:
    """Return the unique 64-bit hashes of the shingles. A text shorter than SHINGLE_LENGTH is one shingle."""
    code_points = np.frombuffer(text.ljust(SHINGLE_LENGTH, "\0").encode("utf-32-le", "surrogatepass"), "<u4")
    windows = np.lib.stride_tricks.sliding_window_view(code_points, SHINGLE_LENGTH)
    return pd.unique(_hash_last_axis(windows))


def _hash_last_axis(values: NDArray[np.uint32]) -> _Hashes:
    hashes = np.ones(values.shape[:-1], np.uint64)
    for component in np.moveaxis(values, -1, 0):
        hashes = (hashes + component) * _MULTIPLIER
        hashes ^= hashes >> np.uint64(32)
    return hashes


def _compute_signature(shingles: _Hashes) -> _Signatures:
    """Multiplying by an odd number permutes the 32-bit integers."""
    values = shingles.astype(np.uint32)[:, None]
    batches = (values[start : start + _BATCH_SIZE] for start in range(0, len(values), _BATCH_SIZE))
    return np.asarray(np.min([(batch * _PERMUTATION_FACTORS).min(axis=0) for batch in batches], axis=0))


def _find_candidates(signatures: _Signatures, indexed_count: int, threshold: float) -> Iterator[tuple[int, Ints]]:
    """Yield each query row, with the indexed rows that have a band in common with it and a similar signature."""
    band_size = select_band_size(threshold)
    band_count = _SIGNATURE_LENGTH // band_size
    band_keys = _hash_last_axis(signatures[:, : band_count * band_size].reshape(-1, band_count, band_size))
    bucket_ids, buckets = pd.factorize(band_keys.ravel())
    membership = _build_incidence_matrix(bucket_ids, [band_count] * len(signatures), len(buckets))
    rows_by_bucket = membership[:indexed_count].T.tocsr()
    # One byte of each value is enough to estimate similarity: a collision only raises the estimate.
    fingerprints = (signatures >> np.uint32(8)).astype(np.uint8)
    standard_error = np.sqrt(_SIGNATURE_LENGTH * threshold * (1 - threshold))
    min_agreement = _SIGNATURE_LENGTH * threshold - _SIGNATURE_STANDARD_ERRORS * standard_error - 1
    for start in range(indexed_count, len(signatures), _BATCH_SIZE):
        collisions = membership[start : start + _BATCH_SIZE] @ rows_by_bucket
        for row, candidates in enumerate(np.split(collisions.indices, collisions.indptr[1:-1]), start):
            agreement = (fingerprints[candidates] == fingerprints[row]).sum(axis=1, dtype=np.uint16)
            yield row, np.sort(candidates[agreement >= min_agreement]).astype(np.int64)


def _build_incidence_matrix(column_indices: Ints, row_sizes: Sequence[int], column_count: int) -> csr_array[np.int32]:
    entries = np.ones(len(column_indices), np.int32)
    return csr_array((entries, column_indices, np.cumsum([0, *row_sizes])), shape=(len(row_sizes), column_count))


class _JaccardVerifier:
    """Stores each set as its symmetric difference from the majority shingles.

    That preserves the distance between sets, and removes the cost of a template that most texts share.
    """

    def __init__(self, shingle_sets: Sequence[_Hashes]) -> None:
        shingle_ids, vocabulary = pd.factorize(np.concatenate(shingle_sets))
        self._set_sizes = np.array([len(shingles) for shingles in shingle_sets])
        majority_ids = np.flatnonzero(np.bincount(shingle_ids) > len(shingle_sets) / 2)
        id_sets = np.split(shingle_ids, np.cumsum(self._set_sizes)[:-1])
        rows = [np.setxor1d(ids, majority_ids, assume_unique=True) for ids in id_sets]
        self._matrix = _build_incidence_matrix(np.concatenate(rows), list(map(len, rows)), len(vocabulary))
        self._row_sizes = np.diff(self._matrix.indptr)
        self._indicator = np.zeros(len(vocabulary), np.int32)

    def find_first_match(self, row: int, candidates: Ints, threshold: float) -> _RowMatch | None:
        """Return the first of `candidates` whose similarity to `row` is at least `threshold`."""
        shingle_ids = self._matrix.indices[self._matrix.indptr[row] : self._matrix.indptr[row + 1]]
        for start in range(0, len(candidates), _BATCH_SIZE):
            batch = candidates[start : start + _BATCH_SIZE]
            self._indicator[shingle_ids] = 1
            intersections = self._matrix[batch] @ self._indicator
            self._indicator[shingle_ids] = 0
            distances = self._row_sizes[row] + self._row_sizes[batch] - 2 * intersections
            size_sums = self._set_sizes[row] + self._set_sizes[batch]
            similarities = (size_sums - distances) / (size_sums + distances)
            if len(matches := np.flatnonzero(similarities >= threshold)):
                return _RowMatch(int(batch[matches[0]]), float(similarities[matches[0]]))
        return None
