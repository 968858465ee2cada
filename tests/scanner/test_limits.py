"""The resource limits of a scan."""

import gzip
import struct
import tracemalloc
from compression import zstd

import pytest
from packing import pack_zip


def test_nesting_beyond_max_depth_is_not_inspected(onnx_model, scan_files):
    content = onnx_model
    for _ in range(40):
        content = pack_zip({"n": content})
    assert "--max-depth" in scan_files(content).not_inspected[0].reason
    assert scan_files(content, max_depth=40).verdict == "found"


def test_zip_bomb_is_skipped_and_other_members_are_scanned(onnx_model, scan_files):
    content = bytearray(pack_zip({"bomb": bytes(1000), "m": onnx_model}))
    struct.pack_into("<I", content, content.find(b"PK\1\2") + 24, 4 * 10**9)
    result = scan_files(bytes(content))
    assert (len(result.findings), [entry.path for entry in result.not_inspected]) == (1, ["app!/bomb"])


def test_decompression_bomb_stops_at_the_limit_with_bounded_memory(scan_files):
    bomb = zstd.compress(bytes(2**24)) * 800
    tracemalloc.start()
    result = scan_files(bomb, max_expansion=1)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert "--max-expansion" in result.not_inspected[0].reason
    assert peak_bytes < 100 * 2**20


def test_scan_stops_at_max_members(scan_files):
    result = scan_files(pack_zip({str(index): b"x" for index in range(50)}), max_members=20)
    assert (result.files_read, "--max-members" in result.not_inspected[0].reason) == (21, True)


@pytest.mark.parametrize(
    "content", [b"x" + b'{"learner":' * 5000, gzip.compress(b"xGGUF" * 10**6)], ids=["read_budget", "match_count"]
)
def test_excessive_false_matches_abort_the_file(content, scan_files):
    assert "false matches" in scan_files(content).not_inspected[0].reason
