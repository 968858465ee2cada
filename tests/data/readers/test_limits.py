"""Input over a size limit is rejected with exit status 2, in a process with limited memory and CPU time."""

import gzip
import io
import json
import os
import subprocess
import sys
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import openpyxl
import pyarrow as pa
import pytest
from pyarrow import parquet

from modelassay import InputError
from modelassay.core.config_loading import read_toml
from modelassay.core.limits import MAX_LINE_LENGTH, MAX_NESTING_DEPTH, MIB
from modelassay.data.readers.tables import read_table

LIMITED_PROCESS_SCRIPT = """
import contextlib, io, json, resource, sys
resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
from modelassay.cli import main
for line in sys.argv[1:]:
    sys.argv = ["modelassay", *line.split()]
    with contextlib.redirect_stderr(io.StringIO()) as message:
        try:
            main()
        except SystemExit as exit_request:
            print(json.dumps([exit_request.code, " ".join(message.getvalue().split())]), flush=True)
"""
AUDIT_PLAN = "audit {}"
AUDIT_MEMBERS = "audit saved.toml --members {}"
COMPARE = "compare {}"
EXPANSION_ERROR, NESTING_ERROR = "expands past the limit of 1,024 MiB", "nested past the limit of 100 levels"


class Case(NamedTuple):
    command: str
    write_file: Callable[[Path], object]
    expected_message: str


def build_writer(content):
    return lambda file: file.write_bytes(content() if callable(content) else content)


def build_sparse_writer(prefix, size):
    """Return a writer of a sparse file, which takes no disk space."""

    def write_file(file):
        file.write_bytes(prefix)
        os.truncate(file, size)

    return write_file


def build_zip_bomb_writer(name, size_mib):
    def write_file(file):
        compressor = zlib.compressobj(wbits=-15)
        block = compressor.compress(bytes(MIB)) + compressor.flush(zlib.Z_FULL_FLUSH)
        with zipfile.ZipFile(file, "w") as archive:
            archive.writestr(name, block * size_mib + b"\3\0")
            member = archive.getinfo(name)
            member.compress_type, member.file_size = zipfile.ZIP_DEFLATED, size_mib * MIB

    return write_file


def write_distant_cell(file):
    workbook = openpyxl.Workbook()
    workbook.active["A1"], workbook.active["XFD1048576"] = "case", "x"
    workbook.save(file)


def write_repeated_text(file):
    cells = pa.DictionaryArray.from_arrays(np.zeros(100_000, np.int32), ["x" * MIB])
    parquet.write_table(pa.table({"case": cells}), file, store_schema=False, write_statistics=False)


def write_empty_rows(file):
    rows = pa.table({"case": pa.nulls(10_000_000, pa.int8())})
    with parquet.ParquetWriter(file, rows.schema) as writer:
        for _ in range(14):
            writer.write_table(rows)


def write_oversized_shape(file):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "<f8", "fortran_order": False, "shape": (10**6, 10**6)})
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("X.npy", header.getvalue())


def build_nested_arrays(depth):
    return b"[" * depth + b"]" * depth


def build_lines_with_unique_keys():
    return b"".join(b'{"%d": 1}\n' % number for number in range(30_000))


CASES = {
    "bomb.csv.gz": Case(COMPARE, build_writer(lambda: gzip.compress(bytes(4 * MIB)) * 1000), EXPANSION_ERROR),
    "rows.csv.gz": Case(
        COMPARE, build_writer(lambda: gzip.compress(b"a,b,c,d," * 10 + b"\n" * 8 * MIB)), EXPANSION_ERROR
    ),
    "ragged.csv": Case(COMPARE, build_writer(lambda: b"case" + b",a" * 50_000 + b"\n1" * 50_000), EXPANSION_ERROR),
    "line.csv": Case(
        COMPARE, build_sparse_writer(b"case,arm\n", 100 * MIB), "Line 2 of line.csv is over the limit of 4 MiB"
    ),
    "cell.csv": Case(
        COMPARE, build_writer(lambda: b'case,arm\n1,"' + b"word\n" * 3 * MIB + b'"\n'), "over the limit of 4 MiB"
    ),
    "wide.csv": Case(COMPARE, build_writer(lambda: b"a," * 500_000 + b"\n1"), "limit of 100,000 columns"),
    "line.jsonl": Case(COMPARE, build_sparse_writer(b'{"case": "', 100 * MIB), "over the limit of 4 MiB"),
    "deep.jsonl": Case(COMPARE, build_writer(b'{"case": %b}' % build_nested_arrays(100_000)), NESTING_ERROR),
    "keys.jsonl": Case(COMPARE, build_writer(build_lines_with_unique_keys), EXPANSION_ERROR),
    "bomb.xlsx": Case(COMPARE, build_zip_bomb_writer("xl/sharedStrings.xml", 1500), EXPANSION_ERROR),
    "far.xlsx": Case(COMPARE, write_distant_cell, "1,048,576 rows by 16,384 columns"),
    "text.parquet": Case(COMPARE, write_repeated_text, EXPANSION_ERROR),
    "rows.parquet": Case(COMPARE, write_empty_rows, EXPANSION_ERROR),
    "bomb.npz": Case(AUDIT_MEMBERS, build_zip_bomb_writer("X.npy", 1500), EXPANSION_ERROR),
    "shape.npz": Case(AUDIT_MEMBERS, write_oversized_shape, "does not fit in memory"),
    "bomb.eval": Case(COMPARE, build_zip_bomb_writer("header.json", 600), "over the limit of 512 MiB"),
    "deep.json": Case(COMPARE, build_writer(b'{"evalId": %b}' % build_nested_arrays(100_000)), NESTING_ERROR),
    "large.json": Case(COMPARE, build_sparse_writer(b'{"evalId": ', 2000 * MIB), "over the limit of 512 MiB"),
    "garak.jsonl": Case(
        COMPARE, build_writer(b'{"entry_type": "init", "x": %b}' % build_nested_arrays(100_000)), NESTING_ERROR
    ),
    "large.toml": Case(AUDIT_PLAN, build_sparse_writer(b"seed = 1\n", 2000 * MIB), "over the limit of 1 MiB"),
    "lists.toml": Case(AUDIT_PLAN, build_writer(b"classes = " + build_nested_arrays(100_000)), NESTING_ERROR),
    "key.toml": Case(AUDIT_PLAN, build_writer(b"a" + b".a . 'b'" * 100_000 + b" = 1"), NESTING_ERROR),
    "unknown.toml": Case(
        AUDIT_PLAN, build_writer(b"".join(b"k%d = 1\n" % n for n in range(20_000))), "19,980 more problems"
    ),
    "report.json": Case("gate {} --min-score 0.5", build_sparse_writer(b"{", 2000 * MIB), "over the limit of 64 MiB"),
}


@pytest.fixture(scope="module")
def rejections(tmp_path_factory):
    """The exit status and the error of each case, from one process since the imports take most of the time."""
    if sys.platform != "linux":
        pytest.skip("needs Linux resource limits")
    directory = tmp_path_factory.mktemp("limits")
    (directory / "saved.toml").write_text('predictions = "p"\nnon_members = "others.csv"\n')
    for name, case in CASES.items():
        case.write_file(directory / name)
    lines = [case.command.format(name) for name, case in CASES.items()]
    # Threads and allocators reserve memory that they never use.
    environment = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "ARROW_DEFAULT_MEMORY_POOL": "system"}
    process = subprocess.run(
        [sys.executable, "-c", LIMITED_PROCESS_SCRIPT, *lines],
        cwd=directory,
        env=os.environ | environment,
        capture_output=True,
        text=True,
    )
    assert process.returncode == 0, process.stdout + process.stderr
    return dict(zip(CASES, map(json.loads, process.stdout.splitlines()), strict=True))


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
def test_input_over_a_limit_is_rejected_within_the_resource_limits(rejections, name):
    status, message = rejections[name]
    assert CASES[name].expected_message in message
    assert status == 2


@pytest.mark.parametrize("name", ["ragged.csv", "wide.csv", "bomb.xlsx", "keys.jsonl"])
def test_table_over_a_limit_is_rejected(tmp_path, name):
    CASES[name].write_file(tmp_path / name)
    with pytest.raises(InputError, match=CASES[name].expected_message):
        read_table(tmp_path / name, ["case"])


def test_nesting_up_to_the_limit_is_read(tmp_path):
    for name, template, read_file in (("a.toml", b"a = %b", read_toml), ("a.jsonl", b'{"a": %b}', read_table)):
        (tmp_path / name).write_bytes(template % build_nested_arrays(MAX_NESTING_DEPTH - 1))
        assert read_file(tmp_path / name)
        (tmp_path / name).write_bytes(template % build_nested_arrays(MAX_NESTING_DEPTH))
        with pytest.raises(InputError, match=NESTING_ERROR):
            read_file(tmp_path / name)


def test_line_up_to_the_limit_is_read(tmp_path):
    long_text = "x" * (MAX_LINE_LENGTH - 10)
    (tmp_path / "a.csv").write_text(f"case,text\n1,{long_text}\n2,{long_text}\n3,short\n")
    assert read_table(tmp_path / "a.csv", ["case"], is_verbatim=True).cells["text"].tolist() == [
        long_text,
        long_text,
        "short",
    ]
