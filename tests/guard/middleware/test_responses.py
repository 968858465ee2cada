import gzip
import json
import zlib

import pytest
from fastapi import Response
from fastapi.responses import StreamingResponse

from modelassay.guard.middleware.responses import restrict_encodings

SCORES = [0.1234, 0.6543, 0.2223]


@pytest.mark.parametrize(
    ("hardening", "expected_scores"),
    [({"decimals": 1}, [0.1, 0.7, 0.2]), ({"top_k": 1}, [0, 0.6543, 0]), ({"label_only": True}, [0, 1, 0])],
)
@pytest.mark.parametrize("row_count", [1, 3])
def test_scores_are_hardened(hardening, expected_scores, row_count, create_guard, create_client):
    response = create_client(create_guard(hardening=hardening))(row_count)
    assert response.json() == {"probabilities": [expected_scores] * row_count, "query": ""}
    assert int(response.headers["content-length"]) == len(response.content)


def test_copies_of_an_exact_score_are_hardened(create_guard, create_client):
    body = {"probabilities": [[0.5, 0.3766, 0.1234]], "details": [{"runner_up": 0.3766}], "threshold": 0.5}
    response = create_client(create_guard(hardening={"label_only": True}), body)()
    assert response.json() == {"probabilities": [[1, 0, 0]], "details": [{"runner_up": 0}], "threshold": 0.5}


def test_repeated_query_gets_the_same_noise(create_guard, create_client, exact_scores):
    send_request = create_client(create_guard(hardening={"noise": 0.3}))
    first_scores, second_scores = send_request(2).json()["probabilities"]
    assert send_request(1, "other").json()["probabilities"] == [first_scores]
    assert exact_scores != first_scores != second_scores


def test_nested_unbatched_scores_in_a_streamed_response_are_hardened(create_guard, create_client):
    response = StreamingResponse(iter(['{"results": [{"p": ', json.dumps(SCORES), "}]}"]))
    send_request = create_client(create_guard(hardening={"decimals": 1}, web={"scores": "results.0.p"}), response)
    assert send_request().json() == {"results": [{"p": [0.1, 0.7, 0.2]}]}


@pytest.mark.parametrize(
    "invalid_response",
    [
        {"scores": [SCORES] * 2},
        {"probabilities": [SCORES] * 3},
        {"probabilities": [SCORES, SCORES[:2]]},
        {"probabilities": [{"a": SCORES[0]}] * 2},
        [SCORES] * 2,
        Response(f"p: {SCORES}"),
    ],
)
def test_hardening_failure_never_reveals_the_exact_scores(invalid_response, create_guard, create_client, caplog):
    response = create_client(create_guard(hardening={"decimals": 1}), invalid_response)(2)
    assert response.status_code == 500
    assert "0.1234" not in response.text + caplog.text
    assert json.loads(caplog.messages[-1])["alarm"] == "hardening"


@pytest.mark.parametrize(
    ("encoding", "compress"), [("gzip", gzip.compress), ("GZIP", gzip.compress), ("deflate", zlib.compress)]
)
def test_compressed_response_is_hardened_and_loses_its_digests(encoding, compress, create_guard, create_client):
    body = compress(json.dumps({"probabilities": [SCORES]}).encode())
    headers = {"content-encoding": encoding, "content-digest": "sha-256=:AA==:", "etag": '"a"'}
    response = create_client(create_guard(hardening={"decimals": 1}), Response(body, headers=headers))()
    assert response.json() == {"probabilities": [[0.1, 0.7, 0.2]]}
    assert set(response.headers) == {"content-encoding", "content-length"}


@pytest.mark.parametrize("encoding", ["gzip", "deflate", "br"])
def test_undecodable_response_is_withheld(encoding, create_guard, create_client):
    response = Response(json.dumps({"probabilities": [SCORES]}), headers={"content-encoding": encoding})
    assert create_client(create_guard(hardening={"decimals": 1}), response)().status_code == 500


@pytest.mark.parametrize(
    ("header_value", "expected"), [("br, GZip;q=0.5, zstd", "GZip;q=0.5"), ("br", "identity"), ("*", "identity")]
)
def test_application_is_offered_only_decodable_encodings(header_value, expected):
    scope = restrict_encodings({"headers": [(b"accept-encoding", header_value.encode())]})
    assert scope["headers"] == [(b"accept-encoding", expected.encode())]
