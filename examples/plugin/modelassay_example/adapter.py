"""An adapter that lets modelassay audit, retrain and serve a `CentroidModel`."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from modelassay.models import (
    Column,
    LoadOptions,
    ModelAdapter,
    ModelSource,
    Records,
    Resources,
    Schema,
    Target,
    compute_digest,
)
from modelassay_example.centroid import MAGIC_BYTES, CentroidModel


@dataclass(frozen=True)
class CentroidPredictor:
    model: CentroidModel

    def predict_scores(self, records: Records) -> NDArray[np.float64]:
        # A reference model's training set may lack some of the audited model's classes.
        scores = np.zeros((len(records), len(records.spec.classes)))
        class_indices = [records.spec.classes.index(label) for label in self.model.classes]
        scores[:, class_indices] = self.model.compute_probabilities(records.to_model_input())
        return scores

    def predict_labels(self, records: Records) -> NDArray[Any]:
        return self.predict_scores(records).argmax(axis=1)


@dataclass(frozen=True)
class CentroidTrainer:
    shrinkage: float
    resources = Resources(is_thread_safe=True)

    @property
    def digest(self) -> str:
        return compute_digest("centroid", repr(self.shrinkage))

    def fit(self, records: Records, seed: int) -> CentroidPredictor:
        labels = np.array(records.spec.classes)[records.labels]  # records hold class indices
        return CentroidPredictor(CentroidModel.train(records.to_model_input(), labels, self.shrinkage))


class CentroidAdapter(ModelAdapter):
    name = "centroid"

    def can_load(self, source: ModelSource) -> bool:
        return isinstance(source.model, CentroidModel) or source.header.startswith(MAGIC_BYTES)

    def load_target(self, source: ModelSource, options: LoadOptions) -> Target:
        # JSON runs no code. For a format that does, call options.require_trust first.
        model = CentroidModel.load(source.file) if source.file else source.model
        columns = (Column("number"),) * len(model.centroids[0])
        return Target(
            predictor=CentroidPredictor(model),
            output_type="probabilities",
            trainer=CentroidTrainer(model.shrinkage),
            schema=Schema(columns=columns, layout="array", classes=tuple(model.classes)),
            description="A nearest-centroid classifier",
            model_object=model,
        )
