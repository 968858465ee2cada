"""The model's schema or its predictions decide how each column is parsed, the same way in every split."""

import numpy as np
import pandas as pd
import pytest
from data_support import (
    PEOPLE,
    SIMPLE_PEOPLE,
    assert_source_matches,
    build_prediction_function,
    load_audit_inputs,
    load_estimator_records,
    load_members,
    predict_label_scores,
    write_file,
)
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder
from support import build_forest, build_pipeline, fit_on_table, generate_people

from modelassay import InputError
from modelassay.data.parsing import load_records
from modelassay.data.schema import Schema
from modelassay.models.sklearn.adapter import build_sklearn_target


def scale_score(frame):
    return frame.assign(score=2 * frame["score"])


def encode_categories(frame):
    region = frame["region"].map({"None": 0, "NA": 1, "EU": 2, "?": 3})
    return frame.assign(region=region, branch=frame["branch"].astype(str).str[:2])


@pytest.fixture(scope="module")
def prediction_function():
    return build_prediction_function(SIMPLE_PEOPLE)


def test_none_is_missing_if_the_model_has_no_such_category(tmp_path):
    file = write_file(tmp_path, generate_people(300))
    table = pd.read_csv(file)
    assert table["region"].isna().any()
    assert_source_matches(fit_on_table(build_pipeline(build_forest()), table), file, table)


def test_dataframe_with_a_category_replaced_by_nan_is_rejected(leaky):
    with pytest.raises(InputError, match=r"'region'.*never saw.*'None'"):
        load_estimator_records(leaky.model, leaky.members.head(30).replace({"region": {"None": np.nan}}))


def test_categories_are_found_after_a_function_transformer(leaky, tmp_path):
    model = fit_on_table(make_pipeline(FunctionTransformer(scale_score), build_pipeline(build_forest())), leaky.members)
    file = write_file(tmp_path, leaky.members.to_csv(index=False, sep=";", decimal=","))
    assert_source_matches(model, file, leaky.members)


def test_parse_modes_are_selected_for_columns_that_a_function_transformer_encodes(leaky, tmp_path):
    table = leaky.members.assign(job=" " + leaky.members["job"])
    model = fit_on_table(make_pipeline(FunctionTransformer(encode_categories), build_pipeline(build_forest())), table)
    assert_source_matches(model, write_file(tmp_path, table.assign(sex=table["sex"].str.lower())), table)


def test_column_that_the_model_drops_is_optional(leaky):
    transformer = make_column_transformer((OneHotEncoder(), ["region"]), ("passthrough", ["age"]))
    model = fit_on_table(make_pipeline(transformer, build_forest()), leaky.members)
    assert_source_matches(model, leaky.members[["age", "region", "outcome"]], leaky.members)


def test_model_without_column_names_takes_the_column_order_of_the_members(leaky, tmp_path):
    table = leaky.members[["age", "outcome", "score"]]
    model = LogisticRegression().fit(table[["age", "score"]].to_numpy(), table["outcome"])
    file = write_file(tmp_path, "A title\n" + table.to_csv())
    spec, members = load_members(file, build_sklearn_target(model).schema, label="outcome")
    non_members = load_records(table[["score", "age", "outcome"]], spec, role="non-members").records
    np.testing.assert_array_equal(members.to_model_input(), table[["age", "score"]])
    np.testing.assert_array_equal(non_members.to_model_input(), members.to_model_input())


def test_prediction_function_receives_the_strings_that_it_was_trained_on(tmp_path):
    table = PEOPLE[["score", "region", "branch", "sex", "outcome"]].assign(sex=" " + PEOPLE.sex)
    model = build_prediction_function(table)
    assert predict_label_scores(model, write_file(tmp_path, table)) == predict_label_scores(model, table)


def test_prediction_function_receives_the_configured_column_names(prediction_function, tmp_path):
    file = write_file(tmp_path, SIMPLE_PEOPLE.rename(columns=str.upper).assign(remark="x"))
    scores = predict_label_scores(prediction_function, file, features=["age", "score", "sex"])
    assert scores == predict_label_scores(prediction_function, SIMPLE_PEOPLE)


def test_spaces_after_commas_do_not_reach_an_onnx_model(tmp_path):
    from skl2onnx import to_onnx

    table = PEOPLE[["region", "branch", "sex", "outcome"]].astype(object)
    estimator = fit_on_table(make_pipeline(OneHotEncoder(handle_unknown="ignore"), build_forest(3)), table)
    model = to_onnx(estimator, table.drop(columns="outcome"))
    file = write_file(tmp_path, table.to_csv(index=False).replace(",", ", "))
    assert predict_label_scores(model, file) == predict_label_scores(model, table)


def test_members_in_a_letter_case_that_the_model_does_not_know_are_rejected(prediction_function, tmp_path):
    file = write_file(tmp_path, SIMPLE_PEOPLE.assign(sex=SIMPLE_PEOPLE.sex.str.lower()))
    with pytest.raises(InputError, match=r"values .*'f'.* 'sex' .* do not affect the predictions, but .*'F'"):
        load_audit_inputs(prediction_function, file)


def test_column_that_the_model_ignores_passes_the_letter_case_validation(tmp_path):
    model = build_prediction_function(SIMPLE_PEOPLE, lambda rows: rows.drop(columns="sex"))
    file = write_file(tmp_path, SIMPLE_PEOPLE)
    assert predict_label_scores(model, file) == predict_label_scores(model, SIMPLE_PEOPLE)


def test_non_members_are_normalized_to_the_values_of_the_members(prediction_function, tmp_path):
    inputs = load_audit_inputs(prediction_function, write_file(tmp_path, SIMPLE_PEOPLE))
    file = write_file(tmp_path, SIMPLE_PEOPLE.assign(sex=SIMPLE_PEOPLE.sex.str.lower()), "b.csv")
    parsed = load_records(file, inputs.input_spec, role="non-members")
    assert not inputs.diagnostics
    assert parsed.records.compute_digest() == inputs.members.compute_digest()
    assert [(diagnostic.name, diagnostic.understates) for diagnostic in parsed.diagnostics] == [("spelling", True)]


def test_parsing_a_split_neither_queries_the_model_nor_depends_on_earlier_splits(tmp_path):
    queries = []

    def score_fit(records):
        queries.append(records)
        return 0.0

    file = write_file(tmp_path, PEOPLE)
    spec, members = load_members(file, Schema(classes=("no", "yes")), label="outcome", score_fit=score_fit)
    query_count = len(queries)
    assert load_records(write_file(tmp_path, PEOPLE.assign(sex="f"), "b.csv"), spec, role="population").diagnostics
    parsed = load_records(file, spec, role="non-members")
    assert len(queries) == query_count > 0
    assert parsed.records.compute_exact_digest() == members.compute_exact_digest()
    assert not parsed.diagnostics
