import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from modelassay.guard.rows import (
    TooManyRowsError,
    convert_input_to_rows,
    extract_rows,
    parse_json_rows,
    parse_query_rows,
)

FRAME = pd.DataFrame({"age": [30, 41, 52, 63, 74], "job": ["cook", "clerk", "cook", "nurse", "cook"]})
RECORDS, LISTS, COLUMNS = FRAME.to_dict("records"), FRAME.to_numpy().tolist(), FRAME.to_dict("list")
TENSORS = [{"name": name, "shape": [5], "datatype": "BYTES", "data": cells} for name, cells in COLUMNS.items()]

NAMED_ROW_BODIES = {
    "records": RECORDS,
    "instances": {"instances": RECORDS},
    "nested": {"request": {"id": 7, "rows": RECORDS}},
    "split": FRAME.to_dict("split"),
    "MLflow split": {"dataframe_split": FRAME.to_dict("split"), "params": {"mode": "fast"}},
    "MLflow records": {"dataframe_records": RECORDS},
    "watsonx": {"input_data": [{"fields": ["age", "job"], "values": LISTS}]},
    "Gradio": {"data": [{"headers": ["age", "job"], "data": LISTS}]},
    "JSON-RPC": {"jsonrpc": "2.0", "method": "predict", "params": [RECORDS], "id": 1},
    "batches": {"requests": [{"rows": RECORDS[:2]}, {"instances": RECORDS[2:]}]},
    "columnar": COLUMNS,
    "columnar inputs": {"inputs": COLUMNS},
    "pandas columns": FRAME.rename(index=str).to_dict(),
    "pandas columns with names": FRAME.set_axis(list("abcde")).to_dict(),
    "pandas index": FRAME.rename(index=str).to_dict("index"),
    "KServe columns": {"id": "1", "inputs": TENSORS, "parameters": {"content_type": "pd"}, "outputs": [{"name": "p"}]},
}


@pytest.mark.parametrize("feature_names", [(), ("age", "job")])
@pytest.mark.parametrize("name", NAMED_ROW_BODIES)
def test_named_rows_are_extracted(name, feature_names):
    assert extract_rows(NAMED_ROW_BODIES[name], feature_names) == RECORDS


@pytest.mark.parametrize(
    ("body", "expected_rows"),
    [
        (LISTS, LISTS),
        ({"instances": LISTS}, LISTS),
        ({"inputs": [{"name": "x", "shape": [2, 2], "data": [1, 2, 3, 4]}]}, [[1, 2], [3, 4]]),
        ({"inputs": [{"name": "x", "shape": [2, 2], "data": [[1, 2], [3, 4]]}]}, [[1, 2], [3, 4]]),
        (RECORDS[0], RECORDS[:1]),
        ({"features": LISTS[0], "id": "a"}, LISTS[:1]),
        ({"params": RECORDS[0]}, RECORDS[:1]),
        ({"texts": ["a", "b"]}, ["a", "b"]),
        ([{"id": 1, "items": RECORDS}], [{"id": 1, "items": RECORDS}]),
        ("a text", ["a text"]),
    ],
)
def test_rows_are_extracted_from_other_formats(body, expected_rows):
    assert extract_rows(body) == expected_rows


EVASIVE_BODIES = {
    "single numbers": {"instances": COLUMNS["age"]},
    "texts and a null": {"texts": [*COLUMNS["job"], None]},
    "beside a decoy": {"instances": [RECORDS[0]], "more": RECORDS},
    "among the options": {"instances": [RECORDS[0]], "params": {"rows": RECORDS}},
    "under a field's name": {"age": {"instances": RECORDS}},
    "named outputs": {"instances": [RECORDS[0]], "outputs": RECORDS},
    "columns beside an empty split": {"columns": [], "data": [], **COLUMNS},
    "records with tensor keys": [row | {"shape": [1], "data": [0]} for row in RECORDS],
    "tensors of one name": [{"name": "x", "shape": [n], "data": [0] * n} for n in (5, 1)],
    "uneven columns": {"age": COLUMNS["age"], "job": ["cook"]},
}


@pytest.mark.parametrize("feature_names", [(), ("age", "job")])
@pytest.mark.parametrize("name", EVASIVE_BODIES)
def test_evasive_body_is_not_undercounted(name, feature_names):
    assert len(extract_rows(EVASIVE_BODIES[name], feature_names)) >= 5


def test_feature_names_distinguish_a_column_from_a_row():
    body = {"age": COLUMNS["age"], "job": "cook"}
    assert extract_rows(body, ["age", "job"]) == pd.DataFrame(body).to_dict("records")


def test_decoy_field_does_not_hide_a_record_from_the_monitor():
    assert RECORDS[0] in extract_rows(RECORDS[0] | {"decoy": [0]}, ["age", "job"])


@pytest.mark.parametrize("shape", [[1, 2], [-1, 4], [-2, -2], [1, "a", 10**12], [1.0, 4], [1] * 100 + [4]])
def test_tensor_shape_must_match_its_data(shape):
    with pytest.raises(ValueError, match="shape"):
        extract_rows({"inputs": [{"shape": shape, "data": [1, 2, 3, 4]}]})


@pytest.mark.parametrize("feature_names", [(), ("AGE", "Job")])
@pytest.mark.parametrize("name", NAMED_ROW_BODIES)
def test_max_rows_is_exact(name, feature_names):
    assert extract_rows(NAMED_ROW_BODIES[name], feature_names, max_rows=5) == RECORDS
    with pytest.raises(TooManyRowsError):
        extract_rows(NAMED_ROW_BODIES[name], feature_names, max_rows=4)


ONES = [1] * 100_000
OVERSIZED_BODIES = {
    "columns": {"a": ONES, "b": [1]},
    "known column": {"age": ONES, "job": "cook"},
    "split": {"columns": ["a"], "data": [[1]] * 100_000},
    "tensors": [{"name": name, "shape": [100_000], "data": ONES} for name in "ab"],
    "many small tables": {f"table {index}": {"a": ONES[:100], "b": [1]} for index in range(1000)},
    "repeated constant": {"age": ONES[:100], "job": "x" * 4_000_000},
}


@pytest.mark.parametrize("name", OVERSIZED_BODIES)
def test_oversized_body_is_rejected_before_its_rows_are_built(name):
    tracemalloc.start()
    try:
        with pytest.raises(TooManyRowsError):
            extract_rows(OVERSIZED_BODIES[name], ["age", "job"], max_rows=100)
        assert tracemalloc.get_traced_memory()[1] < 1_000_000
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(("item", "count"), [(b"{},", 400_000), (b"[],", 1_100_000)])
def test_body_of_tiny_containers_is_rejected_unparsed(item, count):
    truncated_body = b"[" + item * count
    with pytest.raises(TooManyRowsError):
        parse_json_rows(truncated_body, (), max_rows=1000, max_body_bytes=8 * 2**20)


def test_oversized_sparse_input_is_rejected_before_it_is_densified():
    with pytest.raises(TooManyRowsError):
        convert_input_to_rows(sparse.coo_array((10**9, 10**9)))


def test_query_string_gives_one_row_per_repeated_parameter():
    assert parse_query_rows("") == [{}]
    assert parse_query_rows("age=30&job=cook&age=41&age=") == [{"age": "30", "job": "cook"}, {"age": "41"}, {"age": ""}]


@pytest.mark.parametrize(
    ("features", "expected_rows"),
    [
        (FRAME, RECORDS),
        ({name: cells.to_numpy() for name, cells in FRAME.items()}, RECORDS),
        ({"age": FRAME["age"]}, [{"age": age} for age in COLUMNS["age"]]),
        (np.eye(2), [[1, 0], [0, 1]]),
        (list(np.eye(2)), [[1, 0], [0, 1]]),
        (sparse.eye(2).tocsr(), [[1, 0], [0, 1]]),
        (FRAME["job"], COLUMNS["job"]),
    ],
)
def test_predict_function_input_is_converted_to_rows(features, expected_rows):
    assert convert_input_to_rows(features) == expected_rows
