from math import ceil

import numpy as np
import pytest

from modelassay import InputError
from modelassay.guard import Caller, RefusedError


@pytest.mark.parametrize("scale", [1, 100], ids=["typical queries", "near the boundary"])
def test_global_and_account_caps_hold_after_every_query(scale, create_guard, target, query_labels):
    rows, guard = target.queries / scale, create_guard()
    labels = [query_labels(guard, batch, Caller(str(index % 4))) for index, batch in enumerate(np.split(rows, 200))]
    is_changed = np.concatenate(labels) != target.model.predict(rows)
    assert is_changed.sum() >= 10
    assert (is_changed.cumsum() <= np.arange(1, 2001) // 100).all()
    for account_index in range(4):
        changed_counts = is_changed.reshape(200, 10)[account_index::4].ravel().cumsum()
        assert all(count <= ceil(query_count / 100) for query_count, count in enumerate(changed_counts, 1))


def test_repeated_query_gets_the_same_response_and_is_logged_for_each_account(create_guard, target, query_labels):
    guard = create_guard(hardening={"noise": 0.3, "decimals": 2})
    repeated_labels = query_labels(guard, np.repeat(target.queries, 2, axis=0), Caller("client"))
    labels = repeated_labels[::2]
    assert (labels == repeated_labels[1::2]).all()
    assert (query_labels(guard, target.queries[::-1])[::-1] == labels).all()
    result = guard.trace(target.model.predict)
    assert (result.queries, result.changed, result.accounts_tested) == (2000, (labels != target.predictions).sum(), 2)
    assert not result.recognised


def test_full_log_repeats_its_watermarks_adds_none_and_alerts_once(create_guard, target, query_labels):
    guard = create_guard(watermark={"most_queries": 1000})
    labels = query_labels(guard, target.queries)
    assert (labels[:1000] != target.predictions[:1000]).any()
    assert (labels[1000:] == target.predictions[1000:]).all()
    assert (query_labels(guard, target.queries) == labels).all()
    assert [alert["alarm"] for alert in guard.alerts] == ["watermark ledger full"]


def test_store_failure_rejects_the_request_or_skips_the_watermark(tmp_path, create_guard, target, query_labels):
    store_path = tmp_path / "guard.sqlite"
    store_path.write_text("not a database" * 100)
    with pytest.raises(RefusedError, match="unavailable"):
        query_labels(create_guard(store=str(store_path)), target.queries)
    labels = query_labels(create_guard(store=str(store_path), if_store_fails="allow"), target.queries)
    assert (labels == target.predictions).all()


@pytest.mark.parametrize("output_type", ["labels", "logits", "vectors"])
def test_outputs_that_are_not_probabilities_are_rejected(output_type, create_guard, target):
    functions = {"labels": target.model.predict, "logits": target.model.decision_function, "vectors": np.asarray}
    with pytest.raises(InputError, match="for classifiers"):
        create_guard().wrap(functions[output_type])(target.queries[:5], "attacker")
