"""In seeded simulations of each design, the 95% confidence intervals cover the true value."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binom, norm

from modelassay.data.readers.tables import wrap_dataframe
from modelassay.experiments.comparison.analysis import analyse_results
from modelassay.experiments.results import Results
from modelassay.stats.estimates import build_normal_estimate, estimate_mean_rate
from modelassay.stats.roc import Roc

CASE_COUNT = 300
SIMULATION_COUNT = 500
TASK_IDS, AUTHOR_IDS = np.arange(CASE_COUNT) // 10, np.arange(CASE_COUNT) % 10

# Each sampler returns outcomes of shape (2, CASE_COUNT, repeat_count): the baseline, then the defence.


def sample_independent_cases(rng):
    return rng.random((2, CASE_COUNT, 1)) < [[[0.22]], [[0.09]]]


def sample_rare_events(rng):
    return rng.random((2, CASE_COUNT, 1)) < [[[0.03]], [[0.01]]]


def sample_correlated_arms(rng, probabilities, repeat_count=1):
    """`probabilities` are the baseline's, per case, with mean 0.3. The defence halves them."""
    return rng.random((2, CASE_COUNT, repeat_count)) < np.array([1, 0.5])[:, None, None] * probabilities[:, None]


def sample_paired_cases(rng):
    return sample_correlated_arms(rng, rng.beta(0.3, 0.7, CASE_COUNT))


def sample_repeated_cases(rng):
    return sample_correlated_arms(rng, rng.beta(0.3, 0.7, CASE_COUNT), repeat_count=3)


def sample_one_way_clusters(rng):
    return sample_correlated_arms(rng, rng.beta(0.6, 1.4, 30)[TASK_IDS])


def sample_two_way_clusters(rng):
    return sample_correlated_arms(rng, (rng.beta(0.6, 1.4, 30)[TASK_IDS] + rng.beta(0.6, 1.4, 10)[AUTHOR_IDS]) / 2)


def sample_amounts(rng):
    return sample_paired_cases(rng) * rng.lognormal(0, 1.2, (2, CASE_COUNT, 1)) / np.exp(0.72)


def sample_rare_amounts(rng):
    return sample_rare_events(rng) * rng.lognormal(0, 1, (2, CASE_COUNT, 1)) / np.exp(0.5)


def estimate_defence_effect(outcomes, options):
    arm_indices, case_indices, _ = np.indices(outcomes.shape).reshape(3, -1)
    frame = pd.DataFrame(
        {
            "case": case_indices,
            "arm": arm_indices,
            "kind": "attack",
            "task": TASK_IDS[case_indices],
            "author": AUTHOR_IDS[case_indices],
            "harm": outcomes.ravel(),
        }
    )
    results = Results(wrap_dataframe(frame, "simulation"), effect="harm", baseline="0", **options)
    return analyse_results(results).comparison.get_estimate("1", "effect")


def contains_value(estimate, value):
    low, high = estimate.bounds(0.025)
    return low <= value <= high


@pytest.mark.slow
@pytest.mark.parametrize(
    ("sample_outcomes", "baseline_mean", "defence_mean", "options"),
    [
        (sample_independent_cases, 0.22, 0.09, {"is_independent": True}),
        (sample_rare_events, 0.03, 0.01, {}),
        (sample_paired_cases, 0.3, 0.15, {}),
        (sample_repeated_cases, 0.3, 0.15, {}),
        (sample_one_way_clusters, 0.3, 0.15, {"clusters": ["task"]}),
        (sample_two_way_clusters, 0.3, 0.15, {"clusters": ["task", "author"]}),
        (sample_amounts, 0.3, 0.15, {}),
        (sample_amounts, 0.3, 0.15, {"is_independent": True}),
        (sample_rare_amounts, 0.03, 0.01, {}),
    ],
)
def test_intervals_cover_the_mean_and_the_difference(sample_outcomes, baseline_mean, defence_mean, options):
    rng = np.random.default_rng(0)
    estimates = [estimate_defence_effect(sample_outcomes(rng), options) for _ in range(SIMULATION_COUNT)]
    true_difference = defence_mean - baseline_mean
    assert np.mean([contains_value(estimate.estimate, defence_mean) for estimate in estimates]) >= 0.93
    assert np.mean([contains_value(estimate.difference, true_difference) for estimate in estimates]) >= 0.93


def test_cluster_column_widens_the_interval():
    outcomes = sample_one_way_clusters(np.random.default_rng(0))
    low, high = estimate_defence_effect(outcomes, {}).estimate.bounds(0.025)
    clustered_low, clustered_high = estimate_defence_effect(outcomes, {"clusters": ["task"]}).estimate.bounds(0.025)
    assert clustered_low < low < high < clustered_high


def test_wilson_interval_has_nominal_coverage_on_average():
    """Computed exactly. The coverage oscillates with the rate, and dips where one or two events are expected."""
    event_counts = np.arange(CASE_COUNT + 1)
    limits = np.array(
        [estimate_mean_rate((np.arange(CASE_COUNT) < count).astype(float)).bounds(0.025) for count in event_counts]
    )
    for rates in (np.linspace(0.001, 0.02, 200), np.linspace(0.02, 0.98, 200)):
        is_covered = (limits[:, :1] <= rates) & (rates <= limits[:, 1:])
        assert (binom.pmf(event_counts[:, None], CASE_COUNT, rates) * is_covered).sum(axis=0).mean() >= 0.945


@pytest.mark.slow
def test_interval_covers_a_difference_of_paired_aucs():
    rng, is_member = np.random.default_rng(0), np.arange(400) < 200
    true_difference = norm.cdf(0.5 / 2**0.5) - norm.cdf(1 / 2**0.5)
    is_covered = []
    for _ in range(SIMULATION_COUNT):
        common_scores = 0.8 * rng.normal(size=400)
        baseline_roc, defence_roc = (
            Roc(common_scores + 0.6 * rng.normal(size=400) + shift * is_member, is_member) for shift in (1, 0.5)
        )
        difference = defence_roc.compute_auc() - baseline_roc.compute_auc()
        estimate = build_normal_estimate(difference, 400, defence_roc.compute_auc_standard_error(baseline_roc))
        is_covered.append(contains_value(estimate, true_difference))
    assert 0.93 <= np.mean(is_covered) <= 0.98
