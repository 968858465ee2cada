"""SQLite databases and WebAssembly modules, which fragment their content."""

import re
import sqlite3
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st
from packing import build_sqlite, build_wasm, compute_sha256, generate_noise, list_digests

from modelassay.scanner.blob import Blob
from modelassay.scanner.containers.sqlite import read_sqlite
from modelassay.scanner.readers import Member


@pytest.mark.parametrize("table_options", ["", "WITHOUT ROWID"])
def test_model_is_found_in_a_sqlite_value(table_options, onnx_model, scan_files):
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.executescript(
            f"PRAGMA page_size = 512; CREATE TABLE t (name PRIMARY KEY, size, content) {table_options}"
        )
        connection.executemany(
            "INSERT INTO t VALUES (?, ?, ?)", [("a", 1.5, generate_noise(3000)), ("b", 2**40, onnx_model)]
        )
        result = scan_files(connection.serialize())
    assert (list_digests(result), result.not_inspected) == (
        [compute_sha256(onnx_model)],
        [],
    )


@given(st.lists(st.integers(480, 3000), max_size=9))
def test_sqlite_reader_returns_the_stored_long_values(sizes):
    values = [generate_noise(size, size) for size in sizes]
    members = [item for item in read_sqlite(Blob.from_bytes(build_sqlite(values))) if isinstance(item, Member)]
    assert sorted(b"".join(member.content) for member in members) == sorted(values)


def test_model_is_reassembled_from_wasm_data_segments(sample_directory, scan_files):
    model = (sample_directory / "model.tflite").read_bytes()
    segments = {1024 + run.start(): run[0] for run in re.finditer(rb"[^\0](?:\0{0,5}[^\0])*", model)}
    assert len(segments) > 2
    for module in (build_wasm(segments), build_wasm({1024: model})):
        assert list_digests(scan_files(module)) == [compute_sha256(model)]
