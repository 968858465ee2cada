"""The guard's persistent state, and access to it within one transaction."""

import json
from dataclasses import dataclass, field
from typing import Any, ClassVar

from modelassay.guard.budgets import Usage
from modelassay.guard.stores.base import Transaction
from modelassay.guard.stores.records import StoredRecord

_JSON_ENCODER = json.JSONEncoder(separators=(",", ":"))


@dataclass
class AccountState(StoredRecord):
    """The budget usage, age and monitor statistics of one account. Times are Unix timestamps."""

    KEY_PREFIX: ClassVar[str] = "account:"

    usage: Usage = field(default_factory=dict, metadata={"key": "spent"})
    first_request_time: float | None = field(default=None, metadata={"key": "first_seen"})
    active_day_count: int = field(default=0, metadata={"key": "days_seen"})
    last_active_day: int = field(default=-1, metadata={"key": "last_day"})
    """In days since the Unix epoch."""
    blocked_until: float = field(default=0, metadata={"key": "blocked_until"})
    linked_group: str | None = field(default=None, metadata={"key": "link"})
    """The network group to which the monitor has linked the account."""
    linked_until: float = field(default=0, metadata={"key": "link_until"})
    cusums: dict[str, float] = field(default_factory=dict, metadata={"key": "totals"})
    """The CUSUM statistic of each signal."""
    linkage_cusum: float = field(default=0, metadata={"key": "suspicion"})
    """A more sensitive CUSUM over all signals. It links accounts, but never raises an alert by itself."""
    pooled_contributions: dict[str, list[int]] = field(default_factory=dict, metadata={"key": "shares"})
    """For each signal: [index of an excursion of the pooled CUSUM, this account's flagged queries within it]."""

    # Query history, each as space-separated hashes.
    query_hashes: str = field(default="", metadata={"key": "asked"})
    """The exact hashes of recent distinct queries."""
    anchor_hashes: str = field(default="", metadata={"key": "anchors"})
    """The leave-one-out hashes of the last queries that the monitor counted."""
    previous_hashes: str = field(default="", metadata={"key": "previous"})
    """The leave-one-out hashes of the previous distinct query."""
    cell_hashes: str = field(default="", metadata={"key": "cells"})
    """The grid cells of recent queries that the monitor counted."""

    def list_groups(self, identity_group: str | None, now: float) -> list[str]:
        """Return the groups whose budget applies: the caller's identity, and the network link until it expires."""
        linked_group = self.linked_group if self.linked_until > now else None
        return [group for group in (identity_group, linked_group) if group]


@dataclass
class GroupState(StoredRecord):
    """The budget usage of one group of linked accounts."""

    KEY_PREFIX: ClassVar[str] = "group:"

    usage: Usage = field(default_factory=dict, metadata={"key": "spent"})


@dataclass
class GlobalState(StoredRecord):
    """The budget usage, monitor statistics and counters of all traffic. It never expires."""

    KEY_PREFIX: ClassVar[str] = "everyone:"

    usage: Usage = field(default_factory=dict, metadata={"key": "spent"})
    new_account_usage: Usage = field(default_factory=dict, metadata={"key": "newcomers"})
    query_count: int = field(default=0, metadata={"key": "queries"})
    """The queries that the monitor has counted."""
    cusums: dict[str, float] = field(default_factory=dict, metadata={"key": "totals"})
    """The pooled CUSUM statistic of each signal."""
    excursion_counts: dict[str, int] = field(default_factory=dict, metadata={"key": "rises"})
    """How often each pooled CUSUM has left zero."""
    campaign_id: str | None = field(default=None, metadata={"key": "campaign"})
    next_alert_times: dict[str, float] = field(default_factory=dict, metadata={"key": "quiet_until"})
    """Rate-limits each alert type, so that a persistent cause does not raise one alert per request."""
    counters: dict[str, int] = field(default_factory=dict, metadata={"key": "counters"})
    """The Prometheus counters."""

    def increment_counter(self, name: str, amount: int = 1) -> None:
        """Add `amount` to the counter `name`."""
        self.counters[name] = self.counters.get(name, 0) + amount


class StateSession:
    """Loads each state once per transaction, and writes back the states that have changed.

    Args:
        transaction: The open transaction.
        ttl_seconds: How long the store must retain the account and group states that this session writes.
    """

    def __init__(self, transaction: Transaction, ttl_seconds: float) -> None:
        self.transaction, self.ttl_seconds = transaction, ttl_seconds
        self._states: dict[str, Any] = {}
        self._original_values: dict[str, str] = {}

    def load_state[State: (AccountState, GroupState, GlobalState)](
        self, state_type: type[State], state_id: str = ""
    ) -> State:
        """Return the mutable state of the account or group `state_id`, or the default if none is stored."""
        key = state_type.KEY_PREFIX + state_id
        if key not in self._states:
            (value,) = self.transaction.get_values([key])
            self._states[key] = state_type.from_stored(json.loads(value)) if value else state_type()
            self._original_values[key] = value or _serialize_state(self._states[key])
        state: State = self._states[key]
        return state

    def save_changes(self) -> None:
        """Write the changed states only, so that rejected new accounts create no keys."""
        for key, state in self._states.items():
            if (value := _serialize_state(state)) != self._original_values[key]:
                self.transaction.put_value(key, value, None if isinstance(state, GlobalState) else self.ttl_seconds)


def _serialize_state(state: StoredRecord) -> str:
    return _JSON_ENCODER.encode(state.to_stored())
