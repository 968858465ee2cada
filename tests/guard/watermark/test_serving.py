"""The watermark in HTTP responses, from the middleware and from `guard serve`."""

import json

import numpy as np
import pytest
import skops.io
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.tree import DecisionTreeClassifier

from modelassay import InputError
from modelassay.guard import GuardMiddleware
from modelassay.guard.middleware.messages import send_response
from modelassay.guard.server.app import create_guarded_app


def serve_model(directory, model):
    skops.io.dump(model, directory / "model.skops")
    (directory / "guard.toml").write_text("budgets.account.rows = 5000\n[watermark]\n")
    return create_guarded_app(directory / "model.skops", directory / "guard.toml", trust_pickle=False)


@pytest.mark.parametrize("model", [LinearRegression(), FixedThresholdClassifier(LogisticRegression(), threshold=0.3)])
def test_server_rejects_a_model_that_cannot_be_watermarked(model, tmp_path, target):
    model.fit(target.training_features, target.training_labels)
    with pytest.raises(InputError, match=r"[Rr]emove \[watermark\]"):
        serve_model(tmp_path, model)


def test_served_labels_are_watermarked_and_trace_attributes_a_surrogate(tmp_path, monkeypatch, target, call_app, cli):
    monkeypatch.chdir(tmp_path)
    classes = np.array(["no", "yes"])
    app = serve_model(tmp_path, LogisticRegression().fit(target.training_features, classes[target.training_labels]))
    body = call_app(app, json={"rows": target.queries.tolist()}, headers={"x-api-key": "attacker"}).json()
    assert body["predictions"] == classes[np.argmax(body["probabilities"], axis=1)].tolist()
    assert 10 <= (classes[target.predictions] != body["predictions"]).sum() <= 20

    skops.io.dump(DecisionTreeClassifier(random_state=0).fit(target.queries, body["predictions"]), "surrogate.skops")
    for file_name, expected_account in (("surrogate.skops", app.guard.name_of("attacker")), ("model.skops", None)):
        result = cli("guard trace --settings guard.toml --json", file_name)
        assert json.loads(result.out)["account"] == expected_account


def test_trace_rejects_a_suspect_that_predicts_an_unknown_label(tmp_path, monkeypatch, target, call_app, cli):
    monkeypatch.chdir(tmp_path)
    call_app(serve_model(tmp_path, target.model), json={"rows": target.queries.tolist()})
    monkeypatch.setattr(LogisticRegression, "predict", lambda self, X: np.full(len(X), -1))
    result = cli("guard trace --settings guard.toml model.skops")
    assert result.status == 2
    assert "predicts '-1', but the classes are" in result.err


def test_application_label_is_updated_or_the_response_is_withheld(create_guard, target, call_app):
    async def predict_near_boundary(scope, receive, send):
        (row,) = json.loads((await receive())["body"])["rows"]
        body = {"probabilities": [0.55 + row[0] / 100, 0.45 - row[0] / 100], "result": {"label": "no"}}
        await send_response(send, 200, json.dumps(body).encode())

    rows = target.queries[:250].tolist()
    assert call_app(GuardMiddleware(predict_near_boundary, create_guard()), json={"rows": rows[:1]}).status_code == 500
    guard = create_guard(web={"label": "result.label", "classes": ["no", "yes"]})
    app = GuardMiddleware(predict_near_boundary, guard)
    bodies = [call_app(app, json={"rows": [row]}).json() for row in rows]
    assert {(body["result"]["label"], np.argmax(body["probabilities"])) for body in bodies} == {("no", 0), ("yes", 1)}
