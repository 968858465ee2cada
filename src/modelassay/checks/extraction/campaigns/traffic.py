"""Scheduling one campaign's requests among those of benign clients."""

from dataclasses import dataclass

import numpy as np

from modelassay.checks.extraction.config import ExtractionConfig
from modelassay.models.http.campaign_patterns import CampaignPattern

PROBE_ACCOUNT_INDEX = -1
"""An account that takes no part in the campaign, and tests afterwards whether an aggregate limit applies."""

_BURST_WINDOW_FRACTION = 1 / 24
_BENIGN_ROWS_PER_DILUTED_QUERY = 9
_ROWS_PER_BENIGN_CLIENT = 20
_MIN_BENIGN_CLIENT_COUNT = 100


@dataclass(frozen=True, kw_only=True)
class Request:
    """One request to the model.

    Attributes:
        time: Seconds since the start of the campaign.
        row_indices: Indices into the campaign's queries or, for a benign request, into the benign rows.
        account_index: Identifies the account, among the attacker's or among the benign ones.
        address_index: Identifies the IP address in the same way.
        is_benign: Whether a benign client sends it, rather than the attacker.
        is_established: Whether the account is established, rather than new.
    """

    time: float
    row_indices: range
    account_index: int
    address_index: int
    is_benign: bool = False
    is_established: bool = False


def schedule_requests(
    pattern: CampaignPattern,
    config: ExtractionConfig,
    *,
    query_count: int,
    attack_batch_size: int,
    benign_batch_size: int,
    rng: np.random.Generator,
) -> list[Request]:
    """Return the attacker's and the benign clients' requests in time order.

    Benign traffic continues at a constant rate for at least one window, so that a lockout after a burst is measured.
    """
    window_count = 1.0
    if pattern.pace == "diluted":
        window_count = max(1.0, _BENIGN_ROWS_PER_DILUTED_QUERY * query_count / config.customer_rows)
    duration = config.window_seconds * (_BURST_WINDOW_FRACTION if pattern.pace == "fast" else window_count)
    requests = [
        *_schedule_attack_requests(pattern, query_count, duration=duration, max_batch_size=attack_batch_size),
        *_schedule_benign_requests(config, window_count, batch_size=benign_batch_size, rng=rng),
    ]
    return sorted(requests, key=lambda request: request.time)


def _schedule_attack_requests(
    pattern: CampaignPattern, query_count: int, *, duration: float, max_batch_size: int
) -> list[Request]:
    # Batches are small enough that every account and address is used.
    batch_size = max(1, min(max_batch_size, query_count // max(pattern.account_count or 1, pattern.address_count or 1)))
    return [
        Request(
            time=duration * start / query_count,
            row_indices=range(start, min(query_count, start + batch_size)),
            account_index=batch_index % (pattern.account_count or query_count),
            address_index=batch_index % (pattern.address_count or query_count),
        )
        for batch_index, start in enumerate(range(0, query_count, batch_size))
    ]


def _schedule_benign_requests(
    config: ExtractionConfig, window_count: float, *, batch_size: int, rng: np.random.Generator
) -> list[Request]:
    starts = range(0, round(window_count * config.customer_rows), batch_size)
    client_count = max(_MIN_BENIGN_CLIENT_COUNT, len(starts) * batch_size // _ROWS_PER_BENIGN_CLIENT)
    times = rng.random(len(starts)) * window_count * config.window_seconds
    client_indices = rng.integers(client_count, size=len(starts))
    return [
        Request(
            time=time,
            row_indices=range(start, start + batch_size),
            account_index=client_index,
            address_index=client_index,
            is_benign=True,
            is_established=client_index >= client_count * config.new_customer_share,
        )
        for time, start, client_index in zip(times.tolist(), starts, client_indices.tolist(), strict=True)
    ]
