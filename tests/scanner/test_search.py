"""The search for magic bytes."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from modelassay.scanner.blob import CHUNK_SIZE, Blob
from modelassay.scanner.search import PatternSet


@given(st.lists(st.text("abc", min_size=3, max_size=5), min_size=1, unique=True), st.text("abc"))
def test_pattern_set_agrees_with_a_naive_search(patterns, text):
    expected = [
        (offset, pattern.encode())
        for offset in range(len(text))
        for pattern in patterns
        if text.startswith(pattern, offset)
    ]
    assert list(PatternSet(map(str.encode, patterns)).search_chunk(Blob.from_bytes(text.encode()), 0)) == expected


@pytest.mark.parametrize("offset", range(CHUNK_SIZE - 3, CHUNK_SIZE + 2))
def test_model_is_found_at_a_chunk_boundary(offset, onnx_model, scan_files):
    assert [finding.offset for finding in scan_files(bytes(offset) + onnx_model).findings] == [offset]
