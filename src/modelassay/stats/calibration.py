"""Monotone transformations that put scores on a common scale."""

import numpy as np
from scipy.special import ndtri
from scipy.stats import rankdata

from modelassay.core.arrays import Floats, Ints


def compute_normal_scores(values: Floats) -> Floats:
    """Replace each value by the standard normal quantile of its rank."""
    return np.asarray(ndtri(rankdata(values) / (len(values) + 1)))


def match_quantiles(values: Floats, source: Floats, reference: Floats, groups: Ints) -> Floats:
    """Apply to `values` the monotone map that gives `source` the distribution of `reference`, within each group.

    Args:
        values: Shape (record_count,).
        source: Shape (record_count,). Tied values are mapped to the middle of their range of ranks.
        reference: Shape (record_count,), or (model_count, record_count) to average the quantiles of several models.
        groups: The group index of each record.
    """
    matched_values = np.empty(len(values))
    for group in np.unique(groups):
        mask = groups == group
        source_values, counts = np.unique(source[mask], return_counts=True)
        quantiles = np.sort(np.atleast_2d(reference)[:, mask], axis=1).mean(axis=0)
        matched_values[mask] = np.interp(values[mask], source_values, quantiles[np.cumsum(counts) - (counts + 1) // 2])
    return matched_values
