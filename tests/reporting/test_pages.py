import pytest

from modelassay.reporting.rendering import escape_markdown, wrap_in_iframe


@pytest.mark.parametrize(
    ("text", "expected_markdown"),
    [
        ("# a | *b* [c] <d> `e` $f ~g &h \\", r"\# a \| \*b\* \[c\] \<d\> \`e\` \$f \~g \&h \\"),
        ("_snake_case_", r"\_snake_case\_"),
        ("https://www.example.com", r"https\://www\.example.com"),
        ("two\nlines: \x1b", r"two lines: \\x1b"),
    ],
)
def test_markdown_syntax_is_escaped(text, expected_markdown):
    assert escape_markdown(text) == expected_markdown


def test_iframe_is_sandboxed_and_escapes_page():
    assert wrap_in_iframe('<p id="a">').startswith('<iframe sandbox srcdoc="&lt;p id=&quot;a&quot;&gt;"')
