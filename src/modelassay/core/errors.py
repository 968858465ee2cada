"""User-facing exceptions, and helpers that format their messages."""

from collections.abc import Iterable
from difflib import get_close_matches

_MAX_VALUE_LENGTH = 60
_MAX_EXCEPTION_LENGTH = 300
_MAX_LISTED_NAMES = 20


class ModelAssayError(Exception):
    """The base class of modelassay's exceptions. The message names the cause and the fix."""

    exit_status = 3

    def __init__(self, *args: object) -> None:
        """Defined because `inspect.signature` fails on the built-in one."""
        super().__init__(*args)


class InputError(ModelAssayError, ValueError):
    """The model, the data or the configuration is invalid. A command exits with status 2."""

    exit_status = 2


class IncompleteError(ModelAssayError, RuntimeError):
    """The input was valid, but the work could not be completed. A command exits with status 3."""


def format_values(values: Iterable[object], max_count: int = 6) -> str:
    """Return the first `max_count` of `values`, quoted and truncated, and the number of those omitted."""
    texts = [repr(str(value)[:_MAX_VALUE_LENGTH]) for value in values]
    suffix = f" and {len(texts) - max_count} more" if len(texts) > max_count else ""
    return ", ".join(texts[:max_count]) + suffix


def find_closest_name(name: str, valid_names: Iterable[str]) -> str | None:
    """Return the most similar of `valid_names` to `name`, ignoring case; None if none is similar."""
    names = {valid_name.casefold(): valid_name for valid_name in valid_names}
    matches = get_close_matches(name.casefold(), names, n=1)
    return names[matches[0]] if matches else None


def suggest_name(name: str, valid_names: Iterable[object]) -> str:
    """Return a sentence that suggests the closest of `valid_names` to `name`, or lists them if none is close."""
    names = list(dict.fromkeys(map(str, valid_names)))
    if (closest_name := find_closest_name(name, names)) is not None:
        return f"Did you mean {closest_name!r}?"
    return f"Choose from {format_values(names, _MAX_LISTED_NAMES)}."


def format_exception(error: BaseException) -> str:
    """Return the type and the truncated message of `error` on one line, without a final period."""
    message = " ".join(str(error).split())[:_MAX_EXCEPTION_LENGTH].rstrip(".")
    return f"{type(error).__name__}: {message}"


def escape_control_characters(text: str) -> str:
    """Escape all non-printable characters except newline, so that untrusted text cannot control a terminal."""
    return "".join(char if char.isprintable() or char == "\n" else repr(char)[1:-1] for char in text)
