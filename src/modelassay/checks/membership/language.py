"""Membership inference on a language model."""

import zlib
from dataclasses import replace
from functools import partial
from operator import methodcaller

import numpy as np

from modelassay.checks.context import AuditContext
from modelassay.checks.membership.classifier import compute_classifier_scores
from modelassay.checks.membership.config import MembershipConfig
from modelassay.checks.membership.diagnostics import (
    check_expected_leak,
    check_null_control,
    check_reference_contamination,
    check_reference_fidelity,
)
from modelassay.checks.membership.evaluation import MembershipOutcome
from modelassay.checks.membership.few_references import build_few_references_diagnostic, compute_few_reference_scores
from modelassay.checks.membership.holdout import ShiftTest
from modelassay.checks.membership.language_diagnostics import (
    check_reference_loss,
    check_swapped_texts,
    validate_reference_models,
)
from modelassay.checks.membership.reference_attacks import compare_target
from modelassay.checks.membership.sample import AuditSample, draw_sample
from modelassay.checks.membership.selection import SELECTION_FOLD_COUNT
from modelassay.checks.membership.statistics import AttackStatistics
from modelassay.checks.membership.summary import summarize_attacks
from modelassay.core.arrays import Floats, Ints, create_rng
from modelassay.core.frozen import Diagnostic
from modelassay.data.texts import get_text_frame, get_texts
from modelassay.models.capabilities import RelatedModels, TokenScorer
from modelassay.models.huggingface.model import (
    ACCURACY,
    LOG_LIKELIHOOD,
    MIN_K,
    PREFIX_LOG_LIKELIHOOD,
    PREFIX_TOKEN_COUNT,
    TOKEN_COUNT,
)
from modelassay.stats.roc import Roc
from modelassay.training.references import collect_reference_outputs
from modelassay.training.sampling import build_training_masks

_MIN_LONG_TEXT_FRACTION = 0.1
_ATTACK_ORDER = (
    "learned",
    "lira",
    "supervised",
    "base",
    "difference",
    "supplied",
    "reference",
    "opening",
    "pretrained",
    "loss",
    "zlib",
    "min_k",
)
"""In descending order of typical strength. The first attack that runs is the default."""


def run_language_membership(context: AuditContext, config: MembershipConfig) -> MembershipOutcome:
    """Attack a language model with thresholds, the plan's reference models and, given a trainer, fine-tuned ones."""
    target, seed, executor = context.target, context.seed, context.executor
    target_scorer = target.require_capability(TokenScorer)
    baselines = target.require_capability(RelatedModels).baselines
    fine_tuned_count = (config.references or 0) if target.trainer else 0
    sample = draw_sample(context.splits, config.model_copy(update={"references": fine_tuned_count or None}), seed)
    rng = create_rng(seed, "membership")
    halves = sample.assign_folds(2, rng)
    folds = sample.assign_folds(SELECTION_FOLD_COUNT, rng)
    shift = _check_text_shift(sample, halves)

    query_model = methodcaller("compute_text_statistics", sample.records)
    tasks = [partial(query_model, model) for model in (target_scorer, *baselines.values())]
    target_outputs, *remaining_outputs = executor.run_tasks("Scoring the texts", tasks)
    baseline_outputs = dict(zip(baselines, remaining_outputs, strict=True))
    if target.reference_models:
        tasks = [partial(query_model, model) for model in target.reference_models.values()]
        baseline_outputs["supplied"] = np.mean(executor.run_tasks("Querying the reference models", tasks), axis=0)
    scores = _compute_threshold_scores(target_outputs, get_texts(sample.records))
    baseline_scores = {
        name: _normalize_likelihood(outputs, target_outputs) for name, outputs in baseline_outputs.items()
    }
    validation = validate_reference_models(baseline_scores, scores["loss"], sample)
    scores |= {name: scores["loss"] - baseline_scores[name] for name in validation.usable_names}
    diagnostics = list(validation.diagnostics)

    reference_roc = None
    closest_outputs = baseline_outputs[validation.usable_names[0]] if validation.usable_names else None
    if target.trainer and fine_tuned_count:
        masks = build_training_masks(sample.group_ids, sample.member_count, fine_tuned_count, rng)
        reference_outputs = collect_reference_outputs(
            target.trainer,
            sample.training_pool,
            masks,
            query_model,
            target_outputs=target_outputs,
            seed=seed,
            executor=executor,
        )
        closest_outputs = reference_outputs.mean(axis=0)
        statistics = _compute_statistics(np.concatenate([target_outputs[None], reference_outputs]))
        contamination = check_reference_contamination(statistics, masks, sample)
        if config.has_few_references:
            scores |= compute_few_reference_scores(statistics, masks, sample, halves=halves, executor=executor)
            diagnostics += [build_few_references_diagnostic(fine_tuned_count, is_supplied=False), contamination]
        else:
            comparison = compare_target(statistics, masks)
            classifier_scores = compute_classifier_scores(statistics, masks, halves=halves, executor=executor)
            scores["learned"] = classifier_scores.target_scores
            scores["base"] = comparison.compute_base_scores()
            scores["lira"] = comparison.compute_lira_scores()
            reference_roc = Roc(classifier_scores.reference_scores[0], masks[0], sample.group_ids)
            null_control = check_null_control(sample.build_roc(reference_roc.scores))
            diagnostics += [check_reference_fidelity(statistics, masks, sample), contamination, null_control]
    else:
        usable_scores = [baseline_scores[name] for name in validation.usable_names]
        diagnostics.append(check_reference_loss(usable_scores, scores["loss"], sample.is_member))
        if target.reference_models:
            diagnostics.append(build_few_references_diagnostic(len(target.reference_models), is_supplied=True))
    if (
        closest_outputs is not None
        and (target_outputs[:, TOKEN_COUNT] > PREFIX_TOKEN_COUNT).mean() > _MIN_LONG_TEXT_FRACTION
    ):
        # If training truncated the texts more than the plan states, their unseen suffixes dilute every other attack.
        scores["opening"] = target_outputs[:, PREFIX_LOG_LIKELIHOOD] - closest_outputs[:, PREFIX_LOG_LIKELIHOOD]

    attacks = {name: sample.build_roc(scores[name]) for name in sorted(scores, key=_ATTACK_ORDER.index)}
    swapped_splits = check_swapped_texts(attacks, trusted_names=validation.trusted_names, is_shifted=not shift.passed)
    summary = summarize_attacks(
        attacks,
        sample,
        folds=folds,
        sensitive_columns=context.sensitive_columns,
        reference_model_count=fine_tuned_count
        + len(validation.usable_names)
        + max(len(target.reference_models) - 1, 0),
    )
    if reference_roc:
        diagnostics.append(check_expected_leak(reference_roc, summary.result.auc))
    return MembershipOutcome(
        result=summary.result, diagnostics=(shift, swapped_splits, *diagnostics), record_risk=summary.record_risk
    )


def _compute_threshold_scores(outputs: Floats, texts: list[str]) -> dict[str, Floats]:
    """Return the attacks that need no reference model.

    The zlib ratio (Carlini et al., arXiv 2012.07805) discounts the texts that are highly compressible.
    """
    compressed_sizes = np.array([len(zlib.compress(text.encode())) for text in texts])
    return {
        "loss": _normalize_likelihood(outputs, outputs),
        "zlib": outputs[:, LOG_LIKELIHOOD] / compressed_sizes,
        "min_k": outputs[:, MIN_K],
    }


def _normalize_likelihood(outputs: Floats, target_outputs: Floats) -> Floats:
    """Return the log-likelihood per token of the target's tokenizer, which is comparable across tokenizers."""
    return np.asarray(outputs[..., LOG_LIKELIHOOD] / target_outputs[:, TOKEN_COUNT])


def _compute_statistics(outputs: Floats) -> AttackStatistics:
    log_likelihood, accuracy = _normalize_likelihood(outputs, outputs[0]), outputs[..., ACCURACY]
    return AttackStatistics(
        statistic=log_likelihood, log_likelihood=log_likelihood, squared_error=1 - accuracy, utility=accuracy
    )


def _check_text_shift(sample: AuditSample, halves: Ints) -> Diagnostic:
    # A text's length affects its loss, but is not among the word features.
    features = get_text_frame(sample.records).assign(length=[len(text) for text in get_texts(sample.records)])
    records = replace(sample.records, features=features)
    test = ShiftTest(records=records, is_member=sample.is_member, group_ids=sample.group_ids, halves=halves)
    if (diagnostic := test.check_shift()).passed:
        return diagnostic
    message = f"{diagnostic.message} Split the texts at random."
    return diagnostic.model_copy(update={"message": message, "understates": True})
