import sqlite3
from base64 import b64decode
from contextlib import closing

import pytest

from modelassay import InputError
from modelassay.guard import Caller
from modelassay.guard.watermark.encryption import WATERMARK_KEY_VARIABLE


def test_log_is_encrypted_and_needs_its_key(tmp_path, monkeypatch, create_guard, target):
    store_path = str(tmp_path / "guard.sqlite")
    rows = [{"name": f"patient {index}"} for index in range(300)]
    create_guard(store=store_path).harden(target.model.predict_proba(target.queries[:300]), rows, Caller("attacker"))
    with closing(sqlite3.connect(store_path)) as connection:
        values = dict(connection.execute("SELECT key, value FROM state WHERE key LIKE 'watermark:%'"))
    assert any("entry" in key for key in values)
    content = b"".join(key.encode() + b64decode(value) for key, value in values.items())
    assert b"patient" not in content
    assert b"attacker" not in content

    monkeypatch.setenv(WATERMARK_KEY_VARIABLE, "another" * 5)
    with pytest.raises(InputError, match="another key"):
        create_guard(store=store_path)


def test_key_argument_replaces_the_variable_only_for_a_memory_store(tmp_path, monkeypatch, create_guard):
    monkeypatch.delenv(WATERMARK_KEY_VARIABLE)
    with pytest.raises(InputError, match=WATERMARK_KEY_VARIABLE):
        create_guard(store=str(tmp_path / "guard.sqlite"), key="key")
    assert create_guard(store=":memory:", key="key").modifies_outputs
