"""Cheaper variants of the audit's two costliest searches, for tests that do not assert on their strength."""

from contextlib import contextmanager
from unittest.mock import patch

from modelassay.checks.extraction import learners
from modelassay.training import search

_SMALL_ITERATION_COUNT = 4


def _shrink_builder(build_estimator):
    def build_small_estimator(family, inputs):
        estimator = build_estimator(family, inputs)
        if family == "linear":
            return estimator
        names = [name for name in estimator.get_params() if name.endswith(("max_iter", "n_estimators"))]
        return estimator.set_params(**dict.fromkeys(names, _SMALL_ITERATION_COUNT))

    return build_small_estimator


@contextmanager
def shrink_surrogates():
    """Give the nonlinear surrogates, and poisoning's clean baselines, few trees or epochs. Every learner still runs."""
    with (
        patch.object(learners, "_build_classifier", _shrink_builder(learners._build_classifier)),
        patch.object(learners, "_build_regressor", _shrink_builder(learners._build_regressor)),
    ):
        yield


@contextmanager
def limit_proxy_families(*families):
    """Search only `families` for a proxy trainer."""
    list_trainers = search.list_proxy_trainers

    def list_limited_trainers(members, target_scores, requested_families=None):
        return list_trainers(members, target_scores, families)

    with patch.object(search, "list_proxy_trainers", list_limited_trainers):
        yield
