import numpy as np

from modelassay.stats.seeds import estimate_rate_over_seeds


def test_interval_covers_mean_rate_across_seeds():
    rng, covered_count = np.random.default_rng(0), 0
    for _ in range(300):
        rate = estimate_rate_over_seeds(rng.random(500) < rng.normal(0.5, 0.08, (3, 1)), np.arange(500))
        covered_count += rate.low <= 0.5 <= rate.high
    assert 0.92 <= covered_count / 300 < 1
