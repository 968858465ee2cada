"""The profile of benign traffic: histograms, pairwise weights and rates. It contains no query."""

import unicodedata
from bisect import bisect_right
from collections.abc import Sequence
from functools import cached_property
from math import exp, isfinite, log
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self

from pydantic import Field, ValidationError, model_validator

from modelassay.core.errors import InputError, format_values
from modelassay.core.files import require_file
from modelassay.core.frozen import FrozenModel, JsonReport
from modelassay.core.limits import MIB, validate_size

FeatureValue = float | str | None
"""A normalized cell: a float for a numeric feature, a string for a categorical one, or None if it is missing."""
SignalName = Literal["implausible", "near-duplicate"]

GRID_SHIFTS = (0.17, 0.5, 0.83)
"""Numbers are quantized on three shifted grids, so that a small perturbation rarely changes the cell on all three."""
MAX_PROFILE_BYTES = 64 * MIB

_MAX_REQUIRED_UNKNOWN_RATE = 0.001
_OUTLIER_CELL_COUNT = 10  # three standard deviations


def _normalize_level(level: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", level).casefold().split())


class FeatureProfile(FrozenModel):
    """The histogram of one input column in benign traffic."""

    name: str
    """The column's name."""
    levels: list[str] | None = None
    """The common categories, one bin each; null for a numeric column."""
    edges: list[float] = []
    """The bin edges of a numeric column, in ascending order."""
    cell_width: float = Field(default=1.0, gt=0)
    """The spacing of the near-duplicate grids for a numeric column, in the column's units."""
    surprisal: list[float] = []
    """For each bin, the negative log-probability (in nats) that another row has the same category or grid cell. The
    last bin is for uncommon categories and missing values."""

    @property
    def bin_count(self) -> int:
        """The number of bins, including the last one for unknown values."""
        return len(self.levels) + 1 if self.levels is not None else len(self.edges) + 2

    @property
    def unknown_rate(self) -> float:
        """The fraction of calibration rows in the last bin."""
        return exp(-self.surprisal[-1])

    @property
    def is_required(self) -> bool:
        """Whether practically every calibration row had a number or a common category."""
        return self.unknown_rate < _MAX_REQUIRED_UNKNOWN_RATE

    def normalize_value(self, cell: Any) -> FeatureValue:
        """Return one canonical value for cells that a model treats as equal, such as 39, 39.0 and "39"."""
        if isinstance(cell, str) and cell in self._level_indices:
            return cell
        try:
            number = float(cell) + 0.0  # adding 0.0 turns -0.0 into 0.0
        except TypeError, ValueError, OverflowError:
            return None if self.levels is None or cell in (None, "") else str(cell).strip()
        if not isfinite(number):
            return None
        return number if self.levels is None else repr(number)

    def find_bin(self, value: FeatureValue) -> int:
        """Return the bin index of a normalized value."""
        if isinstance(value, float):
            return bisect_right(self.edges, value)
        if value is None or not self.levels:
            return self.bin_count - 1
        if (index := self._level_indices.get(value)) is not None:
            return index
        return self._normalized_level_indices.get(_normalize_level(value), self.bin_count - 1)

    def is_unknown(self, value: FeatureValue) -> bool:
        """Return whether `value` is missing, an uncommon category, or a number far outside the bin edges."""
        if isinstance(value, float) and self.edges:
            margin = _OUTLIER_CELL_COUNT * self.cell_width
            return not self.edges[0] - margin <= value <= self.edges[-1] + margin
        return self.find_bin(value) == self.bin_count - 1

    @cached_property
    def _level_indices(self) -> dict[str, int]:
        return {level: index for index, level in enumerate(self.levels or ())}

    @cached_property
    def _normalized_level_indices(self) -> dict[str, int]:
        return {_normalize_level(level): index for level, index in reversed(self._level_indices.items())}


class FeaturePair(FrozenModel):
    """The contribution of two dependent features to a row's implausibility score."""

    first: int
    """The index of the first feature."""
    second: int
    """The index of the second feature."""
    weights: list[list[float]]
    """Logistic regression weights, indexed by the two features' bins. A positive weight means that the combination is
    more frequent in independently shuffled columns than in real rows."""


class SignalRates(FrozenModel):
    """The two hypotheses of a CUSUM test on how often a signal flags a query."""

    benign: float = Field(gt=0, lt=1)
    """The fraction of queries that are flagged in benign traffic (the null hypothesis)."""
    attack: float = Field(gt=0, lt=1)
    """The fraction of queries that are flagged during an attack (the alternative hypothesis)."""

    def update_cusum(self, cusum: float, is_flagged: bool) -> float:
        """Return the CUSUM statistic after one more query."""
        return max(0.0, cusum + (self._flagged_log_ratio if is_flagged else self._unflagged_log_ratio))

    @cached_property
    def _flagged_log_ratio(self) -> float:
        return log(self.attack / self.benign)

    @cached_property
    def _unflagged_log_ratio(self) -> float:
        return log((1 - self.attack) / (1 - self.benign))


class Signal(FrozenModel):
    """The CUSUM tests of one type of suspicious query."""

    account: SignalRates
    """The test for one account. Its benign rate is the highest of any subpopulation or account."""
    pooled: SignalRates
    """The test for all traffic together."""


class AnomalyScores(NamedTuple):
    """A row's surprisal, summed over its features, and its implausibility, summed over the feature pairs."""

    surprisal: float
    implausibility: float


class Profile(JsonReport):
    """The result of `modelassay guard calibrate`: the model of benign queries that the monitor uses."""

    schema_version: Literal[1] = 1
    """The version of this format."""
    kind: Literal["guard profile"] = "guard profile"
    """The type of this document."""
    features: list[FeatureProfile] = Field(min_length=1)
    """The columns that callers send, in order."""
    pairs: list[FeaturePair]
    """The most dependent feature pairs. The sum of their weights is a row's implausibility."""
    implausible_above: float
    """The implausibility above which a query is flagged as synthetic."""
    rare_above: float
    """The sum of surprisal and implausibility above which a query can be flagged as a near-duplicate. Common rows
    collide by chance."""
    pooled_window: int
    """The number of recent queries, of all accounts, that are searched for near-duplicates."""
    signals: dict[SignalName, Signal]
    """The signals that can distinguish an attack from this traffic. The monitor is off if there are none."""
    false_alarm_rate: float = Field(gt=0, lt=1)
    """The upper bound on the probability of a false positive, for each benign account and for all benign traffic."""
    account_queries: int = Field(ge=1)
    """The number of one account's distinct queries over which `false_alarm_rate` holds."""
    pooled_queries: int = Field(ge=1)
    """The number of distinct queries, of all accounts, over which `false_alarm_rate` holds."""

    @model_validator(mode="after")
    def _validate_shapes(self) -> Self:
        bin_counts = dict(enumerate(feature.bin_count for feature in self.features))
        for feature in self.features:
            if len(feature.surprisal) != feature.bin_count or min(feature.surprisal) < -1:
                raise ValueError(f"the surprisal of {feature.name!r} does not match its {feature.bin_count} bins")
        for pair in self.pairs:
            row_lengths = set(map(len, pair.weights))
            if len(pair.weights) != bin_counts.get(pair.first) or row_lengths != {bin_counts.get(pair.second)}:
                raise ValueError(f"the weights of pair ({pair.first}, {pair.second}) do not match the features")
        return self

    @cached_property
    def feature_names(self) -> list[str]:
        """The name of each feature."""
        return [feature.name for feature in self.features]

    @cached_property
    def cell_widths(self) -> list[float]:
        """The grid spacing of each feature."""
        return [feature.cell_width for feature in self.features]

    @cached_property
    def linkage_rates(self) -> SignalRates:
        """The hypotheses of the linkage CUSUM, which counts a query that any signal flags."""
        benign_rate = sum(signal.pooled.benign for signal in self.signals.values())
        return SignalRates(benign=min(0.2, benign_rate), attack=0.4)

    def compute_cusum_threshold(self, query_count: int) -> float:
        """Return the threshold at which `false_alarm_rate` holds over `query_count` benign queries, for all signals.

        A CUSUM reaches h within n benign queries with probability at most n / e^h.
        """
        return log(len(self.signals) * query_count / self.false_alarm_rate)

    def compute_anomaly_scores(self, values: Sequence[FeatureValue]) -> AnomalyScores:
        """Score a row, given as one normalized value per feature."""
        bins = [feature.find_bin(value) for feature, value in zip(self.features, values, strict=True)]
        surprisal = sum([feature.surprisal[index] for feature, index in zip(self.features, bins, strict=True)])
        implausibility = sum([weights[bins[first]][bins[second]] for first, second, weights in self._unpacked_pairs])
        return AnomalyScores(surprisal, implausibility)

    @cached_property
    def _unpacked_pairs(self) -> list[tuple[int, int, list[list[float]]]]:
        """Avoids three attribute lookups per pair in the per-row loop."""
        return [(pair.first, pair.second, pair.weights) for pair in self.pairs]

    def __str__(self) -> str:
        lines = [
            f"Columns that callers must send: {format_values(self.feature_names, 50)}.",
            f"False positive probability: at most {100 * self.false_alarm_rate:g}% per benign account within "
            f"{self.account_queries:,} distinct queries, and for all benign traffic within {self.pooled_queries:,}.",
        ]
        for name, signal in self.signals.items():
            lines.append(f"Queries flagged as {name}: at most {signal.account.benign:.1%} in any benign subpopulation.")
        if "implausible" not in self.signals:
            lines.append("The columns are nearly independent, so synthetic rows look real and will not be detected.")
        if "near-duplicate" not in self.signals:
            lines.append("Benign rows are often near-duplicates, so perturbed rows will not be detected.")
        elif identifier_columns := [feature.name for feature in self.features if feature.levels == []]:
            lines.append(
                f"No value recurs in {format_values(identifier_columns)}, and rows that differ there are not "
                "near-duplicates. Exclude timestamps and IDs with --ignore."
            )
        return "\n".join(lines)


def read_profile(path: Path) -> Profile:
    """Read a profile from a JSON file, or raise InputError if the file is unreadable or invalid."""
    file, hint = require_file(path), "Create one with: modelassay guard calibrate"
    validate_size(f"The guard profile {file}", file.stat().st_size, MAX_PROFILE_BYTES, hint)
    try:
        return Profile.model_validate_json(file.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"Cannot read the guard profile {file}: {error.strerror}. Check its permissions.") from error
    except UnicodeDecodeError as error:
        raise InputError(f"The guard profile {file} is not UTF-8 text. {hint}") from error
    except ValidationError as error:
        detail = error.errors(include_input=False)[0]
        location, message = ".".join(map(str, detail["loc"]))[:100], detail["msg"][:200]
        cause = f"{location}: {message}" if location else message
        raise InputError(f"{file} is not a guard profile ({cause}). {hint}") from error
