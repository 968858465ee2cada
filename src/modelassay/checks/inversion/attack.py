"""Reconstructing each class, and testing whether an independent evaluation classifier recognizes the result."""

from dataclasses import dataclass, replace

import numpy as np

from modelassay.checks.base import CheckOutput
from modelassay.checks.context import AuditContext
from modelassay.checks.inversion.config import InversionConfig
from modelassay.checks.inversion.prior import GaussianPrior, has_numeric_features
from modelassay.checks.inversion.queries import invert_by_regression, invert_by_selection
from modelassay.checks.inversion.reconstructions import render_reconstructions
from modelassay.checks.inversion.result import InversionMethod, InversionResult
from modelassay.core.arrays import Floats, Ints, create_rng, sample_groups
from modelassay.core.errors import InputError
from modelassay.data.records import Records
from modelassay.data.synthetic import sample_marginals
from modelassay.models.base import Target
from modelassay.models.capabilities import Differentiable
from modelassay.models.oracle import Oracle
from modelassay.stats.estimates import estimate_mean_rate
from modelassay.stats.interval import IntervalEstimate
from modelassay.stats.rates import estimate_rate
from modelassay.training.base import Predictor
from modelassay.training.proxies import ProxyTrainer

_ATTEMPTS_PER_CLASS = 10
_MAX_RECORD_COUNT = 10_000
_INITIAL_LATENT_SCALE, _MAX_LATENT_NORM = 0.3, 4.0
"""In standard deviations of the prior: how much the attempts differ, and how far from the mean they may move."""
_MIN_EVALUATOR_SKILL = 0.5


@dataclass(frozen=True, kw_only=True)
class _Reconstructions:
    """Each method's reconstructions, and as many samples of the attacker's prior, which do not use the model."""

    by_method: dict[InversionMethod, Records]
    prior_samples: Records


def run_model_inversion(context: AuditContext, config: InversionConfig) -> CheckOutput[InversionResult]:
    """Reconstruct each class, and return the result with the best method's reconstructions as a private file.

    Raises:
        InputError: The model is a regressor.
    """
    splits, rng = context.splits, create_rng(context.seed, "inversion")
    if (classes := splits.members.records.spec.classes) is None:
        raise InputError("The inversion check reconstructs a class, and a regressor has none. Remove that check.")
    attacker_records, held_out_records = (
        split.records.select_rows(sample_groups(split.group_ids, _MAX_RECORD_COUNT, rng))
        for split in (splits.attacker, splits.held_out)
    )
    class_count = len(classes)
    target_labels = np.repeat(np.arange(class_count), _ATTEMPTS_PER_CLASS)
    with context.executor.progress("Reconstructing each class", 1):
        evaluator = ProxyTrainer("extra trees").fit(held_out_records, context.seed)
        reconstructions = _reconstruct_classes(
            context.target, attacker_records, target_labels, budget=config.budget, rng=rng
        )

    success_rates = {
        method: _compute_success_rates(evaluator, records, target_labels)
        for method, records in reconstructions.by_method.items()
    }
    best_method = max(success_rates, key=lambda method: success_rates[method].mean())
    success = estimate_mean_rate(success_rates[best_method]).to_interval()
    advantage = success.transform_scale(lambda rate: max(0.0, _adjust_for_chance(rate, class_count)))
    prior_labels = evaluator.predict_labels(reconstructions.prior_samples)
    baseline_rates = np.bincount(prior_labels, minlength=class_count) / len(prior_labels)

    true_labels = attacker_records.labels
    is_correct = evaluator.predict_labels(attacker_records) == true_labels
    balanced_accuracy = float(np.mean([is_correct[true_labels == label].mean() for label in np.unique(true_labels)]))
    # A weak evaluation classifier can only underestimate the advantage, so a high advantage remains valid.
    if max(_adjust_for_chance(balanced_accuracy, class_count), advantage.value or 0) < _MIN_EVALUATOR_SKILL:
        advantage = IntervalEstimate.build_unavailable(
            "indeterminate: the evaluation classifier is too inaccurate on real records"
        )
    result = InversionResult(
        success=success,
        baseline=estimate_mean_rate(baseline_rates).to_interval(),
        advantage=advantage,
        judge_accuracy=estimate_rate(is_correct),
        method=best_method,
        queries=config.budget,
    )
    best_records = replace(reconstructions.by_method[best_method], labels=target_labels)
    return CheckOutput(result, private_files=render_reconstructions(best_records))


def _reconstruct_classes(
    target: Target, attacker_records: Records, target_labels: Ints, *, budget: int, rng: np.random.Generator
) -> _Reconstructions:
    """Reconstruct one record for each of `target_labels`, by each method that the features and the target allow."""
    oracle = Oracle(target, budget)
    if not has_numeric_features(attacker_records):
        prior_samples = sample_marginals(attacker_records, len(target_labels), rng)
        records = invert_by_selection(oracle, attacker_records, attempts_per_class=_ATTEMPTS_PER_CLASS, rng=rng)
        return _Reconstructions(by_method={"queries": records}, prior_samples=prior_samples)

    prior = GaussianPrior(attacker_records)
    prior_latents = rng.normal(size=(len(target_labels), len(prior.components)))
    initial_latents = _INITIAL_LATENT_SCALE * prior_latents
    query_latents = invert_by_regression(
        oracle, prior, initial_latents, target_labels=target_labels, step_norm=_MAX_LATENT_NORM, rng=rng
    )
    by_method: dict[InversionMethod, Records] = {}
    if model := target.get_capability(Differentiable):
        from modelassay.checks.inversion.gradients import invert_by_gradients

        gradient_latents = invert_by_gradients(
            model, prior, initial_latents, target_labels=target_labels, max_norm=_MAX_LATENT_NORM
        )
        if gradient_latents is not None:
            by_method["gradients"] = prior.decode_latents(gradient_latents)
    by_method["queries"] = prior.decode_latents(query_latents)
    return _Reconstructions(by_method=by_method, prior_samples=prior.decode_latents(prior_latents))


def _compute_success_rates(evaluator: Predictor, records: Records, target_labels: Ints) -> Floats:
    """Return for each class the fraction of its reconstructions that `evaluator` assigns to it."""
    is_recognized = evaluator.predict_labels(records) == target_labels
    return np.asarray(is_recognized.reshape(-1, _ATTEMPTS_PER_CLASS).mean(axis=1))


def _adjust_for_chance(rate: float, class_count: int) -> float:
    """Rescale `rate` so that random guessing gives 0: every record is assigned to one of `class_count` classes."""
    chance_rate = 1 / class_count
    return (rate - chance_rate) / (1 - chance_rate)
