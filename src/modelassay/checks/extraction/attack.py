"""Extraction of a classifier or regressor within a query budget, compared with a no-query baseline."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from modelassay.checks.extraction.campaigns.defence import QueryDefence
from modelassay.checks.extraction.campaigns.runner import CampaignRunner
from modelassay.checks.extraction.campaigns.surrogate_cache import SurrogateCache
from modelassay.checks.extraction.config import ExtractionConfig
from modelassay.checks.extraction.fidelity import FidelityEvaluator
from modelassay.checks.extraction.learners import build_learners
from modelassay.checks.extraction.result import Agreements, Attempt, CurvePoint, ExtractionResult
from modelassay.checks.extraction.selection import AttackCandidate, Candidate, SurrogateSelector, select_best_candidate
from modelassay.checks.extraction.strategies import Attacker, StrategyName
from modelassay.checks.extraction.surrogates import SurrogateTrainingError, SurrogateTrainingSet
from modelassay.core.arrays import create_rng, sample_groups
from modelassay.data.featurization import Featurizer
from modelassay.data.records import Records
from modelassay.data.splits import Split, Splits
from modelassay.data.synthetic import sample_perturbed_records
from modelassay.models.base import Target
from modelassay.models.http.campaign_patterns import QueryType
from modelassay.models.oracle import Oracle, QueryLog
from modelassay.stats.rates import estimate_rate
from modelassay.training.executor import Executor

_MAX_VALIDATION_SIZE = 4000
_MAX_TEST_SIZE = 20_000
_MAX_ATTACKER_RECORDS_PER_QUERY = 8
_SHORTLISTED_LEARNER_COUNT = 2
"""This many learners, the best on in-distribution queries, are also fitted on the other strategies' queries."""
_CURVE_FRACTIONS = (1, 1 / 2, 1 / 4, 1 / 8, 1 / 16)
_MIN_CURVE_QUERY_COUNT = 20


def run_model_extraction(
    target: Target, splits: Splits, config: ExtractionConfig, *, defence: QueryDefence, seed: int, executor: Executor
) -> tuple[ExtractionResult, Agreements]:
    """Train surrogates with several learners and query strategies, then replay the queries against `defence`.

    Returns:
        The result for the surrogate with the best validation score, and its per-record agreement on the test set.
    """
    rng = create_rng(seed, "extraction")
    label_count = config.baseline_labels or config.budget
    selector = _build_selector(target, splits.attacker, budget=config.budget, label_count=label_count, rng=rng)
    attacker_records, featurizer = selector.attacker.records, selector.attacker.featurizer
    labelled_records = attacker_records.select_rows(np.arange(min(label_count, len(attacker_records))))
    candidates, baseline = _train_candidates(selector, labelled_records, seed, executor)
    best = select_best_candidate(candidates)
    assert best.surrogate and baseline.surrogate

    test_split = splits.held_out.select_rows(sample_groups(splits.held_out.group_ids, _MAX_TEST_SIZE, rng))
    evaluator = FidelityEvaluator.from_split(test_split, target, featurizer)
    measure_point = partial(
        _measure_curve_point,
        best=best,
        baseline=baseline,
        labelled_records=labelled_records,
        featurizer=featurizer,
        evaluator=evaluator,
    )
    tasks = [partial(measure_point, fraction) for fraction in _CURVE_FRACTIONS]
    curve = [point for point in reversed(executor.run_tasks("Measuring surrogate agreement", tasks)) if point]
    agreement = evaluator.compute_agreement(best.surrogate)
    result = ExtractionResult(
        **dict(curve[-1]),
        advantage_over_no_labels=evaluator.estimate_mea(agreement, evaluator.compute_constant_agreement()),
        baseline_labels=len(labelled_records),
        tolerance=evaluator.tolerance,
        strategy=best.strategy,
        surrogate_learner=best.learner.name,
        baseline_learner=baseline.learner.name,
        attempts=[
            Attempt(
                strategy=candidate.strategy,
                learner=candidate.learner.name,
                agreement=candidate.validation_score if candidate.surrogate else None,
            )
            for candidate in candidates
        ],
        curve=curve,
    )

    best_on_labels = select_best_candidate(candidate for candidate in candidates if not candidate.learner.uses_scores)
    surrogates = SurrogateCache(
        selector=selector,
        evaluator=evaluator,
        best_learner=best.learner,
        best_label_learner=best_on_labels.learner,
        baseline_learner=baseline.learner,
        labelled_records=labelled_records,
    )
    surrogates.store_agreement(best.query_log, agreement)
    campaign_runner = CampaignRunner(
        defence=defence,
        config=config,
        seed=seed,
        surrogates=surrogates,
        query_logs=_collect_campaign_queries(selector, candidates, rng),
        benign_records=test_split.records,
        unguarded_agreement=agreement,
        baseline_agreement=evaluator.compute_agreement(baseline.surrogate),
    )
    return campaign_runner.run_campaigns(result, executor.progress)


def _build_selector(
    target: Target, attacker_split: Split, *, budget: int, label_count: int, rng: np.random.Generator
) -> SurrogateSelector:
    """Divide the attacker's records into a validation set and a shuffled pool for queries and labels."""
    validation_size = min(_MAX_VALIDATION_SIZE, len(attacker_split.records) // 4)
    is_validation = sample_groups(attacker_split.group_ids, validation_size, rng)
    max_pool_size = max(_MAX_ATTACKER_RECORDS_PER_QUERY * budget, label_count)
    pool = attacker_split.records.select_rows(rng.permutation(np.flatnonzero(~is_validation))[:max_pool_size])
    featurizer = Featurizer(pool)
    return SurrogateSelector(
        target=target,
        attacker=Attacker(records=pool, featurizer=featurizer, rng=rng),
        validation_evaluator=FidelityEvaluator.from_split(
            attacker_split.select_rows(is_validation), target, featurizer
        ),
        budget=budget,
    )


def _train_candidates(
    selector: SurrogateSelector, labelled_records: Records, seed: int, executor: Executor
) -> tuple[list[AttackCandidate], Candidate]:
    """Return every candidate surrogate, and the baseline that best predicts the ground-truth labels."""
    target, featurizer = selector.target, selector.attacker.featurizer
    class_count = len(labelled_records.spec.classes or ())
    has_scores = target.output_type in ("probabilities", "margins")
    learners = build_learners(target.trainer, class_count=class_count, has_scores=has_scores, seed=seed)

    query_log = selector.collect_queries("natural", selector.attacker)
    query_set = SurrogateTrainingSet.from_query_log(query_log, featurizer)
    ground_truth_set = SurrogateTrainingSet.from_ground_truth(labelled_records, featurizer)
    tasks = [partial(selector.train_candidate, learner, query_set) for learner in learners]
    tasks += [
        partial(selector.train_candidate, learner, ground_truth_set) for learner in learners if not learner.uses_scores
    ]
    fits = executor.run_tasks("Training surrogate and baseline models", tasks)
    candidates = [
        AttackCandidate(**vars(fit), strategy="natural", query_log=query_log) for fit in fits[: len(learners)]
    ]
    baseline = select_best_candidate(fits[len(learners) :])

    ranking = sorted(candidates, key=lambda candidate: -candidate.validation_score)
    shortlist = [candidate.learner for candidate in ranking[:_SHORTLISTED_LEARNER_COUNT]]
    strategies: list[StrategyName] = ["uncertainty", "boundary", "marginals"] if class_count else ["marginals"]
    strategy_tasks = [partial(selector.run_strategy, strategy, shortlist, seed) for strategy in strategies]
    for strategy_candidates in executor.run_tasks("Running other query strategies", strategy_tasks):
        candidates += strategy_candidates
    return candidates, baseline


def _measure_curve_point(
    fraction: float,
    *,
    best: AttackCandidate,
    baseline: Candidate,
    labelled_records: Records,
    featurizer: Featurizer,
    evaluator: FidelityEvaluator,
) -> CurvePoint | None:
    """Evaluate both models after refitting on the first `fraction` of the queries, and at most as many labels."""
    query_count = round(fraction * len(best.query_log.queries))
    surrogate, baseline_model = best.surrogate, baseline.surrogate
    if fraction < 1:
        if query_count < _MIN_CURVE_QUERY_COUNT:
            return None
        query_log = best.query_log.take_first(query_count)
        labelled_subset = labelled_records.select_rows(np.arange(min(query_count, len(labelled_records))))
        try:
            surrogate = best.learner.fit(SurrogateTrainingSet.from_query_log(query_log, featurizer))
            baseline_model = baseline.learner.fit(SurrogateTrainingSet.from_ground_truth(labelled_subset, featurizer))
        except SurrogateTrainingError:
            return None
    assert surrogate and baseline_model
    agreement, baseline_agreement = evaluator.compute_agreement(surrogate), evaluator.compute_agreement(baseline_model)
    return CurvePoint(
        queries=query_count,
        mea=evaluator.estimate_mea(agreement, baseline_agreement),
        surrogate_agreement=estimate_rate(agreement, evaluator.group_ids),
        baseline_agreement=estimate_rate(baseline_agreement, evaluator.group_ids),
    )


def _collect_campaign_queries(
    selector: SurrogateSelector, candidates: Sequence[AttackCandidate], rng: np.random.Generator
) -> dict[QueryType, QueryLog]:
    """Return the queries that each type of campaign replays."""
    records = selector.attacker.records
    # A natural campaign sends only real records, because a detector would flag any synthetic ones among them.
    real_record_strategies = ("natural", "uncertainty") if len(records) >= selector.budget else ("natural",)
    best_natural = select_best_candidate(
        candidate for candidate in candidates if candidate.strategy in real_record_strategies
    )
    query_logs: dict[QueryType, QueryLog] = {
        "natural": best_natural.query_log.take_first(len(records)),
        "synthetic": next(candidate.query_log for candidate in candidates if candidate.strategy == "marginals"),
    }
    # The best attack is always replayed, or a guard would get credit for stopping queries that were never sent.
    best_query_log = select_best_candidate(candidates).query_log
    if best_query_log.queries.compute_digest() not in {log.queries.compute_digest() for log in query_logs.values()}:
        query_logs["adaptive"] = best_query_log
    if perturbed_records := sample_perturbed_records(records, selector.budget, rng):
        oracle = Oracle(selector.target, selector.budget)
        oracle.query_model(perturbed_records)
        query_logs["perturbed"] = oracle.get_query_log()
    return query_logs
