"""Replaying one campaign against a service, without training surrogates."""

import json
from types import SimpleNamespace

import numpy as np
import pytest
from threat_support import load_test_inputs

from modelassay.checks.extraction.campaigns.replay import replay_requests
from modelassay.checks.extraction.campaigns.services import GatewayService, SimulatedService
from modelassay.checks.extraction.campaigns.traffic import Request, schedule_requests
from modelassay.checks.extraction.config import ExtractionConfig
from modelassay.guard.config import load_guard_config
from modelassay.models.http.campaign_patterns import CAMPAIGN_PATTERNS
from modelassay.models.oracle import Oracle

QUERY_COUNT = 1000


@pytest.fixture(scope="module")
def query_log(leaky, tables):
    target, records = load_test_inputs(leaky.model, tables[1])
    oracle = Oracle(target, QUERY_COUNT)
    oracle.query_model(records)
    return oracle.get_query_log()


def start_guard(**config):
    return SimulatedService(load_guard_config(config), profile=None, seed=0)


def replay_campaign(service, query_log):
    requests = schedule_requests(
        CAMPAIGN_PATTERNS["natural, one account"],
        ExtractionConfig(customer_rows=100),
        query_count=QUERY_COUNT,
        attack_batch_size=50,
        benign_batch_size=4,
        rng=np.random.default_rng(0),
    )
    return replay_requests(service, requests, query_log=query_log, benign_rows=query_log.queries.to_json_rows()[:100])


def build_lookup_model(query_log):
    keys = [json.dumps(row, sort_keys=True) for row in query_log.queries.to_json_rows()]
    labels_by_key = dict(zip(keys, query_log.labels.tolist(), strict=True))
    return lambda rows: [labels_by_key[json.dumps(row, sort_keys=True)] for row in rows]


def test_per_account_limit_rejects_attacker_but_is_not_shared(query_log):
    replay = replay_campaign(start_guard(budgets={"account": {"rows": 100}}), query_log)
    assert (replay.first_rejection.sent_count, len(replay.query_log.queries)) == (150, 100)
    assert not replay.has_shared_limit
    assert not replay.is_hardened


def test_label_only_guard_replaces_scores_but_keeps_labels(query_log):
    replay = replay_campaign(start_guard(hardening={"label_only": True}), query_log)
    assert replay.is_hardened
    assert np.array_equal(replay.query_log.scores, np.eye(2)[query_log.labels])
    assert np.array_equal(replay.query_log.labels, query_log.labels)


def test_watermark_attributes_only_model_that_reproduces_watermarked_labels(query_log):
    service = start_guard(watermark={})
    replay = replay_campaign(service, query_log)
    assert service.verify_watermark(build_lookup_model(replay.query_log))
    assert not service.verify_watermark(build_lookup_model(query_log))


def test_gateway_rotates_accounts_and_proxies():
    routes = []
    connection = SimpleNamespace(
        endpoint=SimpleNamespace(batch=1, campaign_seconds=0, proxies=("proxy 0", "proxy 1")),
        predict_scores=lambda rows, classes, account, proxy: routes.append((account, proxy)),
    )
    service = GatewayService(
        connection, accounts=("a", "b", "c"), probe_account="probe", classes=None, window_seconds=1
    )
    for index in range(4):
        request = Request(time=0, row_indices=range(1), account_index=index, address_index=index)
        service.send_request(request, [], np.empty(0))
    assert routes == [("a", "proxy 0"), ("b", "proxy 1"), ("c", "proxy 0"), ("a", "proxy 1")]
