"""Detecting columns whose distribution differs from the profile's, which no single request reveals."""

from collections import Counter
from collections.abc import Sequence
from threading import Lock

from modelassay.guard.alerts import log_warning
from modelassay.guard.profile import FeatureValue, Profile

_SAMPLE_SIZE = 200
_SAMPLE_INTERVAL = 20_000
_MAX_EXCESS_RATE = 0.5


class DriftDetector:
    """Samples the first _SAMPLE_SIZE of every _SAMPLE_INTERVAL rows of one worker.

    The monitor learns nothing from a column that is missing, or whose categories, units or index differ.
    """

    def __init__(self, profile: Profile) -> None:
        self._features, self._lock = profile.features, Lock()
        self._row_count = 0
        self._unknown_counts: Counter[int] = Counter()

    def record_rows(self, rows: Sequence[Sequence[FeatureValue]]) -> None:
        """Count the unknown values of the sampled rows, and log a warning when a completed sample has drifted."""
        with self._lock:
            for values in rows:
                sample_index = self._row_count % _SAMPLE_INTERVAL
                self._row_count += 1
                if sample_index < _SAMPLE_SIZE:
                    self._unknown_counts.update(
                        index for index, feature in enumerate(self._features) if feature.is_unknown(values[index])
                    )
                if sample_index == _SAMPLE_SIZE - 1:
                    self._report_sample()

    def _report_sample(self) -> None:
        drifted_columns = [
            feature.name
            for index, feature in enumerate(self._features)
            if self._unknown_counts[index] / _SAMPLE_SIZE > feature.unknown_rate + _MAX_EXCESS_RATE
        ]
        self._unknown_counts.clear()
        if drifted_columns:
            log_warning(
                "profile drift",
                f"Most of {_SAMPLE_SIZE} rows have missing or unknown values in these columns, which weakens the "
                "monitor. Calibrate on the columns and values that callers send.",
                columns=drifted_columns,
            )
