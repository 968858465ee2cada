"""Request templates: JSON values in which `{name}` is a placeholder for a field."""

import json
import re
from collections.abc import Mapping
from typing import Any

_PLACEHOLDER = re.compile(r"\{(\w+)\}")


def format_as_text(value: Any) -> str:
    """Return a string with LF line endings, and any other value as JSON with sorted keys."""
    return value.replace("\r\n", "\n") if isinstance(value, str) else json.dumps(value, sort_keys=True, default=str)


def find_placeholders(template: Any) -> set[str]:
    """Return the names of the placeholders in `template`."""
    return set(_PLACEHOLDER.findall(json.dumps(template)))


def render_template(template: Any, fields: Mapping[str, Any]) -> Any:
    """Substitute `fields` into the strings of `template`, without interpreting their content.

    A string that is exactly one placeholder takes the field's type. A placeholder without a field is left unchanged.
    """
    if isinstance(template, dict):
        return {key: render_template(value, fields) for key, value in template.items()}
    if isinstance(template, list):
        return [render_template(value, fields) for value in template]
    if not isinstance(template, str):
        return template
    if (full_match := _PLACEHOLDER.fullmatch(template)) and full_match[1] in fields:
        return fields[full_match[1]]
    return _PLACEHOLDER.sub(lambda match: format_as_text(fields.get(match[1], match[0])), template)
