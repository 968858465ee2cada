import pytest

from modelassay.clients.retries import parse_retry_after


@pytest.mark.parametrize(
    ("headers", "expected_seconds"),
    [
        ({"retry-after-ms": "1500", "retry-after": "2"}, 1.5),
        ({"x-ms-retry-after-ms": "250"}, 0.25),
        ({"retry-after-ms": "nan", "retry-after": "2"}, 2),
        ({"retry-after-ms": "-1", "retry-after": "soon"}, 0),
        ({"retry-after": "Wed, 21 Oct 2015 07:28:00 GMT"}, 0),
    ],
)
def test_retry_delay_is_parsed(headers, expected_seconds):
    assert parse_retry_after(headers) == expected_seconds
