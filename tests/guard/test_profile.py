import json

import pytest

from modelassay import InputError
from modelassay.guard import Caller, RefusedError
from modelassay.guard.profile import MAX_PROFILE_BYTES, read_profile


def test_category_case_does_not_change_the_bin(traffic):
    job = next(feature for feature in traffic.profile.features if feature.name == "job")
    assert job.find_bin("COOK") == job.find_bin("cook") != job.find_bin("pilot")


def test_profile_without_signals_is_logged_and_budgets_still_apply(create_guard, traffic, caplog):
    guard = create_guard(traffic.profile.model_copy(update={"signals": {}}), budgets={"account": {"rows": 3}})
    guard.admit(traffic.benign_rows[:3], Caller("client"))
    with pytest.raises(RefusedError):
        guard.admit(traffic.benign_rows[:1], Caller("client"))
    assert json.loads(caplog.messages[0])["alarm"] == "profile signals"


@pytest.mark.parametrize(
    ("changes", "expected_message"),
    [
        ({"features": []}, "features"),
        ({"features": [{"name": "age", "surprisal": []}]}, "surprisal of 'age'"),
        ({"pairs": [{"first": 0, "second": 99, "weights": [[0]]}]}, r"pair \(0, 99\)"),
        ({"false_alarm_rate": 0}, "false_alarm_rate"),
        ({"schema_version": 2}, "schema_version"),
    ],
)
def test_inconsistent_profile_is_rejected_when_it_is_read(changes, expected_message, traffic, tmp_path):
    (tmp_path / "profile.json").write_text(json.dumps(traffic.profile.to_dict() | changes))
    with pytest.raises(InputError, match=expected_message):
        read_profile(tmp_path / "profile.json")


def test_profile_may_have_a_byte_order_mark_but_not_exceed_the_limits(traffic, tmp_path):
    path = tmp_path / "profile.json"
    path.write_text(traffic.profile.to_json(), encoding="utf-8-sig")
    assert read_profile(path).to_dict() == traffic.profile.to_dict()
    with path.open("r+b") as file:
        file.truncate(MAX_PROFILE_BYTES + 1)
    with pytest.raises(InputError, match="64 MiB"):
        read_profile(path)
    path.write_text('{"features":' + "[" * 100_000)
    with pytest.raises(InputError, match="not a guard profile"):
        read_profile(path)
