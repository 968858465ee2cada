"""Generating synthetic records by resampling, mixing or perturbing real ones."""

from dataclasses import replace

import numpy as np
import pandas as pd

from modelassay.data.records import Records, concatenate_records

_MAX_SEED_RECORDS = 100
_NOISE_SCALE = 0.05  # in standard deviations of the column


def sample_marginals(records: Records, count: int, rng: np.random.Generator) -> Records:
    """Return `count` records whose columns are sampled independently from `records`.

    Words, pixels and sparse columns are too many to sample separately, so two rounds of crossover approximate it.
    """
    samples = records.select_rows(rng.integers(len(records), size=count))
    if records.spec.text or not isinstance(records.features, pd.DataFrame):
        for _ in range(2):
            samples = crossover_records(samples, records.select_rows(rng.integers(len(records), size=count)), rng)
        return samples
    columns = {
        name: values.take(rng.integers(len(records), size=count)).reset_index(drop=True)
        for name, values in records.features.items()
    }
    return replace(samples, features=pd.DataFrame(columns))


def sample_perturbed_records(records: Records, count: int, rng: np.random.Generator) -> Records | None:
    """Return `count` copies of the first few `records` with Gaussian noise, or None if no column is numeric."""
    samples = records.select_rows(rng.integers(min(len(records), _MAX_SEED_RECORDS), size=count))
    if not isinstance(records.features, pd.DataFrame) or not isinstance(samples.features, pd.DataFrame):
        return None
    columns = {}
    for name in records.list_numeric_columns():
        observed = records.features[name].astype(float)
        values = samples.features[name].astype(float) + _NOISE_SCALE * observed.std() * rng.normal(size=count)
        is_integer = bool((observed.dropna() % 1 == 0).all())
        columns[name] = (values.round() if is_integer else values).clip(observed.min(), observed.max())
    if not columns:
        return None
    dtypes = records.features.dtypes[list(columns)].to_dict()
    return replace(samples, features=samples.features.assign(**columns).astype(dtypes))


def crossover_records(
    first: Records, second: Records, rng: np.random.Generator, keep_probability: float = 0.5
) -> Records:
    """Mix each record of `first` with the record of `second` at the same index, keeping the labels of `first`.

    Each cell or word comes from `first` with `keep_probability`. Images are blended with that weight.
    """
    return replace(first, features=first.feature_view.combine_rows(second.features, rng, keep_probability))


def add_synthetic_records(records: Records, rng: np.random.Generator, count: int = 100) -> Records:
    """Return up to `count` random records followed by as many crossovers, which no model was trained on."""
    first, second = (records.select_rows(rng.permutation(len(records))[:count]) for _ in range(2))
    return concatenate_records([first, crossover_records(first, second, rng)])
