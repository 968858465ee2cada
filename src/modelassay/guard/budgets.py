"""A sliding-window row counter with a fixed amount of state."""

from dataclasses import dataclass
from math import inf

_BUCKET_COUNT = 24

Usage = dict[str, list[list[float]]]
"""For each window length in seconds, its buckets as stored: [end time, row count], oldest first."""


@dataclass(frozen=True)
class SlidingWindow:
    """Enforces `max_rows` per `seconds` on `usage`, which it updates in place.

    A bucket counts until all of it has left the window, so no interval of that length ever exceeds `max_rows`.
    """

    usage: Usage
    max_rows: float
    seconds: int

    def compute_wait_seconds(self, row_count: int, now: float) -> float:
        """Return the time until `row_count` more rows fit: 0 if they fit now, infinity if they never will."""
        buckets = self._get_active_buckets(now)
        excess_rows = sum(count for _, count in buckets) + row_count - self.max_rows
        if excess_rows <= 0:
            return 0.0
        for end_time, count in buckets:
            excess_rows -= count
            if excess_rows <= 0:
                return end_time + self.seconds - now
        return inf

    def add_rows(self, row_count: int, now: float) -> None:
        """Count rows at time `now`. A negative `row_count` refunds rows that were added at that time."""
        buckets, bucket_seconds = self._get_active_buckets(now), self.seconds / _BUCKET_COUNT
        end_time = (now // bucket_seconds + 1) * bucket_seconds
        bucket = next((bucket for bucket in buckets if bucket[0] >= end_time), None)
        if bucket and (row_count > 0 or bucket[0] == end_time):  # never refund from a later bucket
            bucket[1] = max(0, bucket[1] + row_count)
        elif row_count > 0:
            buckets.append([end_time, row_count])
        self.usage[str(self.seconds)] = buckets

    def _get_active_buckets(self, now: float) -> list[list[float]]:
        return [bucket for bucket in self.usage.get(str(self.seconds), ()) if bucket[0] + self.seconds > now]
