import numpy as np
import pandas as pd
import pytest
from data_support import load_audit_inputs, load_members, predict_label_scores
from hypothesis import given, settings
from hypothesis import strategies as st
from support import build_forest

from modelassay import InputError
from modelassay.data.schema import Output, Schema

X = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 3)), columns=["a", "b", "c"])
NAMES = np.array(["ant", "bee", "honey_bee"])
INDICES = X.to_numpy().argmax(axis=1)
ONE_HOT = np.eye(3, dtype=np.float32)[INDICES]
MODEL = build_forest(3).fit(X, NAMES[INDICES])
DUMMIES = pd.get_dummies(NAMES[INDICES], prefix="is")
EXPECTED = MODEL.predict_proba(X)[np.arange(60), INDICES].tolist()


@pytest.mark.parametrize("model", [MODEL, lambda rows: MODEL.predict_proba(rows)], ids=["estimator", "function"])
@pytest.mark.parametrize(
    ("source", "label"),
    [
        ((X, ONE_HOT), None),
        ((X, ONE_HOT.tolist()), None),
        ((X, DUMMIES), None),
        (pd.concat([X, DUMMIES], axis=1), list(DUMMIES)),
        (X.assign(y=ONE_HOT.tolist()), "y"),
    ],
)
def test_one_hot_labels_match_class_labels(model, source, label):
    assert predict_label_scores(model, source, label=label) == EXPECTED


def test_one_hot_files_match_class_labels(tmp_path):
    np.savez(tmp_path / "a.npz", X=X, Y=ONE_HOT)
    assert predict_label_scores(MODEL, tmp_path / "a.npz", label=None) == EXPECTED
    pd.concat([X, DUMMIES], axis=1).to_csv(tmp_path / "a.csv", index=False)
    assert predict_label_scores(MODEL, tmp_path / "a.csv", label=list(DUMMIES)[::-1]) == EXPECTED


@pytest.mark.parametrize(
    ("source", "label", "message"),
    [
        ((X, np.vstack([ONE_HOT[:-1], [1, 1, 0]])), None, "row 60 shows are not one-hot"),
        ((X, [[0, 1]] * 59 + [[1]]), None, "differ in length"),
        ((X, np.zeros((60, 2, 2))), None, r"have shape \(60, 2, 2\)"),
        (X.assign(y=[[0, 1]] * 59 + [[1]]), "y", "differ in length"),
        (X.assign(y=0), ["y", "Y"], "lists a column twice"),
    ],
)
def test_invalid_label_columns_are_rejected(source, label, message):
    with pytest.raises(InputError, match=message):
        load_audit_inputs(MODEL, source, label=label)


@settings(derandomize=True, max_examples=15, deadline=None)
@given(st.lists(st.integers(0, 2), max_size=4))
def test_selecting_outputs_preserves_every_label(output_indices):
    schema = Schema(classes=(0, 1), outputs=(Output("p", (0, 1)), Output("q", tuple(NAMES)), Output("r", None)))
    labels = pd.DataFrame({"p": INDICES % 2, "q": NAMES[INDICES], "r": X["a"]})
    original = records = load_members((X, labels), schema)[1]
    for index in output_indices:
        records = records.select_output(index)
        assert records.spec.classes == schema.outputs[index].classes
    assert [values.tolist() for values in records.list_label_values()] == list(labels.to_dict("list").values())
    assert records.compute_digest() == original.compute_digest()
