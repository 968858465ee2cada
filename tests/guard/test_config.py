import pytest

from modelassay import InputError


@pytest.mark.parametrize(
    ("settings", "expected_message"),
    [
        ({"web": {"account_header": "x-api-key:"}}, "not a valid HTTP header name"),
        ({"web": {"identity_header": "x-user "}}, "not a valid HTTP header name"),
        ({"web": {"label": "result.label"}}, "label='result.label' needs classes"),
        ({"store": ""}, "redis://"),
        ({"store": "redis:/cache"}, "redis://"),
        ({"store": "cache:6379/0"}, "redis://"),
        ({"store": "postgres://user:secret@localhost/guard"}, "redis://"),
    ],
)
def test_setting_that_would_weaken_the_guard_is_rejected(settings, expected_message, create_guard):
    with pytest.raises(InputError, match=expected_message):
        create_guard(**settings)
