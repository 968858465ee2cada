"""The contract that the features of every layout fulfil."""

import json

import numpy as np
import pandas as pd
import pytest
from data_support import load_members
from scipy import sparse

from modelassay.data.records import concatenate_records
from modelassay.data.schema import Schema
from modelassay.data.synthetic import crossover_records

MATRIX = np.arange(24.0).reshape(6, 4)
FRAME = pd.DataFrame(MATRIX, columns=list("abcd"))
FEATURES = {
    "frame": FRAME,
    "array": MATRIX,
    "dicts": FRAME.to_dict("records"),
    "text": [f"record number {index}" for index in range(6)],
    "image": MATRIX.reshape(6, 2, 2),
    "sparse": sparse.csr_matrix(MATRIX),
}
EXPECTED_JSON_ROWS = {
    "frame": FEATURES["dicts"],
    "array": MATRIX.tolist(),
    "dicts": FEATURES["dicts"],
    "text": FEATURES["text"],
    "image": FEATURES["image"].tolist(),
    "sparse": MATRIX.tolist(),
}


@pytest.fixture(scope="module", params=FEATURES)
def records(request):
    _, members = load_members((FEATURES[request.param], np.zeros(6, int)), Schema(classes=(0, 1)))
    assert members.spec.layout == request.param
    return members


def test_model_input_has_the_layout_of_the_source(records):
    model_input, source = records.to_model_input(), FEATURES[records.spec.layout]
    assert isinstance(model_input, pd.Series if records.spec.layout == "text" else type(source))
    assert np.shape(model_input) == np.shape(source)


def test_json_rows_hold_the_source_values(records):
    assert json.loads(json.dumps(records.to_json_rows())) == EXPECTED_JSON_ROWS[records.spec.layout]


def test_only_the_exact_digest_depends_on_the_row_order(records):
    reordered = concatenate_records([records.select_rows(np.arange(4, 6)), records.select_rows(np.arange(6) < 4)])
    assert len(set(records.fingerprints)) == 6
    assert reordered.fingerprints.tolist() == np.roll(records.fingerprints, 2).tolist()
    assert reordered.compute_digest() == records.compute_digest()
    assert reordered.compute_exact_digest() != records.compute_exact_digest()


@pytest.mark.parametrize("keep_probability", [0, 1])
def test_crossover_at_an_extreme_probability_returns_one_parent(records, keep_probability):
    reversed_records = records.select_rows(np.arange(6)[::-1])
    child = crossover_records(records, reversed_records, np.random.default_rng(0), keep_probability)
    assert child.to_json_rows() == (records if keep_probability else reversed_records).to_json_rows()
