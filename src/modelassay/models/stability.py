"""Detecting a function or endpoint that falls back to a constant response during an audit."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from modelassay.core.arrays import Bools, Floats, Ints
from modelassay.core.errors import IncompleteError
from modelassay.data.records import Records, concatenate_records
from modelassay.models.base import Target, wrap_prediction_errors
from modelassay.models.black_box import BlackBoxPredictor
from modelassay.models.outputs import convert_to_labels

_SAMPLE_SIZE = 32
_MAX_RECORDED_CALLS = 8
_MIN_REPEAT_COUNT = 8


class _QuerySample(NamedTuple):
    """Queries from one call, and their scores. `repeat_count` rows of that call had identical scores."""

    records: Records
    scores: Floats
    repeat_count: int = 0


@dataclass
class StabilityMonitor:
    """Forwards queries to `predictor`, and records a few with their scores, to be repeated at the end of the audit.

    Attributes:
        predictor: The monitored model.
        clear_cache: Makes `predictor` forget its cached responses, if it has any.
    """

    predictor: BlackBoxPredictor
    clear_cache: Callable[[], None] | None = None
    _initial_sample: _QuerySample | None = None
    _constant_samples: list[_QuerySample] = field(default_factory=list)
    """From the calls with the most rows of identical scores."""

    def predict_scores(self, records: Records) -> Floats:
        """Return the scores of `predictor`, and record a sample of them."""
        scores = self.predictor.predict_scores(records)
        self._store_probe_samples(records, scores)
        return scores

    def predict_labels(self, records: Records) -> NDArray[Any]:
        """Return the index of the most probable class, or a regressor's values."""
        return convert_to_labels(self.predict_scores(records))

    def predict_secondary_outputs(self, records: Records) -> list[tuple[Floats, Records]]:
        """Return the other outputs of a multi-output model."""
        return self.predictor.predict_secondary_outputs(records)

    def verify_responses(self) -> None:
        """Raise IncompleteError if varied responses have become constant, or constant ones have become varied."""
        if self._initial_sample is None:
            return
        if self.clear_cache:
            self.clear_cache()
        batches = [sample.records for sample in (self._initial_sample, *self._constant_samples)]
        with wrap_prediction_errors():
            scores = self.predictor.predict_scores(concatenate_records(batches))
        initial_scores, *constant_scores = np.split(scores, np.cumsum([len(batch) for batch in batches])[:-1])
        is_unchanged = _match_rows(initial_scores, self._initial_sample.scores)
        has_become_constant = (
            _count_distinct_rows(initial_scores) == 1 and is_unchanged.mean() < 0.75 and len(initial_scores) > 4
        )
        has_become_varied = any(
            _has_become_varied(current, sample.scores, is_unchanged | _match_rows(initial_scores, sample.scores[:1]))
            for current, sample in zip(constant_scores, self._constant_samples, strict=True)
        )
        if has_become_constant or has_become_varied:
            raise IncompleteError(
                "The model gave the same constant reply to different records during part of the audit, and different "
                "predictions when they were sent again. That is probably a fallback after a rate limit or an error, "
                "and it would hide leakage. Disable the fallback for the audit's queries, and run the audit again."
            )

    def _store_probe_samples(self, records: Records, scores: Floats) -> None:
        if self._initial_sample is None or len(self._initial_sample.records) < min(len(records), _SAMPLE_SIZE):
            indices = _sample_indices(np.arange(min(len(records), 8 * _SAMPLE_SIZE)))
            self._initial_sample = _QuerySample(records.select_rows(indices), scores[indices])
        _, inverse, counts = np.unique(scores, axis=0, return_inverse=True, return_counts=True)
        if counts.max(initial=0) >= _MIN_REPEAT_COUNT:
            indices = _sample_indices(np.flatnonzero(inverse.ravel() == counts.argmax()))
            samples = [
                *self._constant_samples,
                _QuerySample(records.select_rows(indices), scores[indices], int(counts.max())),
            ]
            self._constant_samples = sorted(samples, key=lambda sample: -sample.repeat_count)[:_MAX_RECORDED_CALLS]


def monitor_stability(target: Target) -> tuple[Target, StabilityMonitor | None]:
    """Return `target` behind a monitor if it is a function or an endpoint; otherwise unchanged, with no monitor."""
    if not (target.may_change and (predictor := target.get_capability(BlackBoxPredictor))):
        return target, None
    monitor = StabilityMonitor(predictor, getattr(predictor.query, "clear_cache", None))
    return replace(target, predictor=monitor), monitor


def _has_become_varied(current_scores: Floats, constant_scores: Floats, is_reproducible: Bools) -> bool:
    """Scores with random noise change anyway, so nearly all must change unless other queries are reproducible."""
    distinct_count = _count_distinct_rows(current_scores)
    max_unchanged_fraction = 0.75 if is_reproducible.mean() > 0.9 and distinct_count > 2 else 0.1
    return bool(_match_rows(current_scores, constant_scores).mean() < max_unchanged_fraction and distinct_count > 1)


def _sample_indices(indices: Ints) -> Ints:
    return indices[np.linspace(0, len(indices) - 1, min(len(indices), _SAMPLE_SIZE)).astype(int)]


def _match_rows(actual: Floats, expected: Floats) -> Bools:
    return np.asarray(np.isclose(actual, expected, rtol=1e-4, atol=1e-4).reshape(len(actual), -1).all(axis=1))


def _count_distinct_rows(scores: Floats) -> int:
    return len(np.unique(scores, axis=0))
