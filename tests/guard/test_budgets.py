from math import inf

from hypothesis import given
from hypothesis import strategies as st

from modelassay.guard.budgets import SlidingWindow
from modelassay.guard.config import SECONDS_PER_DAY


@given(
    requests=st.lists(st.tuples(st.floats(0, 0.6), st.integers(1, 12)), min_size=5, max_size=40),
    max_rows=st.integers(12, 30),
    seconds=st.sampled_from([1, 7, 60, 1000, SECONDS_PER_DAY]),
)
def test_no_interval_exceeds_the_limit_and_wait_time_is_exact(requests, max_rows, seconds):
    window, now, admitted_requests = SlidingWindow({}, max_rows, seconds), 1_800_000_000.0, []
    for delay, row_count in requests:
        now += delay**2 * seconds
        if wait_seconds := window.compute_wait_seconds(row_count, now):
            assert window.compute_wait_seconds(row_count, now + wait_seconds + 1e-3) == 0
            assert window.compute_wait_seconds(row_count, now + wait_seconds - 1e-3) > 0
            start_time = now - seconds * 25 / 24 - 1e-3
            assert sum(count for time, count in admitted_requests if time >= start_time) + row_count > max_rows
        else:
            window.add_rows(row_count, now)
            admitted_requests.append((now, row_count))
            assert sum(count for time, count in admitted_requests if time > now - seconds) <= max_rows


def test_window_state_has_a_fixed_size():
    window = SlidingWindow({}, max_rows=10**6, seconds=60)
    for now in range(1000):
        window.add_rows(1, now)
    assert len(window.usage["60"]) <= 25
    assert window.compute_wait_seconds(10**6 + 1, now=1000) == inf


def test_late_refund_does_not_free_a_later_bucket():
    window = SlidingWindow({}, max_rows=5, seconds=1)
    window.add_rows(5, now=0)
    window.add_rows(5, now=2)
    window.add_rows(-5, now=0)
    assert window.compute_wait_seconds(1, now=2) > 0
