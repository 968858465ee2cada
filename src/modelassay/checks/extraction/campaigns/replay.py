"""Sending one campaign's requests to a service, and recording the responses."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from modelassay.checks.extraction.campaigns.services import Service
from modelassay.checks.extraction.campaigns.traffic import PROBE_ACCOUNT_INDEX, Request
from modelassay.core.arrays import Floats
from modelassay.models.oracle import QueryLog

_NO_SCORES = np.empty(0)


@dataclass(frozen=True, kw_only=True)
class TrafficSnapshot:
    """The attacker's row counts at one point in time."""

    sent_count: int
    answered_count: int
    elapsed_seconds: float


@dataclass(frozen=True, kw_only=True)
class BenignOutcome:
    """The outcome of one benign request."""

    is_rejected: bool
    is_new_account: bool


@dataclass(kw_only=True)
class ReplayResult:
    """What a service did during one campaign.

    Attributes:
        query_log: The answered queries, with the outputs that the attacker received.
        first_alert: The traffic up to the first alert that the attacker raised.
        first_rejection: The traffic up to the attacker's first rejected request.
        benign_outcomes: One for each benign request.
        is_hardened: Whether the received scores differ from the model's.
        has_shared_limit: Whether, at the end, an account outside the campaign was rejected too.
    """

    query_log: QueryLog
    first_alert: TrafficSnapshot | None = None
    first_rejection: TrafficSnapshot | None = None
    benign_outcomes: list[BenignOutcome] = field(default_factory=list)
    is_hardened: bool = False
    has_shared_limit: bool = False


def replay_requests(
    service: Service, requests: Sequence[Request], *, query_log: QueryLog, benign_rows: Sequence[Any]
) -> ReplayResult:
    """Send `requests` in order.

    Args:
        service: The defended model.
        requests: The attacker's and the benign clients' requests.
        query_log: The attacker's queries, with the undefended model's outputs.
        benign_rows: The JSON rows that benign clients cycle through.
    """
    result, query_rows = ReplayResult(query_log=query_log), query_log.queries.to_json_rows()
    answered_indices: list[int] = []
    score_batches: list[Floats] = []
    sent_count = 0
    for request in filter(service.can_send, requests):
        if request.is_benign:
            rows = [benign_rows[index % len(benign_rows)] for index in request.row_indices]
            is_rejected = service.send_request(request, rows, _NO_SCORES) is None
            result.benign_outcomes.append(
                BenignOutcome(is_rejected=is_rejected, is_new_account=not request.is_established)
            )
            continue
        batch = slice(request.row_indices.start, request.row_indices.stop)
        sent_count += len(request.row_indices)
        alert_counter = service.get_alert_counter()  # alerts from benign requests do not count as detection
        scores = service.send_request(request, query_rows[batch], query_log.scores[batch])
        if scores is not None:
            answered_indices += request.row_indices
            score_batches.append(scores)
        snapshot = TrafficSnapshot(
            sent_count=sent_count, answered_count=len(answered_indices), elapsed_seconds=service.get_elapsed_seconds()
        )
        if result.first_rejection is None and scores is None:
            result.first_rejection = snapshot
        if result.first_alert is None and service.get_alert_counter() > alert_counter:
            result.first_alert = snapshot
        if scores is None and sent_count == len(query_rows):
            probe = replace(request, account_index=PROBE_ACCOUNT_INDEX)
            result.has_shared_limit = service.send_request(probe, query_rows[batch], _NO_SCORES) is None

    result.query_log = query_log.select_rows(np.array(answered_indices, dtype=np.int64))
    if score_batches and not np.allclose(received_scores := np.concatenate(score_batches), result.query_log.scores):
        result.query_log = _replace_scores(result.query_log, received_scores)
        result.is_hardened = True
    return result


def _replace_scores(query_log: QueryLog, scores: Floats) -> QueryLog:
    if scores.ndim == 1:
        return replace(query_log, scores=scores, labels=scores)
    # Where the top class is unchanged, the label still follows the model's decision threshold.
    top_classes = scores.argmax(axis=1)
    labels = np.where(top_classes == query_log.scores.argmax(axis=1), query_log.labels, top_classes)
    return replace(query_log, scores=scores, labels=labels)
