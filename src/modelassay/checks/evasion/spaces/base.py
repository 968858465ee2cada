"""The interface between the attacks and each type of feature."""

from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from modelassay.data.records import Records

type Perturbation = NDArray[Any]
"""One entry per record along axis 0, in an encoding that is specific to its space."""


class PerturbationSpace(Protocol):
    """The allowed modifications of a record's numeric features, its categorical features or one text column."""

    @property
    def description(self) -> str:
        """The budget, as the report states it."""

    def create_identity(self, record_count: int) -> Perturbation:
        """Return a perturbation that leaves the records unchanged."""

    def sample_neighbor(
        self, records: Records, perturbation: Perturbation, progress: float, rng: np.random.Generator
    ) -> Perturbation:
        """Return a random neighbor of each record's perturbation. Steps shrink as `progress` goes from 0 to 1."""

    def apply_perturbation(self, records: Records, perturbation: Perturbation) -> Records:
        """Return a perturbed copy of `records`, which never exceeds the budget."""
