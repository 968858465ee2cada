"""An exact test of whether a model reproduces the watermarked responses.

The key selects one query from each block. If the suspect is independent of the key, and predicts the runner-up class on
m of a source's queries in a block, then the selected query is one of those with probability m / BLOCK_SIZE,
independently for each block. The number of such matches is therefore Poisson-binomial for any suspect.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np

from modelassay.core.errors import InputError
from modelassay.guard.rows import Row
from modelassay.guard.stores.base import Store
from modelassay.guard.watermark.encryption import EncryptedStore
from modelassay.guard.watermark.log import BLOCK_SIZE, LogEntry, is_selected, read_entries, read_totals
from modelassay.guard.watermark.result import SourceEvidence, SourceScope, TraceResult

SuspectModel = Callable[[list[Row]], Sequence[int]]
"""Returns each row's predicted class, as an index into the served scores."""

_MIN_P_VALUE = 1e-300


def verify_watermark(
    suspect: SuspectModel, store: Store, encrypted_store: EncryptedStore, *, alpha: float
) -> TraceResult:
    """Query `suspect` on the logged rows, and test each account, each group and all accounts at level `alpha`."""
    if not 0 < alpha < 1:
        raise InputError(f"alpha is {alpha:g}, but must be between 0 and 1. For one in a thousand write 0.001.")
    totals = read_totals(store, encrypted_store)
    entries = read_entries(store, encrypted_store, totals.entry_count)
    matching_indices = _find_runner_up_matches(suspect, entries)
    selected_indices = {
        entry.eligible_index for entry in entries if is_selected(encrypted_store.hasher, entry.eligible_index)
    }
    sources_by_scope = _group_queries_by_source(entries)
    evidence = [
        _find_strongest_evidence(
            scope,
            sources,
            selected_indices=selected_indices,
            matching_indices=matching_indices,
            scope_weight=1 / len(sources_by_scope),
        )
        for scope, sources in sources_by_scope.items()
    ]
    significant_sources = {source.scope: source.name for source in evidence if source.p_value < alpha}
    return TraceResult(
        recognised=bool(significant_sources),
        account=significant_sources.get("account"),
        group=significant_sources.get("group"),
        p_value=min((source.p_value for source in evidence), default=1),
        alpha=alpha,
        evidence=evidence,
        accounts_tested=len(sources_by_scope.get("account", ())),
        groups_tested=len(sources_by_scope.get("group", ())),
        queries=totals.query_count,
        changed=totals.watermarked_count,
    )


def compute_poisson_binomial_tail(min_count: int, probabilities: Iterable[float]) -> float:
    """Return the probability of at least `min_count` successes in independent trials with these `probabilities`."""
    probability_mass = np.ones(1)
    for probability in probabilities:
        probability_mass = np.convolve(probability_mass, [1 - probability, probability])
    return float(probability_mass[min_count:].sum())


def _find_runner_up_matches(suspect: SuspectModel, entries: Sequence[LogEntry]) -> set[int]:
    """Return the indices of the eligible queries on which the suspect predicts the runner-up class."""
    distinct_entries = list({entry.eligible_index: entry for entry in entries}.values())
    if not distinct_entries:
        return set()
    predictions = np.asarray(suspect([entry.row for entry in distinct_entries]))
    if predictions.shape != (len(distinct_entries),) or predictions.dtype.kind not in "iub":
        raise InputError(
            f"suspect returned {predictions.dtype} values of shape {predictions.shape} for {len(distinct_entries)} "
            "rows. Return one integer per row: the index of its class among the served scores."
        )
    return {
        entry.eligible_index
        for entry, prediction in zip(distinct_entries, predictions.tolist(), strict=True)
        if prediction == entry.runner_up_class
    }


def _group_queries_by_source(entries: Sequence[LogEntry]) -> dict[SourceScope, dict[str, set[int]]]:
    """Return the query indices of each source. A group has all those of its accounts, also from before the link."""
    if not entries:
        return {}
    accounts: dict[str, set[int]] = defaultdict(set)
    groups: dict[str, set[int]] = defaultdict(set)
    for entry in entries:
        accounts[entry.account_id].add(entry.eligible_index)
    for group, account_id in sorted({(group, entry.account_id) for entry in entries for group in entry.groups}):
        groups[group] |= accounts[account_id]
    sources_by_scope: dict[SourceScope, dict[str, set[int]]] = {"account": accounts}
    if groups:
        sources_by_scope["group"] = groups
    sources_by_scope["everyone"] = {"": {entry.eligible_index for entry in entries}}
    return sources_by_scope


def _find_strongest_evidence(
    scope: SourceScope,
    sources: Mapping[str, set[int]],
    *,
    selected_indices: set[int],
    matching_indices: set[int],
    scope_weight: float,
) -> SourceEvidence:
    """Return the source with the smallest p-value after a weighted Bonferroni adjustment.

    Sources divide `scope_weight` in proportion to their queries, so that many small accounts cost little power.
    """
    total_query_count = sum(map(len, sources.values()))

    def compute_adjusted_p_value(query_indices: set[int]) -> float:
        matches = query_indices & matching_indices
        block_match_counts = Counter(index // BLOCK_SIZE for index in matches)
        probabilities = (count / BLOCK_SIZE for count in block_match_counts.values())
        p_value = compute_poisson_binomial_tail(len(matches & selected_indices), probabilities)
        return max(p_value, _MIN_P_VALUE) * total_query_count / (scope_weight * len(query_indices))

    p_value, name = min((compute_adjusted_p_value(indices), name) for name, indices in sources.items())
    watermarked_indices, control_indices = sources[name] & selected_indices, sources[name] - selected_indices
    return SourceEvidence(
        scope=scope,
        name=name or None,
        marked=len(watermarked_indices),
        marked_matches=len(watermarked_indices & matching_indices),
        unmarked=len(control_indices),
        unmarked_matches=len(control_indices & matching_indices),
        p_value=min(p_value, 1),
    )
