import json

import pytest
from fastapi import FastAPI, Request, Response

from modelassay.guard import GuardMiddleware


@pytest.fixture(scope="session")
def exact_scores():
    """What the test application predicts for every row."""
    return [0.1234, 0.6543, 0.2223]


@pytest.fixture(scope="session")
def create_client(call_app, exact_scores):
    """Create a guarded FastAPI application in this process, and return a function that sends it one request."""

    def create_client(guard, fixed_response=None, **middleware_options):
        app = FastAPI()
        app.add_middleware(GuardMiddleware, guard=guard, **middleware_options)
        app.get("/health")(lambda: "ok")

        @app.api_route("/predict", methods=["GET", "POST", "OPTIONS"])
        async def predict_probabilities(request: Request):
            if request.headers.get("x-api-key", "").startswith("invalid"):
                return Response(status_code=401)
            if fixed_response is not None:
                return fixed_response
            body = await request.body()
            rows = json.loads(body)["instances"] if b"instances" in body else []
            return {"probabilities": [exact_scores] * len(rows), "query": request.url.query}

        def send_request(row_count=1, account="client", *, headers=(), **request_options):
            if "content" not in request_options:
                request_options.setdefault("json", {"instances": [[index, 1] for index in range(row_count)]})
            if account:
                headers = [("x-api-key", account), *headers]
            return call_app(app, headers=headers, **request_options)

        return send_request

    return create_client
