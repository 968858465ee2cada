from unittest.mock import patch

import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from statsmodels.stats.multitest import multipletests

from modelassay.stats.estimates import (
    adjust_holm,
    build_normal_estimate,
    estimate_mean_amount,
    estimate_mean_rate,
    estimate_paired_difference,
    estimate_unpaired_difference,
)
from modelassay.stats.rates import compute_clopper_pearson_interval


def build_outcomes(count, n):
    return (np.arange(n) < count).astype(float)


def to_approximate_percent(bounds):
    return pytest.approx([100 * bound for bound in bounds], abs=6e-4)


@pytest.mark.parametrize(
    ("count", "n", "baseline_count", "wilson", "clopper_pearson", "newcombe"),
    [
        (88, 400, None, [18.217, 26.315], [18.036, 26.384], None),
        (36, 400, 88, [6.572, 12.208], [6.383, 12.242], [-17.952, -8.040]),
        (2, 400, 88, [0.137, 1.805], [0.061, 1.794], [-25.831, -17.499]),
        (1820, 2000, None, [89.666, 92.177], [89.660, 92.218], None),
        (1720, 2000, 1820, [84.410, 87.452], [84.402, 87.492], [-6.978, -3.028]),
        (1800, 2000, 1820, [88.608, 91.239], [88.601, 91.280], [-2.823, 0.821]),
    ],
)
def test_rate_intervals_match_reference_values(count, n, baseline_count, wilson, clopper_pearson, newcombe):
    rate = estimate_mean_rate(build_outcomes(count, n))
    assert wilson == to_approximate_percent(rate.bounds(0.025))
    assert clopper_pearson == to_approximate_percent(compute_clopper_pearson_interval(count, n, 0.025))
    if baseline_count is not None:
        difference = estimate_unpaired_difference(rate, estimate_mean_rate(build_outcomes(baseline_count, n)))
        assert newcombe == to_approximate_percent(difference.bounds(0.025))


def test_paired_difference_agrees_with_r_contingencytables():
    differences = np.repeat([0.0, 1, -1, 0], [59, 6, 16, 80])
    assert estimate_paired_difference(differences).bounds(0.025) == pytest.approx((-0.1195, -0.0032), abs=5e-5)


@pytest.mark.parametrize("dimension_count", [1, 2])
def test_clustered_difference_agrees_with_statsmodels(dimension_count):
    rng = np.random.default_rng(0)
    tasks, authors = rng.integers(30, size=900), rng.integers(12, size=900)
    differences = (rng.random(900) < (rng.random(30)[tasks] + rng.random(12)[authors]) / 2).astype(float)
    clusters = [authors, tasks][:dimension_count]
    fit = sm.OLS(differences, np.ones(900)).fit(cov_type="cluster", cov_kwds={"groups": np.column_stack(clusters)})
    half_width = stats.t.isf(0.025, 11) * fit.bse[0]
    assert estimate_paired_difference(differences, clusters).bounds(0.025) == pytest.approx(
        fit.params[0] + np.array([-half_width, half_width])
    )


def test_binary_amounts_approximate_the_clopper_pearson_interval():
    assert estimate_mean_amount(build_outcomes(7, 200), 0, 1).bounds(0.025) == pytest.approx(
        compute_clopper_pearson_interval(7, 200, 0.025), abs=5e-4
    )


def test_all_zero_amounts_have_a_nonzero_upper_bound():
    assert estimate_mean_amount(np.zeros(300), 0, 1000).bounds(0.025) == pytest.approx((0, 12.2), abs=0.3)


@given(st.lists(st.floats(0, 1), min_size=1, max_size=8))
def test_holm_agrees_with_statsmodels(p_values):
    with patch("gc.collect"):  # statsmodels runs a slow garbage collection on each call
        expected = multipletests(p_values, method="holm")[1]
    assert adjust_holm(p_values) == pytest.approx(expected)


@given(st.floats(-6, 6))
def test_p_value_matches_the_normal_distribution(z):
    assert build_normal_estimate(z, 100, 1.0).compute_p_value() == pytest.approx(2 * stats.norm.sf(abs(z)), rel=1e-6)
