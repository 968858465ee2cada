"""The examples in the guard's how-to page run."""

import asyncio
import json
import re

import httpx
from support import ROOT

from modelassay.guard.server.app import create_guarded_app

PAGE_TEXT = (ROOT / "docs" / "how-to" / "guard-an-api.md").read_text()


async def send_prediction_request(app, body):
    async with httpx.AsyncClient(transport=httpx.ASGITransport(app)) as client:
        return await client.post("http://testserver/predict", json=body)


def test_middleware_and_server_examples_return_predictions(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", PAGE_TEXT, flags=re.DOTALL)), namespace)
    body = json.loads(re.search(r"--json '(.*)'", PAGE_TEXT)[1])
    server_app = create_guarded_app(tmp_path / "model.skops", tmp_path / "guard.toml", trust_pickle=False)
    for app in (namespace["app"], server_app):
        assert asyncio.run(send_prediction_request(app, body)).json()["probabilities"] == [[1, 0, 0]]
