"""Parsing another tool's JSON, of which an importer needs only a few fields."""

import hashlib
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError

from modelassay.core.errors import InputError, format_exception
from modelassay.core.limits import MAX_JSON_BYTES, parse_json, validate_size

_JSON_LINES = re.compile(rb"\{.*\}\r?\n\s*\{")


class LogModel(BaseModel):
    """The fields that an importer reads from a JSON object. Other fields are ignored."""

    model_config = ConfigDict(frozen=True, extra="ignore", defer_build=True)


def is_json_document(head: bytes) -> bool:
    """Return whether a file that starts with `head` is one JSON object, and not JSON Lines."""
    return head.startswith(b"{") and not _JSON_LINES.match(head)


def decode_json(data: bytes, file: Path) -> Any:
    """Parse `data` from `file`. Unlike pydantic's parser, this accepts the unpaired surrogates in attack prompts."""
    return parse_json(data.decode("utf-8-sig"), file)


def read_json_file(file: Path) -> Any:
    """Parse a file that is one JSON document, after checking its size."""
    validate_size(file, file.stat().st_size, MAX_JSON_BYTES, "Run the evaluation in several parts, and give each log.")
    return decode_json(file.read_bytes(), file)


@contextmanager
def translate_read_errors(file: Path, tool_name: str) -> Iterator[None]:
    """Convert any failure to read `file` to an InputError that does not quote its content."""
    try:
        yield
    except InputError:
        raise
    except ValidationError as error:
        first_error = error.errors()[0]
        location = ".".join(map(str, first_error["loc"])) or "a record"
        raise InputError(
            f"{file} does not have the format that {tool_name} writes ({location}: {first_error['msg']}). "
            "Write it again with a current release."
        ) from error
    except Exception as error:  # JSON, zip and each decompressor raise different types
        raise InputError(
            f"Cannot read the {tool_name} log {file} ({format_exception(error)}). It may be truncated or damaged: "
            "copy or write it again."
        ) from error


def compute_content_digest(value: object) -> str:
    """Return a short identifier for content that must stay out of the results, such as a prompt."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]
