"""Describing a failed request without its response body, which may echo a record in any format."""

import json
import re
from typing import Any

from modelassay.clients.errors import CallError, HttpStatusError
from modelassay.core.errors import format_values

_TRITON_BATCH_LIMIT = re.compile(r"batch-size must be <= (\d+) for")
_IDENTIFIER = re.compile(r"[A-Za-z_][\w.-]{0,59}")
_HINTS = {
    400: "Check endpoint.protocol, endpoint.body and the features.",
    401: "Check endpoint.headers and the accounts.",
    404: "Check endpoint.url.",
    405: "Check endpoint.url.",
    413: "Lower endpoint.batch.",
    422: "Check endpoint.protocol, endpoint.body and the features.",
    500: "Check that the features are the model's.",
}


def describe_failure(error: CallError, rows: list[Any]) -> str:
    """Return a message with the status code, the fields of `rows` that the response names, and a fix."""
    sentences = [f"The endpoint failed: {error}."]
    if not isinstance(error, HttpStatusError):
        return sentences[0]
    body = json.dumps(error.content, ensure_ascii=False)
    if batch_limit := _TRITON_BATCH_LIMIT.search(body):
        return f"{sentences[0]} Set endpoint.batch = {batch_limit[1]}, the model's maximum batch size."
    columns = rows[0] if isinstance(rows[0], dict) else ()
    named_columns = [column for column in columns if re.search(rf"(?<!\w){re.escape(str(column))}(?!\w)", body)]
    if validation_errors := _list_validation_errors(error.content, rows):
        sentences.append(f"It reports {format_values(validation_errors)}.")
    elif 0 < len(named_columns) < len(columns):
        sentences.append(f"It names the columns {format_values(named_columns)}.")
    sentences.append(_HINTS.get(error.status_code, ""))
    if error.content:
        sentences.append("The response body is not shown because it may quote a record; see the server's log.")
    return " ".join(filter(None, sentences))


def describe_keys(response: Any, rows: list[Any]) -> str:
    """Return a sentence that lists the response's keys, without any that is a value of `rows`; or nothing."""
    keys = _filter_identifiers(list(response), rows) if isinstance(response, dict) else []
    return f" Its keys are {format_values(keys)}." if keys else ""


def _list_validation_errors(content: Any, rows: list[Any]) -> list[str]:
    """Return the type and field of each error in FastAPI's format, such as "missing age"."""
    try:
        errors = [_filter_identifiers([error["type"], error["loc"][-1]], rows) for error in content["detail"]]
    except LookupError, TypeError:
        return []
    return list(dict.fromkeys(" ".join(names) for names in errors if names))


def _filter_identifiers(names: list[Any], rows: list[Any]) -> list[str]:
    """Return the `names` that look like identifiers and are not values of `rows`."""
    cells = (row.values() if isinstance(row, dict) else row if isinstance(row, list) else [row] for row in rows)
    values = {value.casefold() for row in cells for value in row if isinstance(value, str)}
    return [name for name in map(str, names) if _IDENTIFIER.fullmatch(name) and name.casefold() not in values]
