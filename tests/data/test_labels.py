"""Labels and saved predictions."""

import numpy as np
import pandas as pd
import pytest
from data_support import (
    SIMPLE_PEOPLE,
    assert_source_matches,
    build_prediction_function,
    load_audit_inputs,
    load_estimator_records,
    predict_label_scores,
    write_file,
)
from support import build_forest, build_pipeline, fit_on_table

from modelassay import InputError


def test_recoded_labels_need_label_values(leaky):
    recoded_table = leaky.members.assign(outcome=(leaky.members["outcome"] == "yes").astype(int))
    model = fit_on_table(build_pipeline(build_forest()), recoded_table)
    with pytest.raises(InputError, match="label_values"):
        load_estimator_records(model, leaky.members)
    assert_source_matches(model, leaky.members, recoded_table, label_values={"no": 0, "yes": 1})


def test_variant_of_a_label_is_not_a_separate_class(tmp_path):
    model, labels = build_prediction_function(SIMPLE_PEOPLE), SIMPLE_PEOPLE.outcome
    file = write_file(tmp_path, SIMPLE_PEOPLE.assign(outcome=labels.mask(labels.index < 9, labels.str.title() + ".")))
    assert predict_label_scores(model, file) == predict_label_scores(model, SIMPLE_PEOPLE)


def test_variants_that_the_model_distinguishes_are_separate_classes(tmp_path):
    table = SIMPLE_PEOPLE.assign(outcome=np.resize(["a", "A", "b"], len(SIMPLE_PEOPLE)))
    inputs = load_audit_inputs(build_prediction_function(table), write_file(tmp_path, table))
    assert inputs.members.spec.classes == ("A", "a", "b")


@pytest.mark.parametrize("columns", [["p"], ["q", "p"]])
@pytest.mark.parametrize(("cell", "message"), [("#DIV/0!", "Row 4 .* not a number"), ("", "Row 4 .* no prediction")])
def test_invalid_saved_prediction_is_rejected_with_its_row(tmp_path, columns, cell, message):
    probabilities = pd.Series(np.linspace(0.1, 0.9, len(SIMPLE_PEOPLE)))
    table = SIMPLE_PEOPLE.assign(q=1 - probabilities, p=probabilities.astype(str).mask(probabilities.index == 2, cell))
    with pytest.raises(InputError, match=message):
        load_audit_inputs(None, write_file(tmp_path, table), predictions=columns)
