"""Rendering HTML templates and escaping Markdown, so that users' text is never interpreted as markup."""

import re
from functools import cache
from html import escape
from typing import Any

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

from modelassay.core.errors import escape_control_characters
from modelassay.reporting import formats

_MARKDOWN_SYNTAX = re.compile(
    r"""
    [\\`*\[\]<>|~&\#$]
    | (?<!\w)_ | _(?!\w)     # an underscore within a word is literal
    | :(?=//) | (?<=www)\.   # the start of an automatic link
    """,
    re.VERBOSE,
)


def render_template(package: str, template: str, /, **values: Any) -> str:
    """Render a Jinja template with HTML escaping.

    Args:
        package: The package whose directory holds the template.
        template: Its file name. It may import the macros of `macros.html`.
        values: The template's variables.
    """
    return _create_environment(package).get_template(template).render(**values)


def escape_markdown(text: object) -> str:
    """Return `text` on one line, escaped so that Markdown displays it literally."""
    line = " ".join(escape_control_characters(str(text)).split())
    return _MARKDOWN_SYNTAX.sub(r"\\\g<0>", line)


def wrap_in_iframe(page: str) -> str:
    """Return a sandboxed iframe that shows an HTML page in a notebook, and isolates its styles."""
    return f'<iframe sandbox srcdoc="{escape(page)}" style="width:100%;height:720px;border:0"></iframe>'


@cache
def _create_environment(package: str) -> Environment:
    environment = Environment(
        loader=ChoiceLoader([PackageLoader(package, "."), PackageLoader("modelassay.reporting")]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        format_percent=formats.format_percent,
        format_decimal=formats.format_decimal,
        format_duration=formats.format_duration,
        format_count="{:,}".format,
    )
    return environment
