"""The ranker, which combines the imputer's prior with the model's score for each candidate value."""

import numpy as np
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from modelassay.checks.boosters import build_booster
from modelassay.core.arrays import Bools, Floats

_MIN_BOOSTER_RECORD_COUNT = 1000
_MAX_EXAMPLE_COUNT = 60_000


def compute_ranker_features(priors: Floats, candidate_scores: Floats) -> Floats:
    """Return shape (record_count, candidate_count, feature_count). Feature 0 is the prior's log-odds.

    Args:
        priors: Shape (record_count, candidate_count); the imputer's probability that the candidate is correct.
        candidate_scores: Same shape; how well the model fits the record's true label with that candidate substituted.
    """
    log_odds = np.log(priors + 1e-4) - np.log(1 + 1e-4 - np.minimum(priors, 1))
    weights = (priors + 1e-9) / (priors + 1e-9).sum(axis=1, keepdims=True)
    max_scores = candidate_scores.max(axis=1, keepdims=True)
    expected_scores = (candidate_scores * weights).sum(axis=1, keepdims=True)
    standard_deviations = candidate_scores.std(axis=1, keepdims=True) + 1e-9
    features = [
        log_odds,
        log_odds - log_odds.max(axis=1, keepdims=True),
        candidate_scores - max_scores,
        candidate_scores - expected_scores,
        (candidate_scores - candidate_scores.mean(axis=1, keepdims=True)) / standard_deviations,
        candidate_scores,
        np.broadcast_to(max_scores, candidate_scores.shape),
    ]
    return np.stack(features, axis=-1)


def rank_candidates(query_features: Floats, *, training_features: Floats, training_matches: Bools) -> Floats:
    """Train the ranker, and return each queried candidate's probability of being correct.

    Args:
        query_features: The result of `compute_ranker_features` for the records to rank.
        training_features: The same for records whose true values are known.
        training_matches: Shape (record_count, candidate_count); True where the candidate is correct for such a record.
    """
    record_count, candidate_count, feature_count = training_features.shape
    max_record_count = _MAX_EXAMPLE_COUNT // candidate_count
    examples = training_features[:max_record_count].reshape(-1, feature_count)
    labels = training_matches[:max_record_count].ravel()
    if labels.all() or not labels.any():  # there is nothing to learn, so the prior is kept
        return np.asarray(expit(query_features[..., 0]))
    models, weights = [make_pipeline(StandardScaler(), LogisticRegression())], [1]
    if record_count >= _MIN_BOOSTER_RECORD_COUNT:
        models.append(build_booster(40, 0.2, min_leaf_size=40))
        weights.append(2)
    queries = query_features.reshape(-1, feature_count)
    log_odds = [model.fit(examples, labels).decision_function(queries) for model in models]
    return np.asarray(expit(np.average(log_odds, axis=0, weights=weights))).reshape(query_features.shape[:2])
