"""Reading secrets from environment variables, and redacting them from text before it is stored or displayed."""

import json
import os
import re
from urllib.parse import quote

from modelassay.core.errors import InputError

_VARIABLE_PATTERN = re.compile(r"\$\{(\w+)\}")
_SECRET_NAME_PATTERN = re.compile(
    r"key(?![a-z])|token(?!s)|secret|password|credential|authorization|cookie", re.IGNORECASE
)
_MIN_UNREFERENCED_SECRET_LENGTH = 8
"""A shorter value is redacted only if the config references its variable."""


class Secrets:
    """Redacts the environment variables that were read through it, and any whose name indicates a secret."""

    def __init__(self) -> None:
        self._encoded_values: set[str] = set()

    def expand_variables(self, text: str) -> str:
        """Return `text` with each `${NAME}` replaced by that environment variable, as `get` reads it."""
        return _VARIABLE_PATTERN.sub(lambda match: self.get(match[1]), text)

    def get(self, variable: str) -> str:
        """Return the value of the environment variable named `variable`, and register it for redaction.

        Raises:
            InputError: The variable is unset or empty.
        """
        value = os.environ.get(variable, "").strip()
        if not value:
            # A name that is not upper case may be the secret itself.
            display_name = variable if variable.isupper() else "that the plan names"
            raise InputError(f"The environment variable {display_name} is not set. Set it, and run again.")
        self._register_value(value)
        return value

    def redact_secrets(self, text: str) -> str:
        """Return `text` with each secret, whether plain, URL-encoded or JSON-escaped, replaced by "[secret]"."""
        for name, value in list(os.environ.items()):  # on every call, since user code may set more variables
            if len(value) >= _MIN_UNREFERENCED_SECRET_LENGTH and value in text and is_secret_name(name):
                self._register_value(value)
        for encoded_value in sorted(self._encoded_values, key=len, reverse=True):
            text = text.replace(encoded_value, "[secret]")
        return text

    def _register_value(self, value: str) -> None:
        self._encoded_values |= {value, quote(value, safe=""), json.dumps(value)[1:-1]}


def is_secret_name(name: str) -> bool:
    """Return whether `name`, of a variable, header or config key, indicates that its value is a secret."""
    return _SECRET_NAME_PATTERN.search(name) is not None


def require_no_literal_secret(url: str, headers: dict[str, str]) -> None:
    """Raise InputError if a header, a query parameter or the URL's password is a secret without a `${NAME}`."""
    query_parameters = re.findall(r"[?&]([^=&]+)=([^&]*)", url)
    passwords = [("password", password) for password in re.findall(r"//[^/:@]*:([^/@]+)@", url)]
    for name, value in [*headers.items(), *query_parameters, *passwords]:
        if is_secret_name(name) and not _VARIABLE_PATTERN.search(value):
            raise InputError(
                f"The plan holds a secret ({name}). Put it in an environment variable, and write ${{NAME}}."
            )
