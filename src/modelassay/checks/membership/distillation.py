"""Students that imitate the target, each on one half of the audited records.

A reference model shares the target's recipe but not its random initialization, which explains much of the target's
confidence on a record. A student that never saw the record learns that part from the target's other predictions.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from modelassay.checks.membership.config import MembershipConfig
from modelassay.checks.membership.design import AttackDesign
from modelassay.checks.membership.statistics import collect_outputs, compute_attack_statistics
from modelassay.checks.membership.supervised import list_difference_features
from modelassay.core.arrays import Floats, create_rng
from modelassay.data.features import DatasetSpec
from modelassay.data.records import Records
from modelassay.models.base import Target
from modelassay.training.base import DistillableTrainer, Predictor
from modelassay.training.executor import Executor
from modelassay.training.references import collect_reference_outputs
from modelassay.training.sampling import build_training_masks

STUDENT_COUNT, EPOCH_FRACTION = 2, 0.4
_TEMPERATURE = 3
_MIN_CLASS_COUNT = 10
"""With fewer classes, a prediction tells a student little more than the label does."""


@dataclass(frozen=True)
class _TemperedPredictor:
    predictor: Predictor
    temperature: float

    def predict_scores(self, records: Records) -> Floats:
        log_scores = np.log(self.predictor.predict_scores(records) + np.finfo(float).tiny)
        return np.asarray(softmax(log_scores / self.temperature, axis=1))

    def predict_labels(self, records: Records) -> Floats:
        return self.predictor.predict_labels(records)


def select_distillation_trainer(
    target: Target, spec: DatasetSpec, config: MembershipConfig
) -> DistillableTrainer | None:
    """Return the trainer of the students; None if the target cannot be distilled or `config` does not ask for it."""
    is_useful = len(spec.classes or ()) >= _MIN_CLASS_COUNT
    is_affordable = not (config.has_few_references or target.is_costly_to_train or target.reference_models)
    is_requested = is_useful and is_affordable if config.distillation is None else config.distillation
    is_possible = bool(spec.classes) and not spec.outputs and target.output_type != "labels"
    return target.trainer if is_requested and is_possible and isinstance(target.trainer, DistillableTrainer) else None


def compute_student_features(
    design: AttackDesign, trainer: DistillableTrainer, *, seed: int, executor: Executor
) -> list[Floats]:
    """Train the students, and return the supervised attack's features that compare the target with them."""
    records = design.sample.records
    masks = build_training_masks(
        design.sample.group_ids, len(records) // 2, STUDENT_COUNT, create_rng(seed, "students")
    )
    teacher = _TemperedPredictor(design.target.require_capability(Predictor), _TEMPERATURE)
    target_outputs = design.target_outputs[:1]
    student_outputs = collect_reference_outputs(
        trainer.with_teacher(teacher.predict_scores, epoch_fraction=EPOCH_FRACTION),
        records,
        masks,
        lambda student: collect_outputs([records], _TemperedPredictor(student, 1 / _TEMPERATURE)),
        target_outputs=target_outputs,
        seed=seed,
        executor=executor,
        plural_name="students",
    )
    statistics = compute_attack_statistics(np.concatenate([target_outputs[None], student_outputs]), records)
    return list_difference_features(statistics, masks)
