"""The search for the trainer whose refit on the members is closest to the target."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple, Protocol, cast, runtime_checkable

import numpy as np

from modelassay.core.arrays import Bools, Floats, Ints, create_rng
from modelassay.core.errors import IncompleteError
from modelassay.data.records import Records, concatenate_records
from modelassay.stats.calibration import match_quantiles
from modelassay.training.base import Predictor, Trainer
from modelassay.training.cache import compute_digest
from modelassay.training.executor import Executor
from modelassay.training.proxies import ProxyTrainer, list_proxy_trainers
from modelassay.training.resources import Resources
from modelassay.training.weighting import WeightedTrainer, Weighting, solve_class_weights

_MAX_TRAINING_SIZE = 20_000
_MAX_PROBES_PER_SPLIT = 1500
_MAX_SEPARATE_CLASSES, _MIN_SEPARATE_CLASS_SIZE = 10, 20
_MAX_TUNING_FITS, _MIN_TUNING_FITS, _TUNING_CELL_BUDGET = 48, 12, 6_000_000
"""The number of tuning fits is the cell budget over the training set's cells, clipped to the two limits."""
_MIN_IMPROVEMENT = 0.015
_MIN_WEIGHT_RATIO = 1.1
_MAX_FINALIST_RATIO = 1.25
EXACT_DISTANCE = 0.01
"""A refit this close, in standard deviations of the target's outputs, reproduces the target."""


@runtime_checkable
class SearchableTrainer(Protocol):
    """A trainer with hyperparameters that the search must estimate."""

    def list_neighbors(self) -> Sequence[Trainer]:
        """Return the trainers that differ in one hyperparameter whose true value is unknown."""


class TrainerMatch(NamedTuple):
    """A trainer, and the distance of its refit from the target."""

    trainer: Trainer
    distance: float


@dataclass
class TrainerSearch:
    """Refits trainers on `members`, and compares them with the target on `probes`.

    Only the choice of trainer leaves the search, so it leaks no membership labels to the reference models.
    """

    members: Records
    probes: Records
    is_member: Bools
    target_scores: Floats
    is_label_only: bool
    seed: int
    executor: Executor
    _scores_by_key: dict[str, Floats] = field(default_factory=dict)

    @classmethod
    def from_target(
        cls, target: Predictor, members: Records, non_members: Records, *, seed: int, executor: Executor
    ) -> TrainerSearch:
        """Return a search with probes sampled from `members` and `non_members`, on which it queries `target`."""
        rng = create_rng(seed, "trainer search")
        splits = [_sample_probes(records, rng) for records in (members, non_members)]
        probes = concatenate_records(splits)
        scores = target.predict_scores(probes)
        is_label_only = scores.ndim == 2 and bool(np.isin(scores, (0, 1)).all())
        return cls(
            members=members,
            probes=probes,
            is_member=np.arange(len(probes)) < len(splits[0]),
            target_scores=scores,
            is_label_only=is_label_only,
            seed=seed,
            executor=executor,
        )

    def refit_trainer(self, trainer: Trainer, records: Records | None = None) -> Floats:
        """Return the scores on the probes after a fit on `records` (default: the members); empty if it fails."""
        return self._refit_all([trainer], records)[0]

    def measure_distance(
        self, scores: Floats, baseline_scores: Floats | None = None, mask: Bools | None = None
    ) -> float:
        """Return the mean distance between two models' scores, in standard deviations of the target's.

        Args:
            scores: Scores on the probes. If empty, as after a failed fit, the distance is infinite.
            baseline_scores: The scores to compare with; by default the target's.
            mask: A mask of the probes to average over; by default all.
        """
        if scores.size == 0:
            return np.inf
        actual = self._compute_statistic(scores)
        expected = self._compute_statistic(self.target_scores if baseline_scores is None else baseline_scores)
        groups = get_calibration_groups(self.probes)
        errors = np.abs(actual - expected)
        if not self.is_label_only:  # the attack calibrates scores too, so their scale matters less than their order
            errors = 0.25 * errors + 0.75 * np.abs(match_quantiles(actual, actual, expected, groups) - expected)
        strata = 2 * groups + self.is_member
        mask = np.ones(len(strata), dtype=bool) if mask is None else mask
        counts = np.bincount(strata[mask])
        # Square-root weights give a rare class influence without letting its variance dominate.
        mean = np.average(errors[mask], weights=counts[strata[mask]] ** -0.5)
        return float(mean / (self._compute_statistic(self.target_scores).std() or 1))

    def find_variant(self, trainer: Trainer) -> TrainerMatch:
        """Return the closest of `trainer` and its reweighted, oversampled and tuned variants, with its distance."""
        best = self._select_closest([trainer])
        if best.distance > EXACT_DISTANCE:
            best = self._select_closest([trainer, *self._list_weightings(trainer)])
        return self._tune_trainer(best, self._get_fit_budget())

    def find_proxy(self, weighting: Weighting, families: Sequence[str] | None = None) -> TrainerMatch:
        """Return the closest proxy trainer, of `families` if given, with its distance."""
        proxies = list_proxy_trainers(self.members, self.target_scores, families)
        candidates = [proxy.with_weighting(weighting) for proxy in proxies]
        distances = [self.measure_distance(scores) for scores in self._refit_all(candidates)]
        if not np.isfinite(min(distances)):
            raise IncompleteError("No proxy model could be trained on the members. Give a training function: --train.")
        best_by_family: dict[str, TrainerMatch] = {}
        for index in np.argsort(distances, kind="stable"):
            best_by_family.setdefault(candidates[index].family, TrainerMatch(candidates[index], distances[index]))
        matches = list(best_by_family.values())
        min_distance = matches[0].distance
        if min_distance <= EXACT_DISTANCE:
            return matches[0]
        finalists = [match.trainer for match in matches[:3] if match.distance <= _MAX_FINALIST_RATIO * min_distance]
        # Half of the budget is divided among the finalists, and the other half tunes the best of them.
        budget = self._get_fit_budget()
        tuned_matches = [
            self._tune_trainer(
                self._select_closest([trainer, *self._list_weightings(trainer)]), budget // (2 * len(finalists))
            )
            for trainer in finalists
        ]
        return self._tune_trainer(min(tuned_matches, key=lambda match: match.distance), budget // 2)

    def _get_fit_budget(self) -> int:
        cell_count = len(self.members) * min(self.members.features.shape[1], 1000)
        return int(np.clip(_TUNING_CELL_BUDGET // max(cell_count, 1), _MIN_TUNING_FITS, _MAX_TUNING_FITS))

    def _tune_trainer(self, best: TrainerMatch, fit_budget: int) -> TrainerMatch:
        """Hill climbing: move to the closest neighbor until none is materially closer."""
        max_fit_count = len(self._scores_by_key) + fit_budget
        while best.distance > EXACT_DISTANCE and len(self._scores_by_key) < max_fit_count:
            neighbors = self._list_solved_weightings(best.trainer)
            if isinstance(best.trainer, SearchableTrainer):
                neighbors += best.trainer.list_neighbors()
            closest = self._select_closest([best.trainer, *neighbors])
            if closest.trainer is best.trainer:
                break
            best = closest
        return best

    def _select_closest(self, trainers: Sequence[Trainer]) -> TrainerMatch:
        """Return the closest trainer; the first one unless another is materially closer."""
        distances = [self.measure_distance(scores) for scores in self._refit_all(trainers)]
        index = int(np.argmin(distances))
        index = index if distances[index] < (1 - _MIN_IMPROVEMENT) * distances[0] else 0
        return TrainerMatch(trainers[index], distances[index])

    def _list_weightings(self, trainer: Trainer) -> list[Trainer]:
        """Return the standard corrections for class imbalance, if the target behaves as if one had been applied."""
        solved_variants = self._list_solved_weightings(trainer)
        if not solved_variants or not isinstance(trainer, WeightedTrainer):
            return []
        uses_column = trainer.weighting.uses_column
        weightings = [Weighting(uses_column, is_balanced=True)]
        weightings += [Weighting(uses_column, oversampling=method) for method in ("duplicates", "smote")]
        return [*(cast(Trainer, trainer.with_weighting(weighting)) for weighting in weightings), *solved_variants]

    def _list_solved_weightings(self, trainer: Trainer) -> list[Trainer]:
        """Return `trainer` with the class weights that would move its refit's probabilities to the target's."""
        class_count = len(self.members.spec.classes or ())
        if not (isinstance(trainer, WeightedTrainer) and 2 <= class_count <= _MAX_SEPARATE_CLASSES):
            return []
        if (scores := self.refit_trainer(trainer)).size == 0:
            return []
        counts = np.bincount(self.members.labels, minlength=class_count).astype(np.float64)
        variants = []
        # A model that memorizes its members reveals its class weights only on non-members.
        for mask in (self.is_member, ~self.is_member):
            target_weights = solve_class_weights(self.target_scores[mask], self.probes.labels[mask], counts)
            refit_weights = solve_class_weights(scores[mask], self.probes.labels[mask], counts)
            factors = np.clip(target_weights / refit_weights, 0.01, 100)
            if factors.max() / factors.min() > _MIN_WEIGHT_RATIO:
                variants.append(cast(Trainer, trainer.with_weighting(trainer.weighting.scale_classes(factors))))
        return variants

    def _refit_all(self, trainers: Sequence[Trainer], records: Records | None = None) -> list[Floats]:
        records = self.members if records is None else records
        if all(isinstance(trainer, ProxyTrainer) for trainer in trainers) and len(records) > _MAX_TRAINING_SIZE:
            records = records.select_rows(
                create_rng(self.seed, "proxy training").permutation(len(records))[:_MAX_TRAINING_SIZE]
            )
        data_digest = compute_digest(
            records.compute_exact_digest(), self.probes.compute_exact_digest(), self.target_scores.round(9).tobytes()
        )
        keys = [compute_digest("refit", trainer.digest, data_digest, str(self.seed)) for trainer in trainers]
        tasks = {
            key: partial(_score_refit, trainer, records, self.probes, self.seed)
            for key, trainer in zip(keys, trainers, strict=True)
            if key not in self._scores_by_key
        }
        resources = Resources(
            is_thread_safe=all(trainer.resources.is_thread_safe for trainer in trainers),
            seconds_per_cell=max((trainer.resources.seconds_per_cell for trainer in trainers), default=0),
        )
        results = self.executor.run_cached_fits(
            "candidate trainers",
            tasks,
            resources=resources,
            record_count=len(records),
            column_count=records.features.shape[1],
        )
        self._scores_by_key.update(zip(tasks, results, strict=True))
        return [self._scores_by_key[key] for key in keys]

    def _compute_statistic(self, scores: Floats) -> Floats:
        """Return what the attacks compare: the true class's log-odds, or a regressor's residual."""
        labels = self.probes.labels
        if scores.ndim == 1:
            return np.asarray(scores - labels)
        if self.is_label_only:
            return np.asarray(scores.argmax(axis=1) == labels, dtype=np.float64)
        is_true_class = np.arange(scores.shape[1]) == labels[:, None]
        smoothing = np.clip(np.quantile(self.target_scores[self.target_scores > 0], 0.01) / 2, 1e-7, 0.01)
        return np.asarray(
            np.log(scores[is_true_class] + smoothing) - np.log((scores * ~is_true_class).sum(axis=1) + smoothing)
        )


def get_calibration_groups(records: Records) -> Ints:
    """Return a group index for each record: its class where classes are few and large enough, else one shared group."""
    if not records.spec.classes or len(records.spec.classes) > _MAX_SEPARATE_CLASSES:
        return np.zeros(len(records), dtype=np.int64)
    counts = np.bincount(records.labels)
    return np.where(counts[records.labels] >= _MIN_SEPARATE_CLASS_SIZE, records.labels, counts.argmax())


def _sample_probes(records: Records, rng: np.random.Generator) -> Records:
    """Sample records, preferring those of rare classes."""
    priorities = rng.random(len(records))
    if records.spec.classes:
        priorities *= np.bincount(records.labels)[records.labels]
    return records.select_rows(np.argsort(priorities)[:_MAX_PROBES_PER_SPLIT])


def _score_refit(trainer: Trainer, records: Records, probes: Records, seed: int) -> Floats:
    try:
        scores = trainer.fit(records, seed).predict_scores(probes)
    except Exception:  # a candidate that cannot be trained, for any reason, is not the target's trainer
        return np.empty(0)
    return scores if np.isfinite(scores).all() else np.empty(0)
