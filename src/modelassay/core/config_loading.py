"""Loading TOML into config classes, with errors that name the key, the rejected value and the fix."""

import re
import reprlib
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, get_args, get_origin

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from modelassay.core.errors import InputError, find_closest_name, suggest_name
from modelassay.core.files import require_file
from modelassay.core.limits import (
    MAX_CONFIG_BYTES,
    MAX_NESTING_DEPTH,
    build_nesting_error,
    validate_nesting_depth,
    validate_size,
)
from modelassay.core.secrets import Secrets, is_secret_name

_MAX_LISTED_ERRORS = 20
_DEEP_KEY_PATTERN = re.compile(
    rf"""(?:\.[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+){{{MAX_NESTING_DEPTH}}}"""
)
"""tomllib's time and memory are quadratic in the number of components of a dotted key."""
_CONFUSABLE_CHARACTERS = {
    "\u00a0": "a no-break space",
    **dict.fromkeys("\u201c\u201d\u201e\u2018\u2019", "a curly quote"),
}
_CONNECTION_KEY_PATTERN = re.compile(r"\b(?:url|headers|body|accounts|proxies)\b")
"""Keys whose values may contain credentials, although their names do not indicate a secret."""
_VALUE_FORMATTER = reprlib.Repr(maxstring=60, maxother=60)


def read_toml(path: str | Path) -> dict[str, Any]:
    """Parse the TOML file at `path`.

    Raises:
        InputError: The file is missing, unreadable, too large, nested too deeply or not valid TOML.
    """
    file = require_file(path)
    validate_size(file, file.stat().st_size, MAX_CONFIG_BYTES, "Give a TOML file, and keep data in separate files.")
    try:
        text = file.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{file} is not UTF-8 text. Give a TOML file, saved as UTF-8.") from error
    except OSError as error:
        raise InputError(f"Cannot read the plan {file}: {error.strerror}. Check its permissions.") from error
    if _DEEP_KEY_PATTERN.search(text):
        raise build_nesting_error(file)
    try:
        values = tomllib.loads(text)
    except RecursionError:
        raise build_nesting_error(file) from None
    except ValueError as error:
        raise InputError(f"Cannot read the plan {file}: {error}. {_suggest_syntax_fix(text, error)}") from error
    validate_nesting_depth(values, file)
    return values


def validate_config[ConfigT: BaseModel](config_type: type[ConfigT], values: Mapping[str, Any]) -> ConfigT:
    """Return `values` as an instance of `config_type`.

    Raises:
        InputError: The values are invalid. The message has one line for each invalid key.
    """
    try:
        return config_type.model_validate(values)
    except ValidationError as validation_error:
        first_errors: dict[str, ErrorDetails] = {}  # a union type gives one error for each of its members
        for error in validation_error.errors():
            first_errors.setdefault(_get_dotted_key(error), error)
    lines = [_format_error(config_type, error) for error in list(first_errors.values())[:_MAX_LISTED_ERRORS]]
    if omitted_count := len(first_errors) - len(lines):
        lines.append(f"There are {omitted_count:,} more problems.")
    raise InputError("\n".join(lines))


def iter_config_keys(config_type: type[BaseModel], prefix: str = "") -> Iterator[str]:
    """Yield every dotted key of `config_type` recursively. `*` stands for a user-defined name, as in `arms.*.train`."""
    for field_name, field in config_type.model_fields.items():
        key = prefix + (field.alias or field_name)
        yield key
        wildcard = "*." if get_origin(field.annotation) is dict else ""
        for field_type in (field.annotation, *get_args(field.annotation)):
            if isinstance(field_type, type) and issubclass(field_type, BaseModel):
                yield from iter_config_keys(field_type, f"{key}.{wildcard}")


def _suggest_syntax_fix(text: str, error: ValueError) -> str:
    if isinstance(error, tomllib.TOMLDecodeError):
        if description := _CONFUSABLE_CHARACTERS.get(text[error.pos : error.pos + 1]):
            return f"That character is {description}. Replace it with its ASCII equivalent."
        if error.msg.startswith(("Cannot overwrite", "Cannot declare")):
            return "A key or a section is given twice. Remove the duplicate."
    return (
        "A string needs quotes, a Windows path single quotes and a number a decimal point; "
        "true and false are lower case."
    )


def _get_dotted_key(error: ErrorDetails) -> str:
    """Omit list indices, and the labels such as `list[int]` with which pydantic identifies a union's member."""
    return ".".join(part for part in error["loc"] if isinstance(part, str) and "[" not in part)


def _format_error(config_type: type[BaseModel], error: ErrorDetails) -> str:
    key, value = _get_dotted_key(error), error["input"]
    match error["type"]:
        case "extra_forbidden":
            return f"Unknown setting {key!r}. {_suggest_key(config_type, key)}"
        case "missing":
            return f"Setting {key!r} is required."
        case "literal_error":
            valid_values = re.findall(r"'([^']*)'", error["ctx"]["expected"])
            suggestion = suggest_name(str(value), valid_values)
            if error["loc"][-1] == "[key]":  # the rejected value is a key of a dict
                return f"Unknown setting {key!r}. {suggestion}"
            return f"{_format_assignment(key, value)} is invalid. {suggestion}"
        case "model_type":
            reason = "it must be a section (a TOML table)"
        case _:
            reason = error["msg"].removeprefix("Value error, ")
    if not key:
        return f"{reason[0].upper()}{reason[1:]}" + ("" if reason.endswith("?") else ".")
    return f"{_format_assignment(key, value)} is invalid: {reason[0].lower()}{reason[1:]}."


def _format_assignment(key: str, value: object) -> str:
    if _is_safe_to_display(key, value):
        return f"Setting {key!r} = {_VALUE_FORMATTER.repr(value)}"
    return f"Setting {key!r}"


def _is_safe_to_display(key: str, value: object) -> bool:
    """Return False if `value` may contain a credential or records, since error messages reach CI logs."""
    if is_secret_name(key) or _CONNECTION_KEY_PATTERN.search(key):
        return False
    if isinstance(value, str):
        return "://" not in value and Secrets().redact_secrets(value) == value
    if isinstance(value, list | tuple):
        return all(isinstance(item, str | int | float) and _is_safe_to_display(key, item) for item in value)
    return isinstance(value, int | float)


def _suggest_key(config_type: type[BaseModel], unknown_key: str) -> str:
    """Prefer the same name in another section, then a similar name in this section, then one in any section."""
    section, _, name = unknown_key.rpartition(".")
    valid_keys = list(iter_config_keys(config_type))
    for parent in {key.partition(".*")[0] for key in valid_keys if ".*" in key}:
        section = re.sub(rf"^{parent}\.[^.]+", f"{parent}.*", section)
    names_by_key = {key: key.rpartition(".")[2] for key in valid_keys}
    if same_name_key := next((key for key in valid_keys if names_by_key[key] == name), None):
        suggestion = f"Did you mean {same_name_key!r}?"
        return suggestion if "." in same_name_key else f"{suggestion} It goes above the first [section]."
    section_names = [names_by_key[key] for key in valid_keys if key.rpartition(".")[0] == section]
    if find_closest_name(name, section_names) is None and find_closest_name(name, names_by_key.values()):
        return suggest_name(name, names_by_key.values())
    return suggest_name(name, section_names)
