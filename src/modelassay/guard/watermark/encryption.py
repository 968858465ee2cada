"""Encrypted JSON values in the guard's store."""

import json
import os
from base64 import b64decode, b64encode
from collections.abc import Sequence
from hashlib import blake2b
from typing import Any

from modelassay.core.errors import InputError
from modelassay.core.extras import require_extra
from modelassay.guard.hashing import Hasher
from modelassay.guard.stores.base import Transaction

WATERMARK_KEY_VARIABLE = "MODELASSAY_WATERMARK_KEY"

_MIN_KEY_LENGTH = 32
_NONCE_BYTES = 12


def read_watermark_key() -> str:
    """Return the secret in MODELASSAY_WATERMARK_KEY, or raise InputError if it is missing or too short."""
    key = os.environ.get(WATERMARK_KEY_VARIABLE, "")
    if len(key) < _MIN_KEY_LENGTH:
        raise InputError(
            f"The watermark needs a secret of at least {_MIN_KEY_LENGTH} characters in {WATERMARK_KEY_VARIABLE}. "
            "Create one with `openssl rand -hex 32`, and keep it: the watermark cannot be verified without it."
        )
    return key


def serialize_json(value: Any) -> bytes:
    """Return `value` as compact JSON, with arrays as lists and any other unsupported type as a string."""
    return json.dumps(value, separators=(",", ":"), default=_convert_unsupported_value).encode()


class EncryptedStore:
    """Reads and writes the values of one watermark log within a transaction.

    Values are encrypted with AES-GCM. The store key is the associated data, so a value cannot be moved to another key.

    Args:
        secret_key: The secret from which the encryption key and the key of `hasher` are derived.
        log_name: The name of the watermark log, which is part of every store key.
    """

    def __init__(self, secret_key: str, log_name: str) -> None:
        require_extra("serve", "The watermark", "cryptography")
        from cryptography.exceptions import InvalidTag
        from cryptography.hazmat.primitives.ciphers.aead import AESGCM

        self._cipher = AESGCM(blake2b(secret_key.encode(), digest_size=32, person=b"ledger").digest())
        self._decryption_errors = (InvalidTag, ValueError)
        self._key_prefix = f"watermark:{log_name}:"
        self.hasher = Hasher(self._key_prefix + secret_key)

    def read_values(self, transaction: Transaction, keys: Sequence[str]) -> list[Any]:
        """Return each key's value, or None if it has none. Raises InputError if a value cannot be decrypted."""
        store_keys = [self._key_prefix + key for key in keys]
        return [
            self._decrypt_value(store_key, encoded) if encoded else encoded
            for store_key, encoded in zip(store_keys, transaction.get_values(store_keys), strict=True)
        ]

    def write_value(self, transaction: Transaction, key: str, value: Any) -> None:
        """Encrypt `value` and write it without an expiry."""
        store_key, nonce = self._key_prefix + key, os.urandom(_NONCE_BYTES)
        ciphertext = self._cipher.encrypt(nonce, serialize_json(value), store_key.encode())
        transaction.put_value(store_key, b64encode(nonce + ciphertext).decode(), None)

    def _decrypt_value(self, store_key: str, encoded: str) -> Any:
        try:
            payload = b64decode(encoded)
            nonce, ciphertext = payload[:_NONCE_BYTES], payload[_NONCE_BYTES:]
            return json.loads(self._cipher.decrypt(nonce, ciphertext, store_key.encode()))
        except self._decryption_errors:
            raise InputError(
                f"The watermark log is corrupt or was encrypted with another key. Set {WATERMARK_KEY_VARIABLE} to that "
                "key, or start a new log by changing watermark.ledger."
            ) from None


def _convert_unsupported_value(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)
