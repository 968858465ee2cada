import json

import pytest
import skops.io
from sklearn.linear_model import LogisticRegression

from modelassay import InputError
from modelassay.guard import Caller, RefusedError
from modelassay.guard.calibration import calibrate_profile
from modelassay.guard.server.app import create_guarded_app


def write_profile(directory, profile, rename_column=str):
    features = [feature.model_dump() | {"name": rename_column(feature.name)} for feature in profile.features]
    (directory / "profile.json").write_text(json.dumps(profile.to_dict() | {"features": features}))
    (directory / "guard.toml").write_text('profile = "profile.json"')


def load_app(directory):
    return create_guarded_app(directory / "model.skops", directory / "guard.toml", trust_pickle=False)


def test_profile_column_that_the_model_lacks_is_rejected(directory, cli, traffic):
    write_profile(directory, traffic.profile, lambda name: name.replace("age", "timestamp"))
    result = cli("guard serve model.skops --settings guard.toml")
    assert result.status == 2
    assert "'timestamp'" in result.err


def test_profile_must_have_the_column_count_of_a_model_without_names(directory, traffic):
    write_profile(directory, traffic.profile)
    skops.io.dump(LogisticRegression().fit([[0, 0], [1, 1]], [0, 1]), directory / "model.skops")
    with pytest.raises(InputError, match=r"has 7 columns .* takes 2"):
        load_app(directory)


def test_positional_rows_are_read_in_the_models_column_order(directory, traffic):
    write_profile(directory, calibrate_profile(traffic.table.iloc[:, ::-1]), str.upper)
    guard = load_app(directory).guard
    guard.admit([list(row.values()) for row in traffic.benign_rows[:200]], Caller("client"))
    with pytest.raises(RefusedError):
        guard.admit([list(row.values()) for row in traffic.attack_rows], Caller("attacker"))


def test_server_starts_during_a_redis_outage_only_if_allowed(directory, redis_server):
    redis_server.stop()
    (directory / "guard.toml").write_text(f'store = "{redis_server.url}"')
    with pytest.raises(InputError, match="store"):
        load_app(directory)
    (directory / "guard.toml").write_text(f'store = "{redis_server.url}"\nif_store_fails = "allow"')
    assert "modelassay_guard_store_up 0" in load_app(directory).guard.metrics()


def test_model_predicts_exactly_the_rows_that_the_guard_counts(directory, traffic, call_app):
    write_profile(directory, traffic.profile)
    app = load_app(directory)
    response = call_app(app, json=traffic.benign_rows[0] | {"age": [20, 30, 40]})
    assert len(response.json()["predictions"]) == 3
    assert 'outcome="answered"} 3' in app.guard.metrics()
