import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from statsmodels.stats.proportion import proportion_confint

from modelassay.stats.rates import compute_paired_ratio_interval, compute_z_critical, estimate_advantage, estimate_rate


def build_outcomes(count, n):
    return np.arange(n) < count


@given(st.integers(1, 3000), st.floats(0, 1))
def test_rate_agrees_with_statsmodels(n, rate):
    count = round(rate * n)
    estimate = estimate_rate(build_outcomes(count, n))
    assert (estimate.low, estimate.high) == pytest.approx(proportion_confint(count, n, method="wilson"), abs=1e-9)
    assert estimate.one_sided_upper_bound == pytest.approx(
        proportion_confint(count, n, alpha=0.1, method="wilson")[1], abs=1e-9
    )


def test_zero_count_in_small_sample_has_a_wide_interval():
    assert estimate_rate(build_outcomes(0, 10)).high == pytest.approx(0.2775, abs=1e-4)


def test_duplicate_records_do_not_narrow_the_interval():
    original = estimate_rate(build_outcomes(30, 100))
    duplicated = estimate_rate(np.repeat(build_outcomes(30, 100), 3), np.repeat(np.arange(100), 3))
    assert (duplicated.low, duplicated.high) == pytest.approx((original.low, original.high))


def test_paired_ratio_agrees_with_r_contingencytables():
    interval = compute_paired_ratio_interval(
        both_count=59, first_only_count=6, second_only_count=16, z=compute_z_critical(0.025)
    )
    assert interval == pytest.approx((0.7579, 0.9910), abs=1e-4)


def test_advantage_is_exact_at_a_rubric_limit():
    assert estimate_advantage(build_outcomes(86, 100), build_outcomes(80, 100)).value == 0.30


def test_advantage_over_a_perfect_baseline_is_indeterminate():
    estimate = estimate_advantage(build_outcomes(10, 10), build_outcomes(10, 10))
    assert estimate.value is None
    assert "indeterminate" in estimate.reason


@pytest.mark.parametrize("probabilities", [(0.05, 0.02, 0.06), (0.001, 0.0005, 0.008)], ids=["common", "sparse"])
def test_advantage_interval_has_nominal_coverage(probabilities):
    both, attack_only, baseline_only = probabilities
    true_advantage, rng = 1 - (both + attack_only) / (both + baseline_only), np.random.default_rng(0)
    draws = rng.choice(4, size=(600, 1500), p=[*probabilities, 1 - sum(probabilities)])
    estimates = [estimate_advantage(~np.isin(draw, (0, 1)), ~np.isin(draw, (0, 2))) for draw in draws]
    assert np.mean([estimate.low <= true_advantage <= estimate.high for estimate in estimates]) >= 0.93
