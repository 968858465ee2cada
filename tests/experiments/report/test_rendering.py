"""The HTML, Markdown and terminal renderings of a comparison."""

import pytest
from experiments.results_support import (
    HARM_ALERT,
    build_results,
    build_two_harm_results,
    compare_results,
    compare_two_harm_results,
)
from markdown_it import MarkdownIt

ARM_NAME_WITH_MARKUP = "<img src=x onerror=1>|[a](http://b) *c*\n# d\x1b[2J"


@pytest.fixture(scope="module")
def result_with_markup():
    return compare_results(build_results(none=(60, 50), detector=(20, 200), **{ARM_NAME_WITH_MARKUP: (10, 50)}))


def test_markup_in_an_arm_name_is_escaped(result_with_markup):
    markdown_html = MarkdownIt("commonmark").enable("table").render(result_with_markup.to_markdown())
    assert not any(tag in markdown_html for tag in ("<img", "<a ", "<em>"))
    assert markdown_html.count("<h1>") == 1
    assert "<img" not in result_with_markup.to_html()
    assert "\x1b" not in str(result_with_markup)


@pytest.mark.slow
def test_page_renders_in_chromium(page, tmp_path, result_with_markup):
    page.goto(result_with_markup.save(tmp_path).as_uri())
    assert page.locator("img, script").count() == 0
    assert page.locator(".lead").inner_text().startswith("Choose <img")
    assert page.locator("svg circle").count() == 3
    assert "monitoring signal only" in page.locator("#summary").inner_text()
    assert "other model versions" in page.locator("#limits").inner_text()


@pytest.mark.slow
def test_page_starts_with_a_highlighted_harm_alert(page, tmp_path):
    result = compare_two_harm_results(build_two_harm_results(separation=(0, 56), spotlight=(10, 3)), harm="leaked")
    page.goto(result.save(tmp_path).as_uri())
    assert page.locator(".lead").all_inner_texts() == [HARM_ALERT, "Choose spotlight."]
    assert page.locator(".lead.bad").inner_text() == HARM_ALERT
