"""No input crashes a reader, and no surrounding bytes or nesting hide a model."""

import zlib
from contextlib import suppress

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from packing import build_sqlite, build_wasm, compute_sha256, pack_asar, pack_pyinstaller, pack_tar, pack_zip

from modelassay.scanner.blob import Blob, FormatError
from modelassay.scanner.file_scanner import FileScanner
from modelassay.scanner.inventory import FileLocation, Inventory
from modelassay.scanner.limits import LimitExceededError, Limits, ScanBudget
from modelassay.scanner.readers import ParsedModel
from modelassay.scanner.signatures import SIGNATURES

EDITS = st.lists(st.tuples(st.floats(0, 1), st.binary(min_size=1, max_size=4)), max_size=4)

FILES = {"a/b": b"hello" * 30, "c": b"world"}

CONTAINERS = [
    build_sqlite([b"hello" * 300]),
    *(pack(FILES) for pack in (pack_zip, pack_tar, pack_asar, pack_pyinstaller)),
    build_wasm({8: b"hello", 99: b"world"}),
    b"PYZ\0\0\0\0\0\0\0\0\x1e\0\0\0\0\0" + zlib.compress(b"hello"),
]


def list_findings(content):
    inventory = Inventory()
    scanner = FileScanner(inventory, ScanBudget(Limits(), len(content)), on_detection=lambda *_: None)
    with suppress(LimitExceededError):
        scanner.scan_file(Blob.from_bytes(content), FileLocation(path="app", file_path="app", package_prefix=""))
    return [detection.finding for detection in inventory.detections]


def mutate_bytes(content, edits, retained_fraction):
    content = bytearray(content)
    for fraction, replacement in edits:
        offset = int(fraction**3 * len(content))  # headers matter most
        content[offset : offset + len(replacement)] = replacement
    return bytes(content[: int(retained_fraction * len(content))])


@pytest.fixture(scope="module")
def valid_files(sample_directory):
    return [*(path.read_bytes() for path in sorted(sample_directory.rglob("*")) if path.is_file()), *CONTAINERS]


@pytest.mark.slow
@settings(max_examples=30)
@given(EDITS, st.just(1) | st.floats(0, 1))
def test_findings_in_mutated_files_have_consistent_ranges_and_digests(valid_files, edits, retained_fraction):
    for valid_file in valid_files:
        content = mutate_bytes(valid_file, edits, retained_fraction)
        for finding in list_findings(content):
            if finding.path == "app":
                model = content[finding.offset : finding.offset + finding.size]
                assert (len(model), compute_sha256(model)) == (finding.size, finding.digest)


@pytest.mark.parametrize(
    "signature",
    [signature for signature in SIGNATURES if signature.magics],
    ids=lambda signature: signature.reader.__name__,
)
@settings(max_examples=25)
@given(st.data(), st.binary(max_size=300))
def test_magic_bytes_alone_are_not_a_recoverable_model(signature, data, suffix):
    prefix = b"" if callable(signature.magic_offsets) else bytes(next(iter(signature.magic_offsets)))
    blob = Blob.from_bytes(prefix + data.draw(st.sampled_from(signature.magics)) + suffix)
    with suppress(FormatError):
        output = signature.reader(blob)
        for item in [output] if isinstance(output, ParsedModel) else output:
            assert not isinstance(item, ParsedModel) or item.warning or item.size > blob.size


@settings(max_examples=50, suppress_health_check=[HealthCheck.too_slow])
@given(
    st.binary(max_size=200),
    st.binary(max_size=200),
    st.lists(st.sampled_from([pack_zip, pack_tar, pack_asar]), max_size=3),
)
def test_model_is_found_among_arbitrary_bytes_in_any_nesting(onnx_model, prefix, suffix, packers):
    content = prefix + onnx_model + b"\0" + suffix
    for pack in packers:
        content = pack({"member": content})
    assert [finding.digest for finding in list_findings(content)] == [compute_sha256(onnx_model)]
