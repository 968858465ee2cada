"""Training the best surrogate for each campaign's query log, once per distinct log."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from modelassay.checks.extraction.fidelity import FidelityEvaluator
from modelassay.checks.extraction.selection import FALLBACK_LEARNER, SurrogateSelector, select_best_candidate
from modelassay.checks.extraction.surrogates import Learner, Surrogate, SurrogateTrainingSet, predict_labels
from modelassay.core.arrays import Bools
from modelassay.data.records import Records
from modelassay.models.oracle import QueryLog

_MIN_TRAINING_SIZE = 10
"""With fewer records, the attacker uses the best constant prediction."""


@dataclass(kw_only=True)
class SurrogateCache:
    """Refits the learners that won the unguarded attack, and caches their per-record agreement on the test set.

    Attributes:
        selector: Selects among the learners on the validation set.
        evaluator: The test set.
        best_learner: The learner of the best unguarded surrogate.
        best_label_learner: The best of the learners that use only hard labels.
        baseline_learner: The learner of the no-query baseline.
        labelled_records: The baseline's ground-truth training set.
    """

    selector: SurrogateSelector
    evaluator: FidelityEvaluator
    best_learner: Learner
    best_label_learner: Learner
    baseline_learner: Learner
    labelled_records: Records
    _surrogate_agreements: dict[tuple[str, bytes], Bools] = field(default_factory=dict, init=False)
    _baseline_agreements: dict[int, Bools] = field(default_factory=dict, init=False)

    def store_agreement(self, query_log: QueryLog, agreement: Bools) -> None:
        """Cache the agreement of a surrogate that was already trained on `query_log`."""
        self._surrogate_agreements[_compute_cache_key(query_log)] = agreement

    def get_agreement(self, query_log: QueryLog, *, is_hardened: bool) -> Bools:
        """Return the agreement of a surrogate trained on `query_log`. If it is hardened, also try hard labels."""
        if len(query_log.queries) < _MIN_TRAINING_SIZE:
            return self.evaluator.compute_constant_agreement()
        key = _compute_cache_key(query_log)
        if key not in self._surrogate_agreements:
            learners = {self.best_learner, self.best_label_learner} if is_hardened else {self.best_learner}
            training_set = SurrogateTrainingSet.from_query_log(query_log, self.selector.attacker.featurizer)
            surrogate = self._train_surrogate(sorted(learners, key=lambda learner: learner.name), training_set)
            self._surrogate_agreements[key] = self.evaluator.compute_agreement(surrogate)
        return self._surrogate_agreements[key]

    def get_baseline_agreement(self, label_count: int) -> Bools:
        """Return the agreement of a baseline trained on at most `label_count` ground-truth labels."""
        records = self.labelled_records.select_rows(np.arange(min(label_count, len(self.labelled_records))))
        if len(records) < _MIN_TRAINING_SIZE:
            return self.evaluator.compute_constant_agreement()
        if label_count not in self._baseline_agreements:
            training_set = SurrogateTrainingSet.from_ground_truth(records, self.selector.attacker.featurizer)
            baseline = self._train_surrogate([self.baseline_learner], training_set)
            self._baseline_agreements[label_count] = self.evaluator.compute_agreement(baseline)
        return self._baseline_agreements[label_count]

    def build_suspect_model(self, query_log: QueryLog) -> Callable[[list[Any]], list[int]] | None:
        """Train a surrogate for watermark verification; None if `query_log` is too small.

        Returns:
            A function from JSON rows to class indices. It accepts only rows of `query_log`, as verification needs.
        """
        if len(query_log.queries) < _MIN_TRAINING_SIZE:
            return None
        training_set = SurrogateTrainingSet.from_query_log(query_log, self.selector.attacker.featurizer)
        surrogate = self._train_surrogate([self.best_learner, self.best_label_learner], training_set)
        row_keys = [json.dumps(row, sort_keys=True) for row in query_log.queries.to_json_rows()]
        labels_by_row = dict(zip(row_keys, predict_labels(surrogate, training_set.inputs).tolist(), strict=True))
        return lambda rows: [labels_by_row[json.dumps(row, sort_keys=True)] for row in rows]

    def _train_surrogate(self, learners: Sequence[Learner], training_set: SurrogateTrainingSet) -> Surrogate:
        best = select_best_candidate(self.selector.train_candidate(learner, training_set) for learner in learners)
        return best.surrogate or FALLBACK_LEARNER.fit(training_set)


def _compute_cache_key(query_log: QueryLog) -> tuple[str, bytes]:
    return query_log.queries.compute_digest(), query_log.scores.tobytes()
