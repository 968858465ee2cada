"""The attacker's prior over images or other all-numeric records: their mean and covariance, but no labelled record."""

from dataclasses import replace

import numpy as np
import pandas as pd
from sklearn.decomposition import PCA

from modelassay.core.arrays import Floats
from modelassay.data.records import Records

_MAX_COMPONENT_COUNT = 40
_MAX_RECORD_COUNT = 4000


def has_numeric_features(records: Records) -> bool:
    """Return whether the records are images, or a table of numbers without categories or missing values."""
    features, spec = records.features, records.spec
    if not isinstance(features, pd.DataFrame):
        return spec.layout == "image"
    if spec.categorical or spec.one_hot_groups or features.isna().any(axis=None):
        return False
    return all(dtype.kind in "fiu" for dtype in features.dtypes)


class GaussianPrior:
    """A normal distribution over the records' principal components, whose latent vectors are standard normal.

    Attributes:
        mean: Each feature's mean.
        min_values: Each feature's minimum.
        max_values: Each feature's maximum.
        components: Shape (latent_size, feature_count); the principal axes, each scaled to one standard deviation.
    """

    def __init__(self, records: Records) -> None:
        self._records = records.select_rows(np.arange(min(len(records), _MAX_RECORD_COUNT)))
        values = np.asarray(self._records.features, dtype=np.float64)
        self.mean: Floats = values.mean(axis=0)
        self.min_values: Floats = values.min(axis=0)
        self.max_values: Floats = values.max(axis=0)
        ranges = self.max_values - self.min_values
        scale = 1 if records.spec.layout == "image" else np.where(ranges > 0, ranges, 1)
        pca = PCA(min(_MAX_COMPONENT_COUNT, *values.shape), random_state=0).fit(values / scale)
        self.components: Floats = pca.components_ * np.sqrt(pca.explained_variance_)[:, None] * scale

    def decode_latents(self, latents: Floats) -> Records:
        """Return one record for each row of `latents`, within each feature's range and with its dtype."""
        template = self._records.select_rows(np.zeros(len(latents), dtype=np.int64))
        values = (self.mean + latents @ self.components).clip(self.min_values, self.max_values)
        features = self._records.features
        if not isinstance(features, pd.DataFrame):
            return replace(template, features=values.astype(features.dtype))
        is_integer = np.array([dtype.kind != "f" for dtype in features.dtypes])
        frame = pd.DataFrame(np.where(is_integer, values.round(), values), columns=features.columns)
        return replace(template, features=frame.astype(features.dtypes.to_dict()))
