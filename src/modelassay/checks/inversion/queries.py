"""Black-box inversion. Each prediction scores every class, so all classes share one query budget."""

import numpy as np

from modelassay.checks.inversion.prior import GaussianPrior
from modelassay.core.arrays import Floats, Ints
from modelassay.data.records import Records, concatenate_records
from modelassay.data.synthetic import sample_marginals
from modelassay.models.oracle import Oracle

_ELITE_SIZE = 30


def invert_by_regression(
    oracle: Oracle,
    prior: GaussianPrior,
    initial_latents: Floats,
    *,
    target_labels: Ints,
    step_norm: float,
    rng: np.random.Generator,
) -> Floats:
    """Estimate each class's gradient by linear regression on samples of `prior`, and take one step along it.

    Args:
        oracle: The model. Its whole remaining budget is used.
        prior: Decodes latent vectors to records.
        initial_latents: Shape (attempt_count, latent_size).
        target_labels: The class index of each attempt.
        step_norm: The length of the step.
        rng: Draws the queries.

    Returns:
        The latent vectors after the step.
    """
    latents = rng.normal(size=(oracle.remaining_budget, initial_latents.shape[1]))
    oracle.query_model(prior.decode_latents(latents))
    log_scores = np.log(oracle.get_query_log().scores + 1e-3)
    centered_scores = log_scores - log_scores.mean(axis=1, keepdims=True)
    gradients = np.linalg.lstsq(latents - latents.mean(axis=0), centered_scores, rcond=None)[0].T
    directions = gradients / np.maximum(np.linalg.norm(gradients, axis=1, keepdims=True), 1e-9)
    return np.asarray(initial_latents + step_norm * directions[target_labels])


def invert_by_selection(
    oracle: Oracle, attacker_records: Records, *, attempts_per_class: int, rng: np.random.Generator
) -> Records:
    """Return the `attempts_per_class` highest-scoring queries of each class, in class order.

    Half of the budget is used on samples of the marginal distributions of `attacker_records`, and the other half on
    samples of the marginals of each class's best queries.
    """
    class_count = len(attacker_records.spec.classes or ())

    def select_top_queries(count: int) -> list[Records]:
        query_log = oracle.get_query_log()
        ranking = np.argsort(-query_log.scores, axis=0, kind="stable")[np.arange(count) % len(query_log.scores)]
        return [query_log.queries.select_rows(ranking[:, label]) for label in range(class_count)]

    oracle.query_model(sample_marginals(attacker_records, oracle.remaining_budget // 2, rng))
    class_budget = max(1, oracle.remaining_budget // class_count)
    refined_queries = [sample_marginals(elite, class_budget, rng) for elite in select_top_queries(_ELITE_SIZE)]
    oracle.query_model(concatenate_records(refined_queries))
    return concatenate_records(select_top_queries(attempts_per_class))
