"""Sequential detection of synthetic queries, and of small perturbations of earlier queries.

Benign clients repeat queries and change one field at a time, so those queries are not counted. Every other query
updates a CUSUM test for its account and a pooled one for all traffic.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from modelassay.guard.hashing import SHORT_HASH_LENGTH, QuerySketch
from modelassay.guard.profile import GRID_SHIFTS, Profile, SignalRates
from modelassay.guard.state import AccountState, GlobalState, StateSession

ACCOUNT_WINDOW = 128
"""The number of an account's previous distinct queries with which each of its queries is compared."""
LINKAGE_THRESHOLD = 7.0
"""The linkage CUSUM at which an account is suspicious: about three flagged queries in quick succession."""

_ANCHOR_COUNT = 8
_MAX_CONTRIBUTIONS_PER_EXCURSION = 3
_SLOT_COUNT = 2**16
_EMPTY_SLOT = "- - - 0"


@dataclass
class Detections:
    """The signals whose CUSUM has reached its threshold, for the account and for all traffic."""

    account_signals: set[str] = field(default_factory=set)
    pooled_signals: set[str] = field(default_factory=set)


def monitor_queries(
    sketches: Sequence[QuerySketch], account_id: str, *, profile: Profile, session: StateSession
) -> Detections:
    """Update the account's and the pooled CUSUMs in `session` with the queries of one request."""
    account, global_state = session.load_state(AccountState, account_id), session.load_state(GlobalState)
    recent_queries = _RecentQueryTable(session, sketches, profile.pooled_window)
    account_threshold = profile.compute_cusum_threshold(profile.account_queries)
    pooled_threshold = profile.compute_cusum_threshold(profile.pooled_queries)
    linkage_rates, detections = profile.linkage_rates, Detections()
    for sketch in sketches:
        if not _update_query_history(account, sketch):
            continue
        global_state.query_count += 1
        pooled_match = recent_queries.record_query(sketch, account_id, global_state.query_count)
        has_account_match = sketch.is_rare and any(cell in account.cell_hashes for cell in sketch.cell_hashes)
        account.cell_hashes = _append_hashes(account.cell_hashes, sketch.cell_hashes, ACCOUNT_WINDOW * len(GRID_SHIFTS))
        account_flags = {"implausible": sketch.is_implausible, "near-duplicate": has_account_match}
        pooled_flags = {"implausible": sketch.is_implausible, "near-duplicate": pooled_match == "near"}
        is_flagged = False
        for name, signal in profile.signals.items():
            is_flagged = is_flagged or account_flags[name] or pooled_flags[name]
            account.cusums[name] = signal.account.update_cusum(account.cusums.get(name, 0), account_flags[name])
            if account.cusums[name] >= account_threshold:
                detections.account_signals.add(name)
            if pooled_match != "exact":
                _update_pooled_cusum(
                    global_state,
                    account,
                    signal_name=name,
                    rates=signal.pooled,
                    is_flagged=pooled_flags[name],
                    threshold=pooled_threshold,
                )
                if global_state.cusums.get(name, 0) >= pooled_threshold:
                    detections.pooled_signals.add(name)
        linkage_cusum = linkage_rates.update_cusum(account.linkage_cusum, is_flagged)
        account.linkage_cusum = min(2 * LINKAGE_THRESHOLD, linkage_cusum)
    recent_queries.save_changes()
    return detections


def _update_query_history(account: AccountState, sketch: QuerySketch) -> bool:
    """Record the query, and return whether it is novel: neither a repeat nor a one-field change of a recent query."""
    if sketch.exact_hash in account.query_hashes:
        return False
    account.query_hashes = _append_hashes(account.query_hashes, [sketch.exact_hash], 2 * ACCOUNT_WINDOW)
    hashes = sketch.leave_one_out_hashes
    recent_hashes = {*account.anchor_hashes.split(), *account.previous_hashes.split()}
    account.previous_hashes = " ".join(hashes)
    if not recent_hashes.isdisjoint(hashes):
        return False
    account.anchor_hashes = _append_hashes(account.anchor_hashes, hashes, _ANCHOR_COUNT * len(hashes))
    return True


def _update_pooled_cusum(
    global_state: GlobalState,
    account: AccountState,
    *,
    signal_name: str,
    rates: SignalRates,
    is_flagged: bool,
    threshold: float,
) -> None:
    """Cap each account's contributions to an excursion, so that one atypical client does not resemble a campaign."""
    cusum = global_state.cusums.get(signal_name, 0)
    if is_flagged:
        excursion_index = global_state.excursion_counts.get(signal_name, 0)
        if cusum == 0:
            excursion_index += 1
        global_state.excursion_counts[signal_name] = excursion_index
        last_excursion_index, contribution_count = account.pooled_contributions.get(signal_name, (0, 0))
        contribution_count = contribution_count + 1 if last_excursion_index == excursion_index else 1
        account.pooled_contributions[signal_name] = [excursion_index, contribution_count]
        if contribution_count > _MAX_CONTRIBUTIONS_PER_EXCURSION and cusum < threshold:
            return
    global_state.cusums[signal_name] = min(1.5 * threshold, rates.update_cusum(cusum, is_flagged))


def _append_hashes(history: str, hashes: Sequence[str], max_count: int) -> str:
    """Return the last `max_count` of `history` and `hashes`, each followed by a space."""
    return (history + " ".join(hashes) + " ")[-(SHORT_HASH_LENGTH + 1) * max_count :]


class _RecentQueryTable:
    """A fixed-size hash table in the store, from a grid cell to the last rare query of any account in that cell."""

    def __init__(self, session: StateSession, sketches: Sequence[QuerySketch], window_size: int) -> None:
        self._session, self._window_size = session, window_size
        keys = list({_get_slot_key(cell) for sketch in sketches if sketch.is_rare for cell in sketch.cell_hashes})
        self._slots = dict(zip(keys, session.transaction.get_values(keys), strict=True)) if keys else {}
        self._changed_slots: dict[str, str] = {}

    def record_query(self, sketch: QuerySketch, account_id: str, query_index: int) -> Literal["exact", "near"] | None:
        """Record a rare query, and return its closest match among the recent queries of other accounts."""
        if not sketch.is_rare:
            return None
        account_prefix = account_id[:8]
        matching_hashes = []
        for cell in sketch.cell_hashes:
            key = _get_slot_key(cell)
            stored_cell, stored_hash, stored_account, stored_index = (self._slots[key] or _EMPTY_SLOT).split()
            is_same_cell = stored_cell == cell and stored_account != account_prefix
            if is_same_cell and query_index - int(stored_index) <= self._window_size:
                matching_hashes.append(stored_hash)
            self._slots[key] = self._changed_slots[key] = f"{cell} {sketch.exact_hash} {account_prefix} {query_index}"
        if not matching_hashes:
            return None
        return "exact" if sketch.exact_hash in matching_hashes else "near"

    def save_changes(self) -> None:
        """Write the slots that `record_query` has changed."""
        for key, value in self._changed_slots.items():
            self._session.transaction.put_value(key, value, self._session.ttl_seconds)


def _get_slot_key(cell_hash: str) -> str:
    return f"cell:{int(cell_hash, 16) % _SLOT_COUNT}"
