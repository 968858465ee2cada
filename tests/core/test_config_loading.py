"""Error messages for invalid config files."""

from typing import Literal

import pytest
from pydantic import Field

from modelassay import InputError
from modelassay.core.config_loading import read_toml, validate_config
from modelassay.core.fields import Fraction, SmallFraction
from modelassay.core.frozen import FrozenModel


class ServerConfig(FrozenModel):
    timeout: int = Field(default=1, gt=0)
    url: str = Field(default="", max_length=5)
    api_key: int = 0
    headers: dict[str, int] = {}


class ExampleConfig(FrozenModel):
    name: str
    rate: Fraction = 0
    margin: SmallFraction = 0
    mode: Literal["strict", "lenient"] = "strict"
    limits: dict[Literal["daily", "hourly"], int] = {}
    server: ServerConfig = ServerConfig()
    mirrors: dict[str, ServerConfig] = {}


def get_error_message(values):
    with pytest.raises(InputError) as error:
        validate_config(ExampleConfig, {"name": "example", **values})
    return str(error.value)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ({"server": {"timeout": -3}}, "Setting 'server.timeout' = -3 is invalid: input should be greater than 0."),
        ({"rate": 75}, "Setting 'rate' = 75 is invalid: it must be a fraction from 0 to 1; for 75% write 0.75."),
        ({"margin": -1}, "Setting 'margin' = -1 is invalid: it must be a fraction of at least 0 and below 0.5."),
        ({"mode": "strikt"}, "Setting 'mode' = 'strikt' is invalid. Did you mean 'strict'?"),
        ({"name": [1, "a"]}, "Setting 'name' = [1, 'a'] is invalid: input should be a valid string."),
        ({"server": 5}, "Setting 'server' = 5 is invalid: it must be a section (a TOML table)."),
        ({"limits": {"dayly": 1}}, "Unknown setting 'limits.dayly'. Did you mean 'daily'?"),
        ({"timeout": 1}, "Unknown setting 'timeout'. Did you mean 'server.timeout'?"),
        ({"timeot": 1}, "Unknown setting 'timeot'. Did you mean 'timeout'?"),
        (
            {"mirrors": {"a": {"zzz": 1}}},
            "Unknown setting 'mirrors.a.zzz'. Choose from 'timeout', 'url', 'api_key', 'headers'.",
        ),
    ],
)
def test_error_names_the_key_and_the_rejected_value(values, expected):
    assert get_error_message(values) == expected


def test_error_lists_each_invalid_key_on_its_own_line():
    with pytest.raises(InputError, match=r"^Setting 'name' is required\.\nSetting 'rate' = -1 is invalid"):
        validate_config(ExampleConfig, {"rate": -1})


@pytest.mark.parametrize(
    "values",
    [
        {"server": {"api_key": "confidential"}},
        {"server": {"url": "example.test/confidential"}},
        {"server": {"headers": {"X-Custom": "confidential"}}},
        {"server": "redis://user:confidential@example.test"},
        {"name": {"nested": "confidential"}},
        {"name": [{"nested": "confidential"}]},
        {"mode": "confidential-from-environment"},
    ],
)
def test_error_omits_a_value_that_may_be_a_secret(values, monkeypatch):
    monkeypatch.setenv("EXAMPLE_TOKEN", "confidential-from-environment")
    message = get_error_message(values)
    assert message.startswith(f"Setting '{next(iter(values))}")
    assert "confidential" not in message


def test_error_truncates_a_long_value():
    assert len(get_error_message({"rate": "x" * 10_000})) < 200


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a = 1\r\nb = \u201cx\u201d", "curly quote"),
        ("a = 1\na = 2\n", "given twice"),
        ("[a]\n[a]\n", "given twice"),
        ("a = word", "A string needs quotes"),
    ],
)
def test_syntax_error_suggests_a_fix(tmp_path, text, expected):
    (tmp_path / "config.toml").write_text(text, encoding="utf-8")
    with pytest.raises(InputError, match=expected):
        read_toml(tmp_path / "config.toml")
