"""Deployed stores contain these JSON objects, so their keys must keep their meaning."""

import json

import pytest

from modelassay.guard.state import AccountState, GlobalState, GroupState
from modelassay.guard.watermark.log import LogTotals, QueryStatistics

STATISTICS_FIELDS = {"threshold": "margin_threshold", "queries": "query_count", "changed": "watermarked_count"}
FIELDS_BY_STORAGE_KEY = {
    AccountState: {
        "spent": "usage",
        "first_seen": "first_request_time",
        "days_seen": "active_day_count",
        "last_day": "last_active_day",
        "blocked_until": "blocked_until",
        "link": "linked_group",
        "link_until": "linked_until",
        "totals": "cusums",
        "suspicion": "linkage_cusum",
        "shares": "pooled_contributions",
        "asked": "query_hashes",
        "anchors": "anchor_hashes",
        "previous": "previous_hashes",
        "cells": "cell_hashes",
    },
    GroupState: {"spent": "usage"},
    GlobalState: {
        "spent": "usage",
        "newcomers": "new_account_usage",
        "queries": "query_count",
        "totals": "cusums",
        "rises": "excursion_counts",
        "campaign": "campaign_id",
        "quiet_until": "next_alert_times",
        "counters": "counters",
    },
    QueryStatistics: STATISTICS_FIELDS,
    LogTotals: STATISTICS_FIELDS
    | {"eligible": "eligible_count", "entries": "entry_count", "remembered": "used_capacity"},
}


@pytest.mark.parametrize("record_type", FIELDS_BY_STORAGE_KEY)
def test_storage_keys_are_stable(record_type):
    field_names = FIELDS_BY_STORAGE_KEY[record_type]
    record = record_type.from_stored(field_names)
    assert vars(record) == {name: name for name in field_names.values()}
    assert json.dumps(record.to_stored()) == json.dumps(field_names)


def test_key_prefixes_are_stable():
    prefixes = [state_type.KEY_PREFIX for state_type in (AccountState, GroupState, GlobalState)]
    assert prefixes == ["account:", "group:", "everyone:"]
