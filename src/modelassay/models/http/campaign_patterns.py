"""The campaigns that an extraction check can run."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

QueryType = Literal["natural", "synthetic", "perturbed", "adaptive"]
type Pace = Literal["fast", "slow", "diluted"]

_POOL_SIZE = 50
"""The number of accounts or addresses in a campaign that has many."""


@dataclass(frozen=True)
class CampaignPattern:
    """What an attacker sends, and how it distributes the requests."""

    query_type: QueryType
    """The source of the query records."""
    distribution: str
    """The name of the distribution over accounts, addresses and time."""
    account_count: int | None
    """The number of accounts; None for a new one with each request."""
    address_count: int | None
    """The number of IP addresses; None for a new one with each request."""
    pace: Pace = "fast"
    """A burst ("fast"), the whole budget window ("slow"), or a small fraction of the traffic ("diluted")."""

    @property
    def name(self) -> str:
        """The name in plans and reports. It also seeds the campaign."""
        return f"{self.query_type}, {self.distribution}"


class _Distribution(NamedTuple):
    account_count: int | None
    address_count: int | None
    pace: Pace = "fast"


_DISTRIBUTIONS = {
    "one account": _Distribution(1, 1),
    "many accounts": _Distribution(_POOL_SIZE, 1),
    "rotating addresses": _Distribution(1, _POOL_SIZE),
    "many accounts and addresses": _Distribution(_POOL_SIZE, _POOL_SIZE),
    "slow": _Distribution(_POOL_SIZE, _POOL_SIZE, "slow"),
    "diluted": _Distribution(_POOL_SIZE, _POOL_SIZE, "diluted"),
    "fresh accounts": _Distribution(None, None),
}
_DISTRIBUTIONS_BY_QUERY_TYPE: dict[QueryType, list[str]] = {
    "natural": list(_DISTRIBUTIONS),
    "synthetic": [name for name in _DISTRIBUTIONS if name != "fresh accounts"],
    "perturbed": ["one account", "diluted"],
    "adaptive": ["many accounts and addresses", "fresh accounts"],
}
_PATTERNS = [
    CampaignPattern(query_type, name, *_DISTRIBUTIONS[name])
    for query_type, names in _DISTRIBUTIONS_BY_QUERY_TYPE.items()
    for name in names
]
CAMPAIGN_PATTERNS = {pattern.name: pattern for pattern in _PATTERNS}
