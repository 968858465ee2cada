"""A small model library with its own file format. It knows nothing about modelassay."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.spatial.distance import cdist
from scipy.special import softmax

MAGIC_BYTES = b"CENTROID1\n"


@dataclass(frozen=True)
class CentroidModel:
    """A nearest-centroid classifier. `shrinkage`, from 0 to 1, moves each class's centroid towards the overall mean."""

    classes: list[Any]
    centroids: list[list[float]]
    shrinkage: float

    @classmethod
    def train(cls, features: ArrayLike, labels: ArrayLike, shrinkage: float = 0.0) -> Self:
        """Return the model for a training set."""
        features, classes = np.asarray(features, dtype=float), np.unique(labels)
        means = np.array([features[np.asarray(labels) == label].mean(axis=0) for label in classes])
        centroids = (1 - shrinkage) * means + shrinkage * features.mean(axis=0)
        return cls(classes.tolist(), centroids.tolist(), shrinkage)

    @classmethod
    def load(cls, file: Path) -> Self:
        """Return the model that `save` wrote."""
        return cls(**json.loads(file.read_bytes().removeprefix(MAGIC_BYTES)))

    def save(self, file: Path) -> None:
        """Write the magic bytes, followed by the model as JSON."""
        file.write_bytes(MAGIC_BYTES + json.dumps(asdict(self)).encode())

    def compute_probabilities(self, features: ArrayLike) -> NDArray[np.float64]:
        """Return one row for each record, with one column for each of `classes`."""
        return softmax(-cdist(np.asarray(features, dtype=float), self.centroids, "sqeuclidean") / 2, axis=1)
