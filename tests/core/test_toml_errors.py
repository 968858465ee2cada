"""The error for an invalid TOML file names the cause."""

import pytest

from modelassay import InputError
from modelassay.core.config_loading import read_toml


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("label = \u201cincome\u201d", "curly quote"),
        ("seed = 1\nlabel =\u00a0'income'", "no-break space"),
        ("seed = 1\nseed = 2\n", "given twice"),
        ("seed = " + "9" * 5000, "Cannot read the plan"),
    ],
    ids=["curly quotes", "no-break space", "duplicate key", "long integer"],
)
def test_invalid_toml_error_names_the_cause(tmp_path, content, message):
    (tmp_path / "a.toml").write_text(content, "utf-8")
    with pytest.raises(InputError, match=message):
        read_toml(tmp_path / "a.toml")
