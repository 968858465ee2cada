"""The one loop that runs checks on a model: the audited one, or a defence arm's."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Self

from modelassay.auditing.caching import build_check_key, compute_inputs_digest, run_cached_check
from modelassay.auditing.config import AuditConfig
from modelassay.auditing.loading.inputs import AuditInputs
from modelassay.auditing.outputs import AuditOutputs, CheckOutputs
from modelassay.checks.base import CheckOutput
from modelassay.checks.context import AuditContext
from modelassay.checks.extraction.campaigns.defence import QueryDefence
from modelassay.checks.membership.holdout import TRAINED_HOLDOUT_DIAGNOSTIC
from modelassay.checks.registry import AnyCheck, load_checks
from modelassay.checks.utility.metrics import compute_utility_values, estimate_utility, select_metric
from modelassay.checks.utility.result import UtilityMetric, UtilityResult
from modelassay.core.arrays import create_rng, sample_groups
from modelassay.core.errors import InputError
from modelassay.core.frozen import Diagnostic
from modelassay.data.splits import Splits
from modelassay.defences.arms import retrain_target
from modelassay.hardening import HardeningConfig
from modelassay.models.base import Target
from modelassay.stats.interval import IntervalEstimate
from modelassay.training.base import Trainer
from modelassay.training.executor import Executor


@dataclass(frozen=True)
class Serving:
    """One way in which a model is served: its output hardening, and the defence that queries pass through."""

    hardening: HardeningConfig
    query_defence: QueryDefence


@dataclass(frozen=True, kw_only=True)
class CheckRunner:
    """Runs the plan's checks, and owns their skipping and caching.

    Attributes:
        config: The plan.
        check_names: The checks to run: the plan's, less any that were skipped.
        inputs: The audited model and its records.
        splits: Those records, as the checks use them.
        executor: Runs tasks in parallel, and holds the cache.
        model_file_digest: The digest of the audited model's file, if it has one.
        input_diagnostics: The diagnostics that hold for every model of this audit.
        resplit_trainer: In an audit without non-members, the trainer that was shown to reproduce the audited model.
    """

    config: AuditConfig
    check_names: tuple[str, ...]
    inputs: AuditInputs
    splits: Splits
    executor: Executor
    model_file_digest: str | None
    input_diagnostics: tuple[Diagnostic, ...]
    resplit_trainer: Trainer | None = None
    _reusable_outputs: dict[tuple[str, str], CheckOutput[Any]] = field(default_factory=dict)

    @property
    def checks(self) -> list[AnyCheck]:
        """The checks of `check_names`, in order."""
        return load_checks(self.check_names)

    @cached_property
    def utility_metric(self) -> UtilityMetric:
        """The plan's utility metric, or the default for the task."""
        return select_metric(self.config.metric, self.inputs.target, self.inputs.members)

    def with_skipped_checks(self, names: Sequence[str], diagnostics: Sequence[Diagnostic]) -> Self:
        """Return a copy that does not run the checks `names`, and reports `diagnostics`."""
        return replace(
            self,
            check_names=tuple(name for name in self.check_names if name not in names),
            input_diagnostics=(*self.input_diagnostics, *diagnostics),
        )

    def is_required(self, check_name: str) -> bool:
        """Return whether the plan names that check, so that skipping it is an error."""
        return bool(self.config.only) or check_name in self.config.checks

    def select_checks(self, serving: Serving) -> Self:
        """Return a copy without the checks that the audited model does not support, and validate the others' inputs.

        Raises:
            InputError: An unsupported check is required, no check is left, or a check rejects its inputs.
        """
        target, skip_reasons = self.inputs.target, {}
        [context] = self._build_contexts(target, target, [serving])
        if target.is_predictor:
            _ = self.utility_metric  # rejects a metric that does not suit the task
        for check in self.checks:
            config = self.config.get_check_config(check.name)
            if (reason := check.get_skip_reason(context, config)) is None:
                check.validate_inputs(context, config)
                continue
            skip_reasons[check.name] = reason = reason or f"The {check.name} check does not support this model."
            if self.is_required(check.name) or len(skip_reasons) == len(self.check_names):
                raise InputError(reason)
        for name in self.config.checks:
            if name not in self.check_names:
                skip_reasons[name] = f"The plan has [checks.{name}], but that check was not run: only omits it."
        diagnostics = [
            Diagnostic(name=f"{name} not run", passed=False, message=reason) for name, reason in skip_reasons.items()
        ]
        return self.with_skipped_checks(list(skip_reasons), diagnostics)

    def count_fits(self, serving: Serving) -> float:
        """Return how many fits the checks declare, on the audited model and on each defence arm that retrains it."""
        [context] = self._build_contexts(self.inputs.target, self.inputs.target, [serving])
        arm_count = sum(arm.retrains for arm in self.config.arms.values())
        return arm_count + sum(
            check.count_fits(context, self.config.get_check_config(check.name)) * (1 + arm_count * check.runs_on_arms)
            for check in self.checks
        )

    def get_evaluated_target(self, target: Target) -> Target | None:
        """Return a model that has not seen `splits.non_members`: `target` or, with no holdout, a retrained one."""
        if self.splits.has_non_members:
            return target
        return self._retrained_input_target if target is self.inputs.target else self._retrain_on_resplit(target)

    def run_baseline_checks(self, serving: Serving) -> CheckOutputs:
        """Run the checks that apply to the audited model only, and not to defence arms."""
        target, checks = self.inputs.target, [check for check in self.checks if not check.runs_on_arms]
        [context] = self._build_contexts(target, self.get_evaluated_target(target) or target, [serving])
        return self._run_each(checks, context, inputs_digest=None)

    def run_checks(self, target: Target, servings: Sequence[Serving], shared: CheckOutputs) -> list[AuditOutputs]:
        """Run the other checks on `target`, and measure its utility.

        Args:
            target: A model that was trained on all the members.
            servings: The ways in which it is served. They share one set of reference models.
            shared: The result of `run_baseline_checks`, which is included in each output.

        Returns:
            One item for each of `servings`.
        """
        checks, evaluated = [check for check in self.checks if check.runs_on_arms], self.get_evaluated_target(target)
        digest = compute_inputs_digest(target, self.splits, self.config) if self.executor.cache.directory else None
        all_outputs = []
        for context in self._build_contexts(target, evaluated or target, servings):
            outputs = self._run_each([check for check in checks if not check.requires_holdout], context, digest)
            # Utility precedes the attacks that may exhaust an endpoint's query budget.
            utility = self._measure_utility(context, outputs) if evaluated else UtilityResult()
            outputs |= self._run_each([check for check in checks if check.requires_holdout], context, digest)
            all_outputs.append(
                AuditOutputs(
                    by_check={**outputs, **shared},
                    utility=utility,
                    input_diagnostics=self.input_diagnostics,
                    sensitive_columns=context.sensitive_columns,
                    evaluated_target=evaluated,
                )
            )
        return all_outputs

    @cached_property
    def _retrained_input_target(self) -> Target | None:
        return self._retrain_on_resplit(self.inputs.target)

    def _retrain_on_resplit(self, target: Target) -> Target | None:
        if self.resplit_trainer is None:
            return None
        trainer = target.trainer or self.resplit_trainer
        return retrain_target(target, trainer, self.splits.members.records, self.config.seed)

    def _build_contexts(self, target: Target, evaluated: Target, servings: Sequence[Serving]) -> list[AuditContext]:
        context = AuditContext(
            original_target=target,
            exact_target=evaluated,
            hardening=servings[0].hardening,
            sibling_hardenings=[serving.hardening for serving in servings],
            query_defence=servings[0].query_defence,
            splits=self.splits,
            sensitive_columns=self.inputs.columns.sensitive,
            triggered_records=self.inputs.triggered_records,
            model_file_digest=self.model_file_digest,
            is_comparison=bool(self.config.arms),
            seed=self.config.seed,
            executor=self.executor,
        )
        return [
            replace(context, hardening=serving.hardening, query_defence=serving.query_defence) for serving in servings
        ]

    def _run_each(
        self, checks: Sequence[AnyCheck], context: AuditContext, inputs_digest: str | None
    ) -> dict[str, CheckOutput[Any]]:
        return {check.name: self._run_check(check, context, inputs_digest) for check in checks}

    def _run_check(self, check: AnyCheck, context: AuditContext, inputs_digest: str | None) -> CheckOutput[Any]:
        config, trainer = self.config.get_check_config(check.name), context.exact_target.trainer
        # A suggestion audits one model several times, on different halves of the records.
        trainer_digest = trainer.digest if trainer and self.config.suggest and not check.reads_audited_records else None
        check_key = build_check_key(check, context, config) if inputs_digest or trainer_digest else None
        run_check = partial(run_cached_check, check, context, config, inputs_digest=inputs_digest, check_key=check_key)
        if not (trainer_digest and check_key):
            return run_check()
        if (key := (trainer_digest, check_key)) not in self._reusable_outputs:
            self._reusable_outputs[key] = run_check()
        return self._reusable_outputs[key]

    def _measure_utility(self, context: AuditContext, outputs: Mapping[str, CheckOutput[Any]]) -> UtilityResult:
        costs_queries = self.config.endpoint and "membership" not in self.check_names
        if costs_queries or not context.target.is_predictor:
            return UtilityResult()
        metric = self.utility_metric
        if any(
            diagnostic.id == TRAINED_HOLDOUT_DIAGNOSTIC.id
            for output in outputs.values()
            for diagnostic in output.diagnostics
        ):
            return UtilityResult(
                metric=metric, score=IntervalEstimate.build_unavailable("withheld: the holdout was trained on")
            )
        split, rng = self.splits.non_members, create_rng(self.config.seed, "utility")
        split = split.select_rows(sample_groups(split.group_ids, self.config.membership.max_records, rng))
        values = compute_utility_values(metric, context.target, split.records)
        return UtilityResult(metric=metric, score=estimate_utility(metric, values, split.records, split.group_ids))
