"""Auditing the model and each of its defence arms on the same records."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass

from modelassay.auditing.arms.backdoor import BackdoorTest, select_backdoor_test
from modelassay.auditing.arms.canaries import Canaries
from modelassay.auditing.arms.comparison import build_arm_audit, build_defence_comparison
from modelassay.auditing.arms.metrics import ArmMeasurement, list_arm_metrics, list_cost_metrics
from modelassay.auditing.check_runner import CheckRunner, Serving
from modelassay.auditing.loading.inputs import attach_trainer
from modelassay.auditing.outputs import AuditOutputs, CheckOutputs
from modelassay.auditing.query_defence import build_query_defence
from modelassay.auditing.report.defences import DefenceComparison
from modelassay.checks.poisoning.result import PoisoningResult
from modelassay.checks.utility.metrics import compute_utility_values
from modelassay.core.errors import InputError
from modelassay.defences.arms import apply_hardening, build_arm_trainer, retrain_target
from modelassay.defences.config import BASELINE, DEFAULT_DELTA, ArmConfig
from modelassay.experiments.power_analysis import DEFAULT_MARGIN
from modelassay.hardening import HardeningConfig
from modelassay.models.base import LoadOptions, Target
from modelassay.models.capabilities import TrainerFactory
from modelassay.rubric.score import Rubric
from modelassay.training.base import PrivateTrainer
from modelassay.training.config import RecipeConfig


@dataclass(frozen=True)
class _ArmGroup:
    """The arms that serve one trained model, by name."""

    target: Target
    servings: Mapping[str, Serving]


@dataclass(frozen=True)
class ArmRunner:
    """Trains and audits the arms of `runner.config`. `trust_pickle` allows loading an arm's training function."""

    runner: CheckRunner
    trust_pickle: bool

    def compare_arms(
        self, shared_outputs: CheckOutputs, rubrics: Mapping[str, Rubric] | None = None
    ) -> tuple[AuditOutputs, DefenceComparison]:
        """Return the baseline's outputs, and the comparison of all the arms.

        Args:
            shared_outputs: The outputs of the checks that ran on the audited model only.
            rubrics: Each arm's levels, where a full audit has already scored them.
        """
        runner, config = self.runner, self.runner.config
        groups = self._build_groups()  # first, so that a mistake in the last arm wastes no work on the others
        poisoning = shared_outputs.get("poisoning")
        backdoor = select_backdoor_test(runner, poisoning.result if poisoning else PoisoningResult())
        canaries = Canaries.draw_from_splits(runner.splits, config.seed) if "membership" in runner.check_names else None
        measurements: dict[str, ArmMeasurement] = {}
        for group in groups:
            measurements |= self._measure_group(group, shared_outputs, backdoor, canaries)
        measurements = {name: measurements[name] for name in (BASELINE, *config.arms)}
        metrics = {
            name: list_arm_metrics(
                measurement,
                measurements[BASELINE],
                non_members=runner.splits.non_members,
                margin=DEFAULT_MARGIN if config.comparison.margin is None else config.comparison.margin,
                is_trigger_injected=bool(backdoor and backdoor.injected_count),
            )
            for name, measurement in measurements.items()
        }
        audits = {
            name: build_arm_audit(config, config.arms.get(name), measurement, rubrics[name] if rubrics else None)
            for name, measurement in measurements.items()
        }
        metadata = {"Model": runner.inputs.target.description}
        if backdoor:
            metadata["Trigger"] = backdoor.description
        comparison = build_defence_comparison(
            config.comparison.effect, metrics=metrics, measurements=measurements, audits=audits, metadata=metadata
        )
        return measurements[BASELINE].outputs, comparison

    def train_arm(self, name: str, arm: ArmConfig) -> Target:
        """Return the arm's model, trained on all the members. Errors are prefixed with `name`."""
        inputs = self.runner.inputs
        target, trainer = inputs.target, inputs.target.trainer
        with _add_arm_name_to_errors(name):
            if arm.epsilon and target.get_capability(TrainerFactory) and not isinstance(trainer, PrivateTrainer):
                raise InputError("DP-SGD needs a declared recipe. Give recipe.epochs and the optimizer's settings.")
            if arm.train is not None:
                recipe, options = RecipeConfig(train=arm.train), LoadOptions(trust_pickle=self.trust_pickle)
                trainer = attach_trainer(target, recipe, inputs.members, options).trainer
            trainer = build_arm_trainer(trainer, arm, inputs.members)
            return retrain_target(target, trainer, inputs.members, self.runner.config.seed)

    def build_serving(self, name: str, hardening: HardeningConfig) -> Serving:
        """Return how the arm `name` is served: with `hardening`, behind the plan's guard."""
        with _add_arm_name_to_errors(name):
            return Serving(hardening, build_query_defence(self.runner.config, self.runner.inputs, hardening=hardening))

    def _build_groups(self) -> list[_ArmGroup]:
        arms = self.runner.config.arms
        servings = {name: self.build_serving(name, arm.hardening) for name, arm in arms.items()}
        unchanged = {name: servings[name] for name, arm in arms.items() if not arm.retrains}
        baseline = {BASELINE: self.build_serving(BASELINE, HardeningConfig()), **unchanged}
        with self.runner.executor.progress("Training the arms", 1):
            retrained = [
                _ArmGroup(self.train_arm(name, arm), {name: servings[name]})
                for name, arm in arms.items()
                if arm.retrains
            ]
        return [_ArmGroup(self.runner.inputs.target, baseline), *retrained]

    def _measure_group(
        self, group: _ArmGroup, shared_outputs: CheckOutputs, backdoor: BackdoorTest | None, canaries: Canaries | None
    ) -> dict[str, ArmMeasurement]:
        runner, target, config = self.runner, group.target, self.runner.config
        with _add_arm_name_to_errors(next(iter(group.servings))):
            all_outputs = runner.run_checks(target, list(group.servings.values()), shared_outputs)
            trigger_hits = backdoor.compute_hits(target, runner) if backdoor else None
            canary_target = None
            if canaries and target.trainer:
                canary_target = retrain_target(target, target.trainer, canaries.training_set, config.seed)
        measurements = {}
        for (name, serving), outputs in zip(group.servings.items(), all_outputs, strict=True):
            assert outputs.evaluated_target
            served, canary_result = apply_hardening(outputs.evaluated_target, serving.hardening), None
            if canaries and canary_target:
                delta = config.arms[name].delta if name in config.arms else DEFAULT_DELTA
                canary_result = canaries.measure_detection(
                    apply_hardening(canary_target, serving.hardening), served, delta
                )
            utility_values = {
                metric: compute_utility_values(metric, served, runner.splits.non_members.records)
                for metric in list_cost_metrics(runner.utility_metric).values()
            }
            measurements[name] = ArmMeasurement(
                outputs=outputs, utility_values=utility_values, trigger_hits=trigger_hits, canaries=canary_result
            )
        return measurements


@contextmanager
def _add_arm_name_to_errors(arm_name: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        if arm_name == BASELINE:
            raise
        raise InputError(f"The arm {arm_name!r}: {error}") from error
