"""Recognizing the audited model in another format by its weights, without running anything."""

from collections.abc import Iterator, Sequence
from typing import IO

import numpy as np

from modelassay.core.arrays import Floats
from modelassay.models.capabilities import WeightSource

_MAX_FINGERPRINT_SIZE = 300
_MIN_FINGERPRINT_SIZE = 4
_MAX_SAMPLES_PER_ARRAY = 10 * _MAX_FINGERPRINT_SIZE
_MIN_DISTINCT_FRACTION = 0.05
"""With fewer distinct values, the thresholds lie on the data's coarse grid, as those of any other model would."""
_MIN_MATCH_RATE = 0.9
_MAX_DECOY_MATCH_RATE = 0.5
_DECOY_OFFSET = 64
"""Each decoy differs from a weight by this many units in the last place. Decoys measure the chance match rate."""
_CHUNK_SIZE = 2**22


def sample_weight_fingerprint(source: WeightSource | None) -> Floats:
    """Return a sample of the model's weights or thresholds, without round values that any model may contain."""
    rng, samples = np.random.default_rng(0), [np.empty(0)]
    for array in source.iter_weight_arrays() if source else ():
        samples.append(rng.choice(array.ravel(), min(array.size, _MAX_SAMPLES_PER_ARRAY), replace=False))
    sampled_weights = np.concatenate(samples)
    weights = np.unique(sampled_weights)
    if len(weights) < _MIN_DISTINCT_FRACTION * len(sampled_weights):
        return np.empty(0)
    weights = weights[np.isfinite(weights) & (np.abs(weights) > 1e-8) & (weights.astype(np.float16) != weights)]
    return rng.permutation(weights)[:_MAX_FINGERPRINT_SIZE]


def contains_fingerprint(file: IO[bytes], fingerprint: Floats) -> bool:
    """Return whether `file` contains nearly all of the weights, as float32 or float64, but few nearby decoy values."""
    if len(fingerprint) < _MIN_FINGERPRINT_SIZE:
        return False
    float32_bits, float64_bits = fingerprint.astype("<f4").view("<u4"), fingerprint.astype("<f8").view("<u8")
    # An exporter may round a threshold down or up. A float64 is matched by four of its middle bytes.
    encodings = np.array([float32_bits - 1, float32_bits, float32_bits + 1, (float64_bits >> 24).astype("<u4")])
    patterns = np.stack([encodings, encodings + _DECOY_OFFSET])
    prefilter = np.zeros(2**24, dtype=bool)  # indexed by the low 24 bits
    prefilter[patterns & 0xFFFFFF] = True
    is_present = np.zeros(patterns.shape, dtype=bool)
    for chunk in _iter_chunks(file, overlap=3):
        for offset in range(min(4, len(chunk) - 3)):
            words = np.frombuffer(chunk, "<u4", (len(chunk) - offset) // 4, offset)
            is_present |= np.isin(patterns, words[prefilter[words & 0xFFFFFF]])
    match_rate, decoy_match_rate = is_present.any(axis=1).mean(axis=1)
    return bool(match_rate >= _MIN_MATCH_RATE and decoy_match_rate <= _MAX_DECOY_MATCH_RATE)


def contains_marker(file: IO[bytes], markers: Sequence[bytes]) -> bool:
    """Return whether `file` contains any of `markers`."""
    if not markers:
        return False
    return any(marker in chunk for chunk in _iter_chunks(file, overlap=max(map(len, markers))) for marker in markers)


def _iter_chunks(file: IO[bytes], *, overlap: int) -> Iterator[bytes]:
    """Yield the file's chunks, each prefixed with the last `overlap` bytes of the previous one."""
    prefix = b""
    while chunk := file.read(_CHUNK_SIZE):
        yield prefix + chunk
        prefix = chunk[-overlap:]
