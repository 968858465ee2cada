import pytest

from modelassay.stats.epsilon import compute_epsilon_lower_bound


@pytest.mark.parametrize(
    ("canary_count", "delta", "expected"), [(100, 0, 0.702), (100, 1e-4, 0.699), (1000, 1e-4, 0.673)]
)
def test_epsilon_bound_matches_the_published_example(canary_count, delta, expected):
    bound = compute_epsilon_lower_bound(
        canary_count=canary_count, guess_count=100, correct_count=75, delta=delta, alpha=0.05
    )
    assert bound == pytest.approx(expected, abs=0.001)
