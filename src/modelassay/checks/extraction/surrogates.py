"""Surrogate models, their training sets, and the learners that fit them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

from numpy.typing import NDArray

from modelassay.core.arrays import Floats
from modelassay.data.featurization import FeatureMatrix, Featurizer
from modelassay.data.records import Records
from modelassay.models.oracle import QueryLog


class SurrogateTrainingError(Exception):
    """One learner cannot be fitted on a training set. The attack continues with the other learners."""


@dataclass(frozen=True)
class EncodedRecords:
    """Records with their feature matrices, so that several learners reuse one featurization."""

    records: Records
    matrices: FeatureMatrix

    @classmethod
    def from_records(cls, records: Records, featurizer: Featurizer) -> Self:
        """Featurize `records`."""
        return cls(records, featurizer(records))


@dataclass(frozen=True)
class SurrogateTrainingSet:
    """What a learner is fitted on.

    Attributes:
        inputs: The records, labelled with the target's predictions or with the ground truth.
        target_scores: The target's scores for them; None if the labels are the ground truth.
    """

    inputs: EncodedRecords
    target_scores: Floats | None

    @classmethod
    def from_query_log(cls, query_log: QueryLog, featurizer: Featurizer) -> Self:
        """Return the queries, labelled with the target's predictions."""
        records = replace(query_log.queries, labels=query_log.labels)
        return cls(EncodedRecords.from_records(records, featurizer), query_log.scores)

    @classmethod
    def from_ground_truth(cls, records: Records, featurizer: Featurizer) -> Self:
        """Return `records` with their own labels."""
        return cls(EncodedRecords.from_records(records, featurizer), None)

    @property
    def labels(self) -> NDArray[Any]:
        """Class indices, or regression targets."""
        return self.inputs.records.labels

    @property
    def class_count(self) -> int:
        """The number of classes; 0 for a regressor."""
        return len(self.inputs.records.spec.classes or ())


type Surrogate = Callable[[EncodedRecords], Floats]
"""A fitted model. It returns class scores of shape (record_count, class_count), or one regression value per record."""


@dataclass(frozen=True)
class Learner:
    """A learning algorithm that the attacker can use.

    Attributes:
        name: Its stable identifier in report.json.
        fit: Trains a surrogate. It may raise `SurrogateTrainingError`.
        uses_scores: Whether it needs the target's scores (soft labels), rather than hard labels only.
    """

    name: str
    fit: Callable[[SurrogateTrainingSet], Surrogate]
    uses_scores: bool = False


def predict_labels(surrogate: Surrogate, inputs: EncodedRecords) -> NDArray[Any]:
    """Return the index of each record's highest-scoring class, or its regression value."""
    scores = surrogate(inputs)
    return scores if scores.ndim == 1 else scores.argmax(axis=1)
