"""The queries that are sent to the target and to each reference model: records, neighbors and perturbed copies.

A model that memorized a record has a sharp confidence peak at it. A model that fits the record only because it was
trained on similar ones is equally confident on a slightly perturbed neighbor.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from modelassay.checks.membership.statistics import AttackStatistics, compute_attack_statistics, reduce_scores
from modelassay.core.arrays import Floats
from modelassay.data.augmentation import list_augmented_copies
from modelassay.data.records import Records
from modelassay.data.synthetic import crossover_records
from modelassay.hardening import HardeningConfig, harden_batch
from modelassay.models.base import Target
from modelassay.models.capabilities import MultiOutputPredictor
from modelassay.training.base import Predictor

_NEIGHBOR_RANK_FRACTION = 0.025
_IMAGE_NEIGHBOR_RETAINED_FRACTION = 0.85
_AUGMENTATION_RETAINED_FRACTIONS = np.linspace(0.95, 0.55, 16)
_MAX_COARSE_SCORE_COUNT = 11
_PROBE_COUNT = 200


class OutputView(NamedTuple):
    """What the attacker of one defence arm observes, and whether the label-only attack runs against that arm."""

    hardening: HardeningConfig
    uses_label_only_attack: bool


@dataclass(frozen=True, kw_only=True)
class QuerySet:
    """The records on which every model is queried, and the hardenings that are applied to its predictions.

    Attributes:
        batches: The audited records, followed by their neighbors if they have any.
        training_copies: Copies of the records under the augmentations of training.
        secondary_outputs: The records under the labels of each further output, in a joint audit.
        augmentations: Perturbed copies of the records for the label-only attack; empty if it does not run.
        hardenings: The distinct hardenings. The first gives the outputs that the diagnostics use.
        views: One item for each defence arm.
    """

    batches: Sequence[Records]
    training_copies: Sequence[Records] = ()
    secondary_outputs: Sequence[Records] = ()
    augmentations: Sequence[Records]
    hardenings: Sequence[HardeningConfig]
    views: Sequence[OutputView]

    def apply_preprocessing(self, preprocess: Callable[[Records], Records]) -> QuerySet:
        """Return a copy in which every query is preprocessed."""
        return replace(
            self,
            batches=list(map(preprocess, self.batches)),
            training_copies=list(map(preprocess, self.training_copies)),
            augmentations=list(map(preprocess, self.augmentations)),
        )

    def query_model(self, model: Predictor) -> Floats:
        """Return outputs of shape (block_count, record_count, column_count).

        There is one block for each hardening and each batch, training copy and secondary output. With augmentations,
        two more follow: the records' predicted labels, and the fraction of the augmentations' votes for each label.
        """
        records = self.batches[0]
        predictions = [(model.predict_scores(batch), records) for batch in (*self.batches, *self.training_copies)]
        predictions += self._predict_secondary_outputs(model)
        blocks = [
            reduce_scores(harden_batch(scores, hardening), labelled_records)
            for hardening in self.hardenings
            for scores, labelled_records in predictions
        ]
        if self.augmentations:
            one_hot = np.eye(predictions[0][0].shape[1])
            vote_counts = sum(one_hot[model.predict_labels(batch)] for batch in self.augmentations)
            label_scores = one_hot[model.predict_labels(records)], np.asarray(vote_counts) / len(self.augmentations)
            blocks += [reduce_scores(scores, records) for scores in label_scores]
        return np.array(np.broadcast_arrays(*blocks))  # a regression output has one column, and a classifier's three

    def compute_statistics(
        self, outputs: Floats, records: Records, hardening: HardeningConfig | None = None
    ) -> AttackStatistics:
        """Return the statistics of all models' stacked `outputs` under `hardening`; by default the first one."""
        component_records = [*self.training_copies, *self.secondary_outputs]
        block_count = len(self.batches) + len(component_records)
        start = 0 if hardening is None else self.hardenings.index(hardening) * block_count
        components = tuple(
            compute_attack_statistics(outputs[:, index : index + 1], labelled_records)
            for index, labelled_records in enumerate(component_records, start + len(self.batches))
        )
        statistics = compute_attack_statistics(outputs[:, start : start + len(self.batches)], records)
        return replace(statistics, components=components)

    def compute_label_statistics(self, outputs: Floats, records: Records) -> AttackStatistics | None:
        """Return the statistics of the label-only attack, or None if it does not run."""
        return compute_attack_statistics(outputs[:, -2:], records) if self.augmentations else None

    def _predict_secondary_outputs(self, model: Predictor) -> list[tuple[Floats, Records]]:
        """A model without them, such as a proxy, gets constant scores, which carry no evidence."""
        if not self.secondary_outputs:
            return []
        predictor = model.predictor if isinstance(model, Target) else model
        if isinstance(predictor, MultiOutputPredictor) and (
            predictions := predictor.predict_secondary_outputs(self.batches[0])
        ):
            return predictions
        return [(_build_constant_scores(records), records) for records in self.secondary_outputs]


def build_query_set(
    target: Target, records: Records, hardenings: Sequence[HardeningConfig], rng: np.random.Generator
) -> QuerySet:
    """Return the queries for `records`. A target that cannot be queried gets no neighbors or augmentations."""

    def get_effective_hardening(hardening: HardeningConfig) -> HardeningConfig:
        # Reference models must reveal no more than the target does.
        return HardeningConfig(label_only=True) if target.output_type == "labels" else hardening

    is_coarse, is_classifier = _has_coarse_scores(target, records), bool(records.spec.classes)
    views = [
        OutputView(get_effective_hardening(hardening), is_classifier and (is_coarse or hardening.is_enabled))
        for hardening in hardenings
    ]
    neighbors = _perturb_records(records, rng) if target.is_queryable else None
    needs_augmentations = target.is_queryable and any(view.uses_label_only_attack for view in views)
    return QuerySet(
        batches=[records, neighbors] if neighbors else [records],
        training_copies=list_augmented_copies(records, target.augmentation) if target.is_queryable else [],
        secondary_outputs=_list_secondary_outputs(records),
        augmentations=_generate_augmentations(records, rng) if needs_augmentations else [],
        hardenings=list(dict.fromkeys(map(get_effective_hardening, [HardeningConfig(), *hardenings]))),
        views=views,
    )


def _list_secondary_outputs(records: Records) -> list[Records]:
    indices = range(len(records.spec.outputs)) if records.spec.is_joint else ()
    return [records.select_output(index) for index in indices if index != records.spec.output_index]


def _build_constant_scores(records: Records) -> Floats:
    if classes := records.spec.classes:
        return np.full((len(records), len(classes)), 1 / len(classes))
    return np.full(len(records), records.labels.mean())


def _has_coarse_scores(target: Target, records: Records) -> bool:
    """Return whether the target returns only labels or, as a black box, scores that are rounded to a few values."""
    if target.trainer or target.output_type != "probabilities":
        return target.output_type == "labels"
    probes = records.select_rows(np.arange(len(records))[-_PROBE_COUNT:])
    return len(np.unique(target.predict_scores(probes))) <= _MAX_COARSE_SCORE_COUNT


def _generate_augmentations(records: Records, rng: np.random.Generator) -> list[Records]:
    """Return increasingly perturbed copies for the label-only attack (Choquette-Choo et al., arXiv 2007.14321)."""
    fractions, neighbors = _AUGMENTATION_RETAINED_FRACTIONS, []
    if records.list_numeric_columns():
        fractions = fractions[: len(fractions) // 2]
        neighbors = [_perturb_records(records, rng) or records for _ in fractions]
    return [*neighbors, *(_apply_random_crossover(records, fraction, rng) for fraction in fractions)]


def _apply_random_crossover(records: Records, retained_fraction: float, rng: np.random.Generator) -> Records:
    return crossover_records(records, records.select_rows(rng.permutation(len(records))), rng, retained_fraction)


def _perturb_records(records: Records, rng: np.random.Generator) -> Records | None:
    """Return a neighbor of each record, with every number moved a few ranks in its column; None if there is none."""
    if records.spec.layout == "image":
        return _apply_random_crossover(records, _IMAGE_NEIGHBOR_RETAINED_FRACTION, rng)
    if not isinstance(records.features, pd.DataFrame) or not (numeric_columns := records.list_numeric_columns()):
        return None
    features = records.features.copy(deep=False)
    for column in numeric_columns:
        values = features[column]
        sorted_values = values.dropna().sort_values()
        offsets = rng.choice([-1, 1], len(values)) * max(1, _NEIGHBOR_RANK_FRACTION * len(sorted_values))
        ranks = values.rank().to_numpy(np.float64, na_value=1) - 1 + offsets
        new_values = sorted_values.take(np.nan_to_num(ranks).clip(0, len(sorted_values) - 1).astype(np.int64))
        features[column] = values.where(values.isna(), new_values.set_axis(values.index))
    return replace(records, features=features)
