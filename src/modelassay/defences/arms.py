"""Building the trainer and the target of a defence arm."""

from dataclasses import dataclass, replace
from typing import Any

from numpy.typing import NDArray

from modelassay.core.arrays import Floats
from modelassay.core.errors import InputError, format_exception
from modelassay.core.extras import require_extra
from modelassay.data.records import Records
from modelassay.defences.config import ArmConfig
from modelassay.defences.outliers import OutlierFilteringTrainer
from modelassay.hardening import HardeningConfig, harden_batch
from modelassay.models.base import Target
from modelassay.models.capabilities import MultiOutputPredictor
from modelassay.training.base import Predictor, PrivateTrainer, Trainer, TunableTrainer


def build_arm_trainer(trainer: Trainer | None, arm: ArmConfig, members: Records) -> Trainer:
    """Return a trainer that applies the training-time defences of `arm`.

    Args:
        trainer: The arm's training function if it has one, else the target's trainer; None if there is neither.
        arm: The defence.
        members: The training set, from which a DP-EBM takes its columns and value ranges.

    Raises:
        InputError: The defence cannot be applied to this trainer or these records.
    """
    hyperparameters = dict(arm.params)
    if arm.epsilon and not isinstance(trainer, PrivateTrainer):
        if members.spec.outputs:
            raise InputError(
                "epsilon replaces a tabular model by one of a single output. Set train in the arm instead."
            )
        require_extra("private", "Differentially private training of a tabular model", "interpret")
        from modelassay.defences.dp_ebm import DpEbmTrainer

        trainer = DpEbmTrainer.from_records(members, epsilon=arm.epsilon, delta=arm.delta)
    if trainer is None:
        raise InputError("this model cannot be retrained. Give its training recipe, or set train in the arm.")
    if hyperparameters:
        if not isinstance(trainer, TunableTrainer):
            raise InputError(
                f"params ({', '.join(hyperparameters)}) cannot be applied to a training function, or to a "
                "trainer that is not a TunableTrainer. "
                "Set train in the arm instead."
            )
        trainer = trainer.with_hyperparameters(hyperparameters)
    if arm.epsilon and isinstance(trainer, PrivateTrainer):
        trainer = trainer.with_privacy_budget(epsilon=arm.epsilon, delta=arm.delta)
    return OutlierFilteringTrainer(trainer, arm.drop_outliers) if arm.drop_outliers else trainer


def retrain_target(target: Target, trainer: Trainer, members: Records, seed: int) -> Target:
    """Return a copy of `target` with a model that `trainer` trains on `members`. A failure raises InputError."""
    try:
        model = trainer.fit(members, seed)
    except InputError:
        raise
    except Exception as error:  # invalid hyperparameters may raise anything
        raise InputError(f"its model cannot be trained ({format_exception(error)}). Check its params.") from error
    return replace(
        target,
        predictor=model,
        trainer=trainer,
        output_type=getattr(model, "output_type", target.output_type),
        is_queryable=True,
    )


def apply_hardening(target: Target, hardening: HardeningConfig) -> Target:
    """Return a copy of `target` whose outputs are hardened, or `target` itself if `hardening` is disabled."""
    if not hardening.is_enabled:
        return target
    return replace(target, predictor=_HardenedPredictor(target.require_capability(Predictor), hardening))


def describe_arm(arm: ArmConfig, uses_dp_sgd: bool = False) -> str:
    """Return a summary of `arm` for a report. With `uses_dp_sgd`, `arm.epsilon` means DP-SGD, else DP-EBM."""
    phrases = [f"{name}={value!r}" for name, value in arm.params.items()]
    if arm.train is not None:
        phrases.append(f"trained by {getattr(arm.train, '__name__', str(arm.train).rpartition(':')[2])}")
    if arm.epsilon:
        mechanism = "trained by DP-SGD" if uses_dp_sgd else "replaced by a differentially private booster (DP-EBM)"
        phrases.append(f"{mechanism} at epsilon {arm.epsilon:g}, delta {arm.delta:g}")
    if arm.drop_outliers:
        phrases.append(f"the {100 * arm.drop_outliers:g}% most unusual records of each class dropped")
    phrases += [
        f"outputs with {name}={value!r}" for name, value in arm.hardening.model_dump(exclude_defaults=True).items()
    ]
    return ", ".join(phrases)


@dataclass(frozen=True)
class _HardenedPredictor:
    predictor: Predictor
    hardening: HardeningConfig

    def predict_scores(self, records: Records) -> Floats:
        return harden_batch(self.predictor.predict_scores(records), self.hardening)

    def predict_labels(self, records: Records) -> NDArray[Any]:
        return self.predictor.predict_labels(records) if records.spec.classes else self.predict_scores(records)

    def predict_secondary_outputs(self, records: Records) -> list[tuple[Floats, Records]]:
        if not isinstance(self.predictor, MultiOutputPredictor):
            return []
        outputs = self.predictor.predict_secondary_outputs(records)
        return [(harden_batch(scores, self.hardening), output_records) for scores, output_records in outputs]
