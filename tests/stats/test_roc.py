import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import norm
from sklearn.metrics import roc_auc_score, roc_curve
from statsmodels.stats.nonparametric import rank_compare_2indep

from modelassay.stats.roc import Roc

TIED_SCORES = st.lists(st.integers(0, 12), min_size=2, max_size=60)


def build_roc(members, non_members, group_ids=None):
    is_member = np.arange(len(members) + len(non_members)) < len(members)
    return Roc(np.concatenate([members, non_members]).astype(float), is_member, group_ids)


@given(TIED_SCORES, TIED_SCORES, st.floats(0.001, 0.9))
def test_auc_and_tpr_agree_with_scikit_learn_under_ties(members, non_members, fpr):
    roc = build_roc(members, non_members)
    fprs, tprs, _ = roc_curve(roc.is_member, roc.scores, drop_intermediate=False)
    assert roc.compute_auc() == pytest.approx(roc_auc_score(roc.is_member, roc.scores))
    assert roc.compute_tpr(fpr) == pytest.approx(tprs[fprs <= fpr + 1e-12].max())


@given(TIED_SCORES, TIED_SCORES)
def test_percentiles_preserve_the_curve(members, non_members):
    roc = build_roc(members, non_members)
    rescaled = Roc(roc.compute_percentiles(), roc.is_member)
    assert (rescaled.compute_auc(), rescaled.compute_curve()) == (roc.compute_auc(), roc.compute_curve())


def test_standard_error_agrees_with_statsmodels():
    rng = np.random.default_rng(0)
    members, non_members = rng.normal(1, size=300).round(1), rng.normal(size=200).round(1)
    low, high = rank_compare_2indep(members, non_members, use_t=False).conf_int()
    roc = build_roc(members, non_members)
    assert roc.compute_auc_standard_error() == pytest.approx((high - low) / 2 / norm.ppf(0.975))
    assert (roc.estimate_auc().low, roc.estimate_auc().high) == pytest.approx((low, high), abs=0.005)


def test_constant_scores_give_chance_auc_and_zero_tpr():
    roc = build_roc(np.ones(500), np.ones(500))
    assert (roc.estimate_auc().value, roc.estimate_tpr(0.01).value) == (0.5, 0)


def test_perfect_separation_still_has_an_interval():
    assert 0.7 < build_roc(np.arange(20) + 100, np.arange(20)).estimate_auc().low < 0.95


def test_tpr_is_unavailable_with_too_few_non_members():
    estimate = build_roc(np.arange(5000), np.arange(500)).estimate_tpr(0.001)
    assert estimate.value is None
    assert "2,000 non-members" in estimate.reason


@pytest.mark.slow
@pytest.mark.parametrize(("n", "duplicate_count"), [(300, 1), (2000, 1), (500, 4)])
def test_intervals_have_nominal_coverage_with_an_estimated_threshold(n, duplicate_count):
    rng, is_covered = np.random.default_rng(1), []
    for _ in range(200):
        members, non_members = (
            np.repeat(rng.normal(1.5, size=n), duplicate_count),
            np.repeat(rng.normal(size=n), duplicate_count),
        )
        roc = build_roc(members, non_members, np.repeat(np.arange(2 * n), duplicate_count))
        auc, tpr = roc.estimate_auc(), roc.estimate_tpr(0.01)
        is_covered.append(
            (auc.low <= norm.cdf(1.5 / 2**0.5) <= auc.high, tpr.low <= norm.sf(norm.isf(0.01) - 1.5) <= tpr.high)
        )
    assert np.mean(is_covered, axis=0).min() >= 0.92
