"""Hardening and watermarking the scores in an HTTP response, which may be compressed."""

import gzip
import json
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from modelassay.core.errors import InputError
from modelassay.guard.callers import Caller
from modelassay.guard.config import HttpConfig
from modelassay.guard.middleware.messages import Message, get_header_items
from modelassay.guard.rows import Row
from modelassay.guard.runtime import Guard


class _Codec(NamedTuple):
    decompress: Callable[[bytes], bytes]
    compress: Callable[[bytes], bytes]


_CODECS = {
    "identity": _Codec(bytes, bytes),
    "gzip": _Codec(gzip.decompress, gzip.compress),
    "deflate": _Codec(zlib.decompress, zlib.compress),
}
_COMMON_LABEL_KEYS = {"class", "label", "labels", "prediction", "predictions", "predicted_class", "predicted_label"}
# These describe the original body, so they are wrong for the new one and would reveal the exact scores.
_BODY_HEADERS = {b"content-length", b"etag", b"content-md5", b"digest", b"content-digest", b"repr-digest"}
_MAX_CONSTANT_DECIMALS = 2
"""A value this short, such as a threshold of 0.5, may equal a score by coincidence."""

RESPONSE_ERRORS = (ValueError, LookupError, TypeError, EOFError, gzip.BadGzipFile, zlib.error)
"""What harden_response raises for a body that does not hold the scores."""


def restrict_encodings(scope: Message) -> Message:
    """Return the scope with an Accept-Encoding header that offers only what harden_response can decode."""
    items = get_header_items(scope, "accept-encoding")
    supported = ", ".join(item for item in items if item.partition(";")[0].strip().lower() in _CODECS) or "identity"
    headers = [(name, value) for name, value in scope["headers"] if name.lower() != b"accept-encoding"]
    return {**scope, "headers": [*headers, (b"accept-encoding", supported.encode("latin-1"))]}


def harden_response(guard: Guard, messages: Sequence[Message], rows: list[Row], caller: Caller) -> list[Message]:
    """Return the messages to send instead of `messages`, a complete response. It may block on the store."""
    start_message = messages[0]
    encoding = ", ".join(get_header_items(start_message, "content-encoding")).lower() or "identity"
    if encoding not in _CODECS:
        raise InputError(f"Content-Encoding {encoding!r} is not supported. Compress outside GuardMiddleware.")
    codec = _CODECS[encoding]
    body = codec.decompress(b"".join(message.get("body", b"") for message in messages))
    body = codec.compress(_harden_body(guard, body, rows, caller))
    headers = [(name, value) for name, value in start_message.get("headers", ()) if name.lower() not in _BODY_HEADERS]
    return [
        {**start_message, "headers": [*headers, (b"content-length", b"%d" % len(body))]},
        {"type": "http.response.body", "body": body},
    ]


def _harden_body(guard: Guard, body: bytes, rows: list[Row], caller: Caller) -> bytes:
    config, document = guard.settings.web, json.loads(body)
    *parent_keys, scores_key = config.scores.split(".")
    try:
        parent = _get_nested_value(document, parent_keys)
        scores = parent[scores_key]
    except LookupError, TypeError, ValueError:
        raise InputError(
            f"The response has no field {config.scores!r}. Set web.scores to the path of its scores."
        ) from None
    is_unbatched = len(rows) == 1 and (not isinstance(scores, list) or len(scores) > 1)
    exact_scores = [scores] if is_unbatched else scores
    hardened_scores = guard.harden(exact_scores, rows, caller).tolist()
    if guard.settings.watermark:
        _update_labels(document, config, exact_scores=exact_scores, hardened_scores=hardened_scores)
    parent[scores_key] = None  # so that _replace_copies skips the scores themselves
    pairs = zip(np.asarray(exact_scores, dtype=float).ravel().tolist(), np.ravel(hardened_scores).tolist(), strict=True)
    replacements = {exact: hardened for exact, hardened in pairs if round(exact, _MAX_CONSTANT_DECIMALS) != exact}
    _replace_copies(document, replacements)
    parent[scores_key] = hardened_scores[0] if is_unbatched else hardened_scores
    return json.dumps(document).encode()


def _update_labels(document: Any, config: HttpConfig, *, exact_scores: Any, hardened_scores: Any) -> None:
    """Replace, in place, each label whose top class the watermark has changed.

    A response whose labels could reveal the watermark raises InputError, whether or not it is watermarked.
    """
    if config.label is None:
        if label_keys := _COMMON_LABEL_KEYS.intersection(_iter_keys(document)).difference(config.scores.split(".")):
            raise InputError(
                f"The response field {min(label_keys)!r} would reveal the watermark. Set web.label and web.classes."
            )
        return
    *parent_keys, label_key = config.label.split(".")
    parent = _get_nested_value(document, parent_keys)
    is_batched = isinstance(parent[label_key], list)
    labels = parent[label_key] if is_batched else [parent[label_key]]
    has_expected_shape = np.shape(hardened_scores) == (len(labels), len(config.classes))
    if not has_expected_shape or any(label not in config.classes for label in labels):
        raise InputError(
            f"The response field {config.label!r} does not match web.classes. "
            "List the classes in the order of the scores."
        )
    exact_classes, hardened_classes = np.argmax(exact_scores, axis=1), np.argmax(hardened_scores, axis=1)
    for index in np.flatnonzero(exact_classes != hardened_classes):
        labels[index] = config.classes[hardened_classes[index]]
    parent[label_key] = labels if is_batched else labels[0]


def _get_nested_value(value: Any, keys: Sequence[str]) -> Any:
    for key in keys:
        value = value[int(key) if isinstance(value, list) else key]
    return value


def _iter_keys(value: Any) -> Iterator[str]:
    """Yield the lower-case keys at every depth of a JSON value."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield key.lower()
            yield from _iter_keys(item)
    elif isinstance(value, list):
        for item in value:
            yield from _iter_keys(item)


def _replace_copies(container: Any, replacements: Mapping[float, float]) -> None:
    """Replace each copy of an exact score, such as a `confidence` field, in place."""
    for key, value in container.items() if isinstance(container, dict) else enumerate(container):
        if isinstance(value, float):
            container[key] = replacements.get(value, value)
        elif isinstance(value, dict | list):
            _replace_copies(value, replacements)
