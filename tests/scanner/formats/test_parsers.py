"""The static parsers agree with the libraries that write each format."""

import json
import pickle

from hypothesis import given
from hypothesis import strategies as st

from modelassay.scanner.blob import Blob
from modelassay.scanner.formats.literals import find_literal_end
from modelassay.scanner.formats.pickle_parser import PickleParser
from modelassay.scanner.formats.protobuf import iter_fields

JSON_VALUES = st.recursive(
    st.none() | st.integers() | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=8,
)


@given(JSON_VALUES, st.integers(4085, 4096), st.binary())
def test_literal_end_matches_the_json_length(value, padding, suffix):
    text = b"[" + b" " * padding + json.dumps(value).encode() + b"]"
    assert find_literal_end(Blob.from_bytes(text + suffix)) == len(text)


@given(JSON_VALUES, st.integers(0, 5), st.binary())
def test_pickle_parser_stops_at_the_end_of_the_pickle(value, protocol, suffix):
    content = pickle.dumps(value, protocol)
    parser = PickleParser(Blob.from_bytes(content + suffix))
    parser.parse_pickle()
    assert parser.cursor.offset == len(content)


@given(st.integers(1, 2**62), st.text(min_size=1))
def test_protobuf_fields_match_the_serialized_message(version, name):
    from onnx import ModelProto

    version_field, name_field = iter_fields(
        Blob.from_bytes(ModelProto(ir_version=version, producer_name=name).SerializeToString())
    )
    assert (version_field.value, name_field.read_string()) == (version, name.encode())
