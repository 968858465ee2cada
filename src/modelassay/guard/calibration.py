"""Fitting a profile to benign traffic. Unlike the runtime, it needs pandas, SciPy and scikit-learn."""

from collections import Counter
from collections.abc import Sequence
from itertools import combinations
from math import log
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from modelassay.core.arrays import Bools, Floats, Ints, create_rng
from modelassay.core.errors import InputError
from modelassay.guard.hashing import compute_grid_cells
from modelassay.guard.monitor import ACCOUNT_WINDOW
from modelassay.guard.profile import FeaturePair, FeatureProfile, FeatureValue, Profile, Signal, SignalName, SignalRates
from modelassay.stats.logistic import build_logistic_regression
from modelassay.stats.rates import compute_wilson_interval

MAX_LEVEL_COUNT = 40
"""The maximum number of categories of a column that get a bin each."""

_MIN_ROW_COUNT = 2000
_MAX_ROW_COUNT = 30_000
_ACCOUNT_QUERY_COUNT = 10_000
_POOLED_QUERY_COUNT = 1_000_000
_MAX_POOLED_WINDOW = 4000
_NUMERIC_BIN_COUNT = 12
_MIN_LEVEL_FREQUENCY = 10
_MAX_PAIRED_FEATURE_COUNT = 50
_MAX_PAIR_COUNT = 100
_CELL_WIDTH_IN_STD = 0.3
_MIN_SUBPOPULATION_SIZE = 100
_MIN_RATE_SAMPLE_SIZE = 60
_MIN_DIVERGENCE = 0.02
"""In nats per query. A CUSUM with less evidence per query would take about a thousand queries to detect an attack."""
_MAX_POOLED_COLLISION_RATE = 0.006
"""The fraction of benign queries that may be near-duplicates of a recent query by chance."""
_MAX_ACCOUNT_COLLISION_RATE = 0.25
"""The near-duplicate rate of a benign subpopulation above which that signal is dropped."""
_CAMPAIGN_TRAFFIC_FRACTION = 0.08
"""The fraction of traffic at which the pooled tests are most sensitive to a campaign."""


class _FittedSignal(NamedTuple):
    threshold: float
    signal: Signal | None
    """None if it cannot distinguish an attack from this traffic."""


def calibrate_profile(
    traffic: pd.DataFrame, accounts: pd.Series[Any] | None = None, *, false_alarm_rate: float = 0.01, seed: int = 0
) -> Profile:
    """Fit the monitor's profile to benign queries.

    Args:
        traffic: One row per query, with exactly the columns that callers send.
        accounts: The sender of each query. With it, the benign rates also cover the most atypical account.
        false_alarm_rate: The upper bound on the probability of a false positive for each benign account.
        seed: The seed for sampling the rows and shuffling the columns.

    Raises:
        InputError: `false_alarm_rate` is out of range, or `traffic` has fewer than 2,000 distinct rows.
    """
    if not 0 < false_alarm_rate < 0.5:
        raise InputError(
            f"--false-alarm-rate is {false_alarm_rate:g}, but must be above 0 and below 0.5. For 1% write 0.01."
        )
    rng = create_rng(seed, "calibration")
    row_indices = rng.permutation(np.flatnonzero(~traffic.duplicated()))[:_MAX_ROW_COUNT]
    row_count = len(row_indices)
    if row_count < _MIN_ROW_COUNT:
        raise InputError(f"Calibration needs at least {_MIN_ROW_COUNT:,} distinct benign queries, not {row_count:,}.")
    columns = [_fit_column(str(name), cells) for name, cells in traffic.iloc[row_indices].items()]
    features = [column.feature for column in columns]
    bins = np.column_stack([column.bins for column in columns])
    account_codes = None if accounts is None else pd.factorize(accounts.iloc[row_indices])[0]
    subpopulation_masks = _build_subpopulation_masks(bins if account_codes is None else np.c_[bins, account_codes])

    training_mask = np.arange(row_count) < row_count // 2
    pairs = _fit_pairs(features, bins[training_mask], rng)
    implausible = _fit_implausible_signal(
        pairs, bins, validation_mask=~training_mask, subpopulation_masks=subpopulation_masks, rng=rng
    )
    surprisal = sum(np.take(column.feature.surprisal, column.bins) for column in columns)
    pooled_window = min(_MAX_POOLED_WINDOW, row_count // 2)
    near_duplicate = _fit_near_duplicate_signal(
        _compute_cell_matrix(columns),
        surprisal + _compute_implausibility(pairs, bins),
        pooled_window=pooled_window,
        subpopulation_masks=subpopulation_masks,
    )
    signals: dict[SignalName, Signal | None] = {
        "implausible": implausible.signal,
        "near-duplicate": near_duplicate.signal,
    }
    return Profile(
        features=features,
        pairs=pairs,
        implausible_above=implausible.threshold,
        rare_above=near_duplicate.threshold,
        pooled_window=pooled_window,
        signals={name: signal for name, signal in signals.items() if signal},
        false_alarm_rate=false_alarm_rate,
        account_queries=_ACCOUNT_QUERY_COUNT,
        pooled_queries=_POOLED_QUERY_COUNT,
    )


class _FittedColumn(NamedTuple):
    feature: FeatureProfile
    values: list[FeatureValue]
    bins: Ints


def _fit_column(name: str, cells: pd.Series[Any]) -> _FittedColumn:
    is_numeric = cells.dtype.kind in "fiu" and cells.nunique() > 2
    feature = _fit_numeric_bins(name, cells) if is_numeric else _fit_categorical_bins(name, cells)
    values = [feature.normalize_value(cell) for cell in cells.astype(object).where(cells.notna(), None)]
    bins = np.array([feature.find_bin(value) for value in values])
    surprisal = _compute_bin_surprisal(feature, values, bins)
    return _FittedColumn(FeatureProfile(**feature.model_dump() | {"surprisal": surprisal}), values, bins)


def _fit_numeric_bins(name: str, cells: pd.Series[Any]) -> FeatureProfile:
    numbers = cells.to_numpy(np.float64, na_value=np.nan)
    numbers = numbers[np.isfinite(numbers)]
    quantiles = np.unique(np.quantile(numbers, np.linspace(0, 1, _NUMERIC_BIN_COUNT + 1)[1:-1], method="lower"))
    # An edge halfway to the next larger value gives a frequent value a separate bin.
    distinct = np.unique(numbers)
    next_values = distinct[np.minimum(np.searchsorted(distinct, quantiles, "right"), len(distinct) - 1)]
    edges = sorted({float(f"{edge:.6g}") for edge in (quantiles + next_values) / 2})
    return FeatureProfile(name=name, edges=edges, cell_width=_CELL_WIDTH_IN_STD * float(numbers.std()) or 1.0)


def _fit_categorical_bins(name: str, cells: pd.Series[Any]) -> FeatureProfile:
    counts = Counter(map(FeatureProfile(name=name, levels=[]).normalize_value, cells.dropna()))
    levels = [
        str(level) for level, count in counts.most_common(MAX_LEVEL_COUNT) if level and count >= _MIN_LEVEL_FREQUENCY
    ]
    return FeatureProfile(name=name, levels=levels)


def _compute_bin_surprisal(feature: FeatureProfile, values: Sequence[FeatureValue], bins: Ints) -> list[float]:
    """Return, for each bin, the negative log-probability that another row has the same category or grid cell."""
    row_counts = np.bincount(bins, minlength=feature.bin_count)
    neighbor_counts = row_counts + 1.0
    if feature.levels is None:
        numbers = np.array(values, dtype=np.float64)
        sorted_numbers, radius = np.sort(numbers), feature.cell_width / 2
        starts, ends = np.searchsorted(sorted_numbers, [numbers - radius, numbers + radius])
        mean_neighbor_counts = np.bincount(bins, ends - starts, feature.bin_count) / np.maximum(row_counts, 1)
        neighbor_counts[:-1] = mean_neighbor_counts[:-1] + 1
    return list(np.log(len(bins) / neighbor_counts).round(3).tolist())


def _compute_cell_matrix(columns: Sequence[_FittedColumn]) -> Ints:
    """Return each row's cell on each grid, with shape (row_count, grid_count)."""
    cell_widths = [column.feature.cell_width for column in columns]
    cell_matrix = []
    for values in zip(*(column.values for column in columns), strict=True):
        cells = compute_grid_cells(values, [hash(field) for field in enumerate(values)], cell_widths)
        cell_matrix.append([hash(cell) for cell in cells])  # reduces each to int64
    return np.array(cell_matrix)


def _build_subpopulation_masks(codes: Ints) -> list[Bools]:
    """Return a mask of all rows, and one for each frequent value of each column of `codes`."""
    masks = [np.ones(len(codes), dtype=bool)]
    for column in codes.T:
        masks += [column == code for code, count in Counter(column).items() if count >= _MIN_SUBPOPULATION_SIZE]
    return masks


def _shuffle_columns(bins: Ints, copy_count: int, rng: np.random.Generator) -> Ints:
    """Return `copy_count` stacked copies of `bins`, with each column shuffled independently."""
    return np.vstack([rng.permuted(bins, axis=0) for _ in range(copy_count)])


def _fit_pairs(features: Sequence[FeatureProfile], bins: Ints, rng: np.random.Generator) -> list[FeaturePair]:
    """Fit a logistic regression that separates shuffled from real rows, on the pairs of highest mutual information."""

    def compute_joint_bins(rows: Ints, first: int, second: int) -> Ints:
        return rows[:, first] * features[second].bin_count + rows[:, second]

    entropies = [_compute_entropy(column) for column in bins.T]
    candidate_indices = sorted(np.argsort(entropies)[::-1][:_MAX_PAIRED_FEATURE_COUNT].tolist())
    mutual_information = {}
    for first, second in combinations(candidate_indices, 2):
        joint_entropy = _compute_entropy(compute_joint_bins(bins, first, second))
        mutual_information[first, second] = entropies[first] + entropies[second] - joint_entropy
    index_pairs = sorted(mutual_information, key=mutual_information.__getitem__, reverse=True)[:_MAX_PAIR_COUNT]
    if not index_pairs:
        return []

    rows = np.vstack([bins, _shuffle_columns(bins, 3, rng)])
    is_shuffled = np.arange(len(rows)) >= len(bins)
    table_sizes = [features[first].bin_count * features[second].bin_count for first, second in index_pairs]
    offsets = np.cumsum([0, *table_sizes])
    column_indices = np.column_stack([compute_joint_bins(rows, *pair) for pair in index_pairs]) + offsets[:-1]
    row_pointers = np.arange(len(rows) + 1) * len(index_pairs)
    one_hot_matrix = sparse.csr_matrix(
        (np.ones(column_indices.size), column_indices.ravel(), row_pointers), shape=(len(rows), offsets[-1])
    )
    classifier = build_logistic_regression(10, max_iter=300, tol=1e-3)
    classifier.fit(one_hot_matrix, is_shuffled)
    weight_tables = np.split(classifier.coef_[0].round(3), offsets[1:-1])
    return [
        FeaturePair(first=first, second=second, weights=weights.reshape(features[first].bin_count, -1).tolist())
        for (first, second), weights in zip(index_pairs, weight_tables, strict=True)
    ]


def _compute_entropy(codes: Ints) -> float:
    frequencies = np.unique(codes, return_counts=True)[1] / len(codes)
    return -float(frequencies @ np.log(frequencies))


def _compute_implausibility(pairs: Sequence[FeaturePair], bins: Ints) -> Floats:
    weights = (np.array(pair.weights)[bins[:, pair.first], bins[:, pair.second]] for pair in pairs)
    return sum(weights, np.zeros(len(bins)))


def _fit_implausible_signal(
    pairs: Sequence[FeaturePair],
    bins: Ints,
    *,
    validation_mask: Bools,
    subpopulation_masks: Sequence[Bools],
    rng: np.random.Generator,
) -> _FittedSignal:
    """Select the threshold that detects shuffled rows soonest, given the highest rate of any benign subpopulation."""
    real_scores = _compute_implausibility(pairs, bins)
    shuffled_scores = _compute_implausibility(pairs, _shuffle_columns(bins[validation_mask], 2, rng))
    best_fit, best_divergence = _FittedSignal(0.0, None), _MIN_DIVERGENCE
    for threshold in np.quantile(real_scores[validation_mask], [0.9, 0.95, 0.98, 0.99, 0.995, 0.998]) + 1e-6:
        is_flagged = real_scores > threshold
        attack_rate = min(0.9, float(np.mean(shuffled_scores > threshold)))
        benign_rate = _estimate_max_rate([is_flagged[mask & validation_mask] for mask in subpopulation_masks])
        if attack_rate <= benign_rate:
            continue
        if (divergence := _compute_kl_divergence(attack_rate, benign_rate)) > best_divergence:
            overall_rate = _estimate_max_rate([is_flagged[validation_mask]])
            signal = _build_signal(account_rate=benign_rate, overall_rate=overall_rate, attack_rate=attack_rate)
            best_fit, best_divergence = _FittedSignal(float(threshold), signal), divergence
    return best_fit


def _fit_near_duplicate_signal(
    cell_matrix: Ints, rarity: Floats, *, pooled_window: int, subpopulation_masks: Sequence[Bools]
) -> _FittedSignal:
    """Select the lowest rarity threshold above which benign rows seldom collide by chance."""
    has_collision = _find_collisions(cell_matrix, pooled_window)
    for threshold in np.quantile(rarity, np.linspace(0, 0.9, 19)) - 1e-6:  # the last is used if none qualifies
        is_rare = rarity > threshold
        pooled_flags = (has_collision & is_rare)[pooled_window:]
        if pooled_flags.mean() <= _MAX_POOLED_COLLISION_RATE:
            break
    subpopulation_flags = []
    for mask in subpopulation_masks:
        is_flagged = _find_collisions(cell_matrix[mask], ACCOUNT_WINDOW) & is_rare[mask]
        warm_up_count = min(ACCOUNT_WINDOW, len(is_flagged) // 2)
        subpopulation_flags.append(is_flagged[warm_up_count:])
    account_rate = _estimate_max_rate(subpopulation_flags)
    if account_rate > _MAX_ACCOUNT_COLLISION_RATE:
        return _FittedSignal(float(threshold), None)
    signal = _build_signal(
        account_rate=account_rate,
        overall_rate=_estimate_max_rate([pooled_flags]),
        attack_rate=max(2 * account_rate, 0.5 * float(is_rare.mean())),
    )
    return _FittedSignal(float(threshold), signal)


def _find_collisions(cell_matrix: Ints, window_size: int) -> Bools:
    """Return whether each row shares a cell with one of the `window_size` rows before it."""
    has_collision = np.zeros(len(cell_matrix), dtype=bool)
    for cells in cell_matrix.T:
        order = np.argsort(cells, kind="stable")
        has_collision[order[1:]] |= (np.diff(cells[order]) == 0) & (np.diff(order) <= window_size)
    return has_collision


def _estimate_max_rate(samples: Sequence[Bools]) -> float:
    """Return the highest upper Wilson bound, at one standard error, on the rate of any large enough sample."""
    return max(
        compute_wilson_interval(float(sample.mean()), len(sample), 1.0)[1]
        for sample in samples
        if len(sample) >= _MIN_RATE_SAMPLE_SIZE
    )


def _build_signal(*, account_rate: float, overall_rate: float, attack_rate: float) -> Signal:
    """Build the tests from the benign rates of the worst account and of all traffic, and an attacker's rate."""
    pooled_benign_rate = 1.5 * overall_rate  # a margin for drift
    pooled_attack_rate = max(2 * pooled_benign_rate, pooled_benign_rate + _CAMPAIGN_TRAFFIC_FRACTION * attack_rate)
    return Signal(
        account=SignalRates(benign=account_rate, attack=attack_rate),
        pooled=SignalRates(benign=pooled_benign_rate, attack=min(0.9, pooled_attack_rate)),
    )


def _compute_kl_divergence(attack_rate: float, benign_rate: float) -> float:
    """Return the divergence between two Bernoulli distributions: a CUSUM's expected increase per attack query."""
    flagged_term = attack_rate * log(attack_rate / benign_rate)
    return flagged_term + (1 - attack_rate) * log((1 - attack_rate) / (1 - benign_rate))
