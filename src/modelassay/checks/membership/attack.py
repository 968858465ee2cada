"""Membership inference on a classifier or regressor: selecting a valid basis and a trainer that reproduces it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import numpy as np

from modelassay.checks.membership import holdout
from modelassay.checks.membership.config import MembershipConfig
from modelassay.checks.membership.design import AttackDesign, TrainingInputs, build_holdout_design, build_resplit_design
from modelassay.checks.membership.diagnostics import (
    check_reference_contamination,
    check_swapped_splits,
    check_trainer_uses_records,
    validate_member_fit,
)
from modelassay.checks.membership.distillation import compute_student_features, select_distillation_trainer
from modelassay.checks.membership.evaluation import AttackEvaluator, Evaluator, MembershipOutcome, ReferenceModels
from modelassay.checks.membership.few_references import (
    FewReferenceEvaluator,
    FewReferences,
    query_supplied_models,
    validate_resplit,
)
from modelassay.checks.membership.fidelity import (
    Fidelity,
    check_leak_direction,
    has_similar_ranking,
    measure_fidelity,
    measure_refit_fidelity,
)
from modelassay.checks.membership.reference_attacks import compare_target
from modelassay.checks.membership.result import Basis, MembershipResult
from modelassay.checks.membership.slices import AUC_TOLERANCE
from modelassay.checks.membership.statistics import AttackStatistics, calibrate_statistics
from modelassay.checks.membership.trainers import (
    build_fidelity_diagnostic,
    build_trainer_search,
    find_trainer,
    verify_trainer,
)
from modelassay.core.arrays import Floats, create_rng
from modelassay.core.frozen import Diagnostic
from modelassay.data.splits import Splits
from modelassay.hardening import HardeningConfig
from modelassay.models.base import Target
from modelassay.stats.interval import IntervalEstimate
from modelassay.stats.limits import DIFFICULT_AUC, HIGH_CONFIDENCE_TPR, MATERIAL_AUC, SEVERE_AUC, SEVERE_TPR
from modelassay.training.base import ApproximableTrainer, Trainer
from modelassay.training.executor import Executor
from modelassay.training.sampling import LARGE_TRAINING_SIZE, build_training_masks
from modelassay.training.search import TrainerSearch, get_calibration_groups

_MAX_CLOSE_DISTANCE_RATIO = 1.12
_NEAR_LIMIT_MARGIN = 0.015
_MAX_REFIT_RATIO, _MAX_STRICT_REFIT_RATIO = 1.0, 0.5
"""A refit overrides a failed comparison with the reference models only up to this distance ratio."""


@dataclass(frozen=True, kw_only=True)
class _HoldoutSetup:
    """A holdout design and its shift test. `training_inputs` is None if the target has no trainer."""

    splits: Splits
    design: AttackDesign
    training_inputs: TrainingInputs | None
    shift: Diagnostic


@dataclass(frozen=True, kw_only=True)
class _ReferenceCandidate(ReferenceModels):
    """Reference models with their uncalibrated statistics, and their fidelity to the target."""

    statistics: AttackStatistics
    fidelity: Fidelity

    @property
    def sort_key(self) -> tuple[bool, float]:
        """Orders candidates from the highest fidelity to the lowest."""
        return not self.fidelity.passed, self.fidelity.distance_ratio


@dataclass(frozen=True, kw_only=True)
class MembershipAttack:
    """Trains the reference models for one target, and runs every attack against each of its hardenings.

    Attributes:
        target: The model, without output hardening.
        config: The plan's `[membership]` section.
        seed: The plan's seed.
        executor: Runs and caches the fits.
        sensitive_columns: The columns whose groups are measured separately.
        hardenings: The output hardening of each defence arm that serves `target`.
        is_conclusive: Returns whether a stronger attack could not change a result's rubric level. If set, the effort
            is adaptive: a conclusive result of reduced ensembles is kept, and the number of reference models is
            doubled for a result just below a limit.
    """

    target: Target
    config: MembershipConfig
    seed: int
    executor: Executor
    sensitive_columns: Sequence[str]
    hardenings: Sequence[HardeningConfig]
    is_conclusive: Callable[[MembershipResult], bool] | None

    def run(self, splits: Splits) -> list[MembershipOutcome]:
        """Return one outcome for each of `hardenings`."""
        diagnostics: list[Diagnostic] = []
        if splits.resplit_members:
            validate_resplit(self.target, self.config)
            if removal := holdout.remove_oversampling(splits.resplit_members, has_holdout=False):
                splits = replace(splits, resplit_members=removal.members)
                diagnostics.append(removal.diagnostic)
            trainer, fidelity = verify_trainer(self.target, self._build_search(splits))
            return self._run_resplit(splits, trainer, fidelity, diagnostics)

        setup = self._prepare_holdout(splits)
        if not setup.shift.passed and (removal := holdout.remove_oversampling(splits.members, has_holdout=True)):
            splits = replace(splits, members=removal.members)
            diagnostics.append(removal.diagnostic)
            setup = self._prepare_holdout(splits)
        if setup.shift.passed:
            return self._run_holdout(setup, "holdout", [*diagnostics, setup.shift])

        diagnostics += holdout.check_label_leakage(setup.design.sample, setup.design.target_outputs[0], self.seed)
        if not (self._has_few_references or self.target.is_costly_to_train):
            trainer, fidelity = verify_trainer(self.target, self._build_search(splits))
            if fidelity.passed:
                diagnostics.append(_extend_message(setup.shift, holdout.RESPLIT_NOTE))
                return self._run_resplit(splits, trainer, fidelity, diagnostics)
        return self._run_reweighted(splits, setup.shift, diagnostics)

    @property
    def _is_effort_adaptive(self) -> bool:
        return self.is_conclusive is not None and self.config.references is None

    @property
    def _has_few_references(self) -> bool:
        return bool(self.target.reference_models) or self.config.has_few_references

    def _prepare_holdout(self, splits: Splits) -> _HoldoutSetup:
        target = self.target
        design = build_holdout_design(target, splits, hardenings=self.hardenings, config=self.config, seed=self.seed)
        tasks: list[Callable[[], Any]] = [
            lambda: design.target_outputs,
            partial(holdout.check_holdout_shift, design.sample, self.seed),
            lambda: design.prepare_training(target.trainer) if target.trainer else None,
        ]
        _, shift, training_inputs = self.executor.run_tasks("Querying the model and testing the split", tasks)
        return _HoldoutSetup(splits=splits, design=design, training_inputs=training_inputs, shift=shift)

    def _build_search(self, splits: Splits) -> TrainerSearch:
        members = splits.resplit_members or splits.members
        non_members = splits.non_members.records if splits.has_non_members else None
        return build_trainer_search(self.target, members.records, non_members, seed=self.seed, executor=self.executor)

    def _run_reweighted(
        self, splits: Splits, shift: Diagnostic, diagnostics: Sequence[Diagnostic]
    ) -> list[MembershipOutcome]:
        """Attack the target on a reweighted holdout, or withhold the metrics if reweighting leaves a shift."""
        if reweighted_splits := holdout.reweight_splits(splits, self.seed):
            setup = self._prepare_holdout(reweighted_splits)
            if setup.shift.passed:
                size = setup.design.sample.non_member_count
                note = f"The non-members were reweighted to match the members, to an effective sample size of {size:,}."
                return self._run_holdout(setup, "reweighted", [*diagnostics, _extend_message(shift, note)])
        note = (
            "They overlap too little to be reweighted, and no trainer reproduces the model, so the membership metrics "
            "are withheld. Pass a random holdout with --non-members, or a function that trains the model with --train."
        )
        withheld = IntervalEstimate.build_unavailable("withheld: the members and non-members do not overlap")
        result = MembershipResult(
            basis="reweighted",
            auc=withheld,
            tpr_at_1pct_fpr=withheld,
            tpr_at_0_1pct_fpr=withheld,
            precision_at_high_confidence=withheld,
        )
        failure = _extend_message(shift, note).model_copy(update={"understates": True})
        return [MembershipOutcome(result=result, diagnostics=(*diagnostics, failure)) for _ in self.hardenings]

    def _run_resplit(
        self, splits: Splits, trainer: Trainer, fidelity: Fidelity | None, diagnostics: Sequence[Diagnostic]
    ) -> list[MembershipOutcome]:
        """Attack retrained models. `fidelity` is None if the splits are mislabelled, which `diagnostics` reports."""
        members = splits.resplit_members or splits.members
        design = build_resplit_design(
            self.target, members, hardenings=self.hardenings, config=self.config, seed=self.seed
        )
        outputs = design.collect_outputs(design.prepare_training(trainer), seed=self.seed, executor=self.executor)
        statistics = design.queries.compute_statistics(outputs, design.sample.records)
        diagnostics = [*diagnostics, *check_trainer_uses_records(statistics)]
        if getattr(trainer, "is_fine_tuning", False):
            diagnostics.append(holdout.UNTESTED_BASE_DIAGNOSTIC)
        if fidelity:
            diagnostics.append(build_fidelity_diagnostic(self.target, trainer, fidelity))
        return self._evaluate_attacks(design, ReferenceModels(trainer=trainer, outputs=outputs), "resplit", diagnostics)

    def _run_holdout(
        self, setup: _HoldoutSetup, basis: Basis, diagnostics: Sequence[Diagnostic]
    ) -> list[MembershipOutcome]:
        """Attack the target itself, or fall back to a resplit if it was trained on its holdout."""
        splits, design = setup.splits, setup.design
        if self._has_few_references:
            return self._run_with_few_references(setup, basis, diagnostics)
        get_search = cache(partial(self._build_search, splits))
        trainer = self.target.trainer or find_trainer(self.target, get_search())
        inputs = setup.training_inputs or design.prepare_training(trainer)

        if len(splits.members.records) >= LARGE_TRAINING_SIZE and (
            candidate := self._try_reduced_ensembles(design, trainer, inputs)
        ):
            outcomes = self._evaluate_candidate(design, candidate, basis, diagnostics)
            if self.is_conclusive and all(self.is_conclusive(outcome.result) for outcome in outcomes):
                return outcomes

        candidate = self._train_candidate(design, trainer, inputs)
        if self.target.is_costly_to_train:  # a trainer search or a resplit would take dozens of fits
            candidate = _select_candidate_without_fits(design, candidate)
            if candidate.fidelity.has_trained_non_members:
                diagnostics = [*diagnostics, holdout.SUSPECT_HOLDOUT_DIAGNOSTIC]
            return self._evaluate_candidate(design, candidate, basis, diagnostics)
        if not candidate.fidelity.passed and holdout.is_holdout_trained_on(get_search(), trainer, splits):
            diagnostic = holdout.TRAINED_HOLDOUT_DIAGNOSTIC
            if candidate.is_proxy:
                diagnostic = _extend_message(diagnostic, holdout.PROXY_RESPLIT_NOTE)
            return self._run_resplit(splits, trainer, None, [*diagnostics, diagnostic])
        needs_search = not candidate.fidelity.passed or candidate.fidelity.has_trained_non_members
        if needs_search and not candidate.fidelity.has_other_output_mismatch:
            candidate = self._find_best_candidate(design, candidate, get_search())
        # A low-fidelity trainer also makes non-members look like members, so only a close one counts as evidence.
        is_close = candidate.fidelity.distance_ratio < _MAX_CLOSE_DISTANCE_RATIO and not candidate.is_proxy
        if candidate.fidelity.has_trained_non_members and is_close:
            return self._run_resplit(
                splits, candidate.trainer, None, [*diagnostics, holdout.TRAINED_HOLDOUT_DIAGNOSTIC]
            )

        outcomes = self._evaluate_candidate(design, candidate, basis, diagnostics)
        can_add_references = self._is_effort_adaptive and candidate.fidelity.passed
        if can_add_references and any(_is_just_below_limit(outcome.result) for outcome in outcomes):
            design, candidate = self._add_reference_models(design, candidate)
            return self._evaluate_candidate(design, candidate, basis, diagnostics)
        return outcomes

    def _run_with_few_references(
        self, setup: _HoldoutSetup, basis: Basis, diagnostics: Sequence[Diagnostic]
    ) -> list[MembershipOutcome]:
        design = setup.design
        if self.target.reference_models:
            references = query_supplied_models(design, self.target.reference_models, self.executor)
        else:
            trainer = self.target.trainer or find_trainer(self.target, self._build_search(setup.splits))
            inputs = setup.training_inputs or design.prepare_training(trainer)
            outputs = design.collect_outputs(inputs, seed=self.seed, executor=self.executor)
            statistics = design.queries.compute_statistics(outputs, design.sample.records)
            if self.target.trainer and len(design.training_masks) > 1:
                validate_member_fit(statistics, design.training_masks, design.sample)
            contamination = check_reference_contamination(statistics, design.training_masks, design.sample)
            references = FewReferences(outputs=outputs, trainer=trainer, diagnostics=[contamination])
        return self._evaluate_attacks(design, references, basis, diagnostics)

    def _compute_student_features(self, design: AttackDesign) -> list[Floats]:
        """Defence arms get none, since each must be attacked with the same effort and only some can be distilled."""
        trainer = select_distillation_trainer(self.target, design.sample.records.spec, self.config)
        if trainer is None or self.is_conclusive is None or design.resplit_folds is not None:
            return []
        return compute_student_features(design, trainer, seed=self.seed, executor=self.executor)

    def _try_reduced_ensembles(
        self, design: AttackDesign, trainer: Trainer, inputs: TrainingInputs
    ) -> _ReferenceCandidate | None:
        """Return reference models with fewer trees, if they are allowed, possible and of sufficient fidelity."""
        if not (self._is_effort_adaptive and isinstance(inputs.trainer, ApproximableTrainer)):
            return None
        if not (reduced_trainer := inputs.trainer.reduce_ensemble_size()):
            return None
        candidate = self._train_candidate(design, trainer, replace(inputs, trainer=reduced_trainer))
        is_usable = candidate.fidelity.passed and not candidate.fidelity.has_trained_non_members
        return replace(candidate, is_reduced=True) if is_usable else None

    def _train_candidate(self, design: AttackDesign, trainer: Trainer, inputs: TrainingInputs) -> _ReferenceCandidate:
        """Train the reference models. Unless `trainer` is the target's, calibrate if that improves their fidelity."""
        sample, masks = design.sample, design.training_masks
        outputs = design.collect_outputs(inputs, seed=self.seed, executor=self.executor)
        statistics = design.queries.compute_statistics(outputs, sample.records)
        base_roc = sample.build_roc(compare_target(statistics, masks).compute_base_scores())
        if base_roc.compute_auc() < 0.5 and not check_leak_direction(statistics, masks):
            # This raises for swapped splits, before any time is spent on a trainer search.
            check_swapped_splits(sample.build_roc(statistics.log_likelihood[0]), base_roc)
        fidelity = measure_fidelity(statistics, masks, sample)
        candidate = _ReferenceCandidate(trainer=trainer, outputs=outputs, statistics=statistics, fidelity=fidelity)
        # If the target's trainer fails, `_find_best_candidate` first searches for one that needs no calibration.
        should_calibrate = candidate.is_proxy or not (fidelity.passed or trainer is self.target.trainer)
        if self.target.output_type == "labels" or not should_calibrate:
            return candidate
        return min(candidate, _calibrate_candidate(design, candidate), key=lambda option: option.sort_key)

    def _find_best_candidate(
        self, design: AttackDesign, initial: _ReferenceCandidate, search: TrainerSearch
    ) -> _ReferenceCandidate:
        """Search for a better trainer than that of `initial`, and return the candidate with the highest fidelity."""
        best = initial
        if self.target.trainer:
            # A proxy that leaks as little as the target would hide wrong or incomplete members.
            trainer = find_trainer(self.target, search, allow_proxy=not initial.fidelity.target_leaks_less)
            candidates = [initial]
            if trainer is not initial.trainer:
                candidates.insert(0, self._train_candidate(design, trainer, design.prepare_training(trainer)))
            if self.target.output_type != "labels" and not initial.fidelity.target_leaks_less:
                candidates.append(_calibrate_candidate(design, initial))
            passing = [candidate for candidate in candidates if candidate.fidelity.passed]
            best = passing[0] if passing else min(candidates, key=lambda candidate: candidate.sort_key)
        is_strict = best.is_proxy or best.fidelity.target_leaks_less
        max_ratio = _MAX_STRICT_REFIT_RATIO if is_strict else _MAX_REFIT_RATIO
        refit_fidelity = measure_refit_fidelity(search, best.trainer, max_ratio=max_ratio)
        if refit_fidelity.passed and (refit_fidelity.distance_ratio == 0 or not best.fidelity.passed):
            best = replace(best, fidelity=refit_fidelity)
        if self.target.trainer and (best.is_proxy or not best.fidelity.passed):
            validate_member_fit(initial.statistics, design.training_masks, design.sample)
        return best

    def _add_reference_models(
        self, design: AttackDesign, candidate: _ReferenceCandidate
    ) -> tuple[AttackDesign, _ReferenceCandidate]:
        """Return `design` and `candidate` with twice as many reference models."""
        sample, rng = design.sample, create_rng(self.seed, "more references")
        new_masks = build_training_masks(sample.group_ids, sample.member_count, len(design.training_masks), rng)
        inputs = design.prepare_training(candidate.trainer)
        new_outputs = design.train_models(inputs, new_masks, seed=self.seed + 1, executor=self.executor)
        outputs = np.concatenate([candidate.outputs, new_outputs])
        return (
            replace(design, training_masks=np.concatenate([design.training_masks, new_masks])),
            replace(candidate, outputs=outputs, statistics=design.queries.compute_statistics(outputs, sample.records)),
        )

    def _evaluate_candidate(
        self, design: AttackDesign, candidate: _ReferenceCandidate, basis: Basis, diagnostics: Sequence[Diagnostic]
    ) -> list[MembershipOutcome]:
        diagnostics = [*diagnostics, build_fidelity_diagnostic(self.target, candidate.trainer, candidate.fidelity)]
        if basis == "holdout" and not candidate.is_proxy:  # a proxy is trained from scratch, so it is uncontaminated
            diagnostics.append(
                check_reference_contamination(candidate.statistics, design.training_masks, design.sample)
            )
        return self._evaluate_attacks(design, candidate, basis, diagnostics)

    def _evaluate_attacks(
        self,
        design: AttackDesign,
        references: ReferenceModels | FewReferences,
        basis: Basis,
        diagnostics: Sequence[Diagnostic],
    ) -> list[MembershipOutcome]:
        if isinstance(references, FewReferences):
            build_evaluator: Callable[..., Evaluator] = partial(FewReferenceEvaluator, references=references)
        else:
            build_evaluator = partial(AttackEvaluator, references=references)
        evaluator = build_evaluator(
            design=design,
            basis=basis,
            sensitive_columns=self.sensitive_columns,
            executor=self.executor,
            student_features=self._compute_student_features(design),
        )
        return evaluator.evaluate_views(diagnostics)


def _calibrate_candidate(design: AttackDesign, candidate: _ReferenceCandidate) -> _ReferenceCandidate:
    """Return `candidate` with the fidelity that it has once the target is calibrated to its scale, if it can be."""
    groups = get_calibration_groups(design.sample.records)
    if not has_similar_ranking(candidate.statistics, groups):
        return candidate
    statistics = calibrate_statistics(candidate.statistics, groups)
    return replace(
        candidate, fidelity=measure_fidelity(statistics, design.training_masks, design.sample), is_calibrated=True
    )


def _select_candidate_without_fits(design: AttackDesign, candidate: _ReferenceCandidate) -> _ReferenceCandidate:
    """Return `candidate`, or its calibration if that explains a failed test: fine-tuning runs differ in confidence."""
    fidelity = candidate.fidelity
    if candidate.is_proxy or (fidelity.passed and not fidelity.has_trained_non_members):
        return candidate
    if not fidelity.passed:
        validate_member_fit(candidate.statistics, design.training_masks, design.sample)
    if fidelity.target_leaks_less or design.target.output_type == "labels":
        return candidate
    calibrated = _calibrate_candidate(design, candidate)
    return calibrated if calibrated.fidelity.passed else candidate


def _is_just_below_limit(result: MembershipResult) -> bool:
    """Return whether the slightly stronger attack of more reference models could lower the rubric level."""
    auc = max(result.auc, result.per_person.auc, key=lambda estimate: estimate.value or 0)
    tpr = result.tpr_at_1pct_fpr
    values_and_limits = [(auc.value, MATERIAL_AUC), (auc.value, SEVERE_AUC), (tpr.value, SEVERE_TPR)]
    if not result.worst_slice or result.worst_slice.exposure == "not found":
        values_and_limits.append((auc.one_sided_upper_bound, DIFFICULT_AUC))
        values_and_limits.append((tpr.one_sided_upper_bound, HIGH_CONFIDENCE_TPR))
        values_and_limits += [
            ((slice_result.auc.value or 0) + AUC_TOLERANCE, DIFFICULT_AUC)
            for slice_result in result.slices
            if (slice_result.auc.low or 0) > 0.5
        ]
    return any(0 <= limit - (value or 0) < _NEAR_LIMIT_MARGIN for value, limit in values_and_limits)


def _extend_message(diagnostic: Diagnostic, sentence: str) -> Diagnostic:
    return diagnostic.model_copy(update={"message": f"{diagnostic.message} {sentence}"})
