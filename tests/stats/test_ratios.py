import numpy as np
import pytest
from scipy import stats

from modelassay.stats.ratios import compute_fieller_ratio


def test_interval_matches_scipy_paired_bootstrap():
    rng = np.random.default_rng(0)
    denominators = rng.normal(0.2, 0.25, 1000)
    numerators = 0.6 * denominators + rng.normal(0, 0.2, 1000)
    ratio = compute_fieller_ratio(numerators, denominators, np.arange(1000))
    expected = stats.bootstrap(
        (numerators, denominators),
        lambda numerators, denominators, axis: numerators.sum(axis) / denominators.sum(axis),
        paired=True,
        n_resamples=4000,
        random_state=rng,
    )
    assert (ratio.low, ratio.high) == pytest.approx(tuple(expected.confidence_interval), abs=0.005)


@pytest.mark.parametrize(("group_count", "group_size"), [(60, 1), (40, 5)])
def test_interval_has_nominal_coverage_for_sparse_or_clustered_scores(group_count, group_size):
    rng, is_covered = np.random.default_rng(0), []
    group_ids = np.repeat(np.arange(group_count), group_size)
    for _ in range(600):
        baseline, surrogate, target = (
            (rng.random(group_count) < rate)[group_ids].astype(float) for rate in (0.02, 0.05, 0.62)
        )
        ratio = compute_fieller_ratio(surrogate - baseline, target - baseline, group_ids)
        is_covered.append(ratio.low <= 0.05 <= ratio.high)
    assert np.mean(is_covered) > 0.93


def test_all_zero_numerators_give_interval_of_nonzero_width():
    assert compute_fieller_ratio(np.zeros(50), np.repeat([1.0, 0.0], 25), np.arange(50)).high > 0.1


@pytest.mark.parametrize("denominators", [np.zeros(50), np.repeat([1.0, 0.0], [3, 47]), -np.ones(50)])
def test_ratio_is_unavailable_unless_denominator_is_significantly_positive(denominators):
    assert compute_fieller_ratio(denominators, denominators, np.arange(50)).value is None
