import numpy as np
import pandas as pd
import pytest
from data_support import load_audit_inputs
from scipy import sparse
from scipy.special import logit
from sklearn.base import clone
from sklearn.ensemble import RandomForestRegressor
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import ClassifierChain, MultiOutputClassifier, MultiOutputRegressor, RegressorChain
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC
from support import build_forest
from xgboost import XGBClassifier, XGBRegressor

from modelassay import InputError
from modelassay.defences.arms import apply_hardening
from modelassay.hardening import HardeningConfig
from modelassay.models.stability import monitor_stability
from modelassay.rubric.evidence import ExtractionEvidence
from modelassay.rubric.extraction import score_extraction
from modelassay.stats.interval import IntervalEstimate

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(120, 4)), columns=list("abcd"))
VALUES = pd.DataFrame(X.to_numpy()[:, :3] + RNG.normal(0, 0.3, (120, 3)), columns=["p", "q", "r"])
INDICATORS = (VALUES > [1.0, 0.0, 0.5]).astype(int)
CLASSES = VALUES.apply(lambda values: pd.cut(values, [-9, -0.5, 0.5, 9], labels=["low", "mid", "top"]).astype(str))
FOREST = build_forest(5).fit(X, INDICATORS)
PROBABILITIES = np.column_stack([scores[:, 1] for scores in FOREST.predict_proba(X)])


def predict_outputs(predictor, records):
    """Return each output's scores, in the model's order."""
    scores = {view.spec.output_index: scores for scores, view in predictor.predict_secondary_outputs(records)}
    scores[records.spec.output_index] = predictor.predict_scores(records)
    return [scores[index] for index in sorted(scores)]


def predict_indicator_scores(rows):
    return np.column_stack([scores[:, 1] for scores in FOREST.predict_proba(rows)])


@pytest.mark.parametrize(
    ("estimator", "labels"),
    [
        (build_forest(3), INDICATORS),
        (build_forest(3), CLASSES),
        (KNeighborsClassifier(), INDICATORS.astype(bool)),
        (make_pipeline(StandardScaler(), MultiOutputClassifier(LogisticRegression())), CLASSES),
        (MultiOutputClassifier(LinearSVC(random_state=0)), INDICATORS),
        (ClassifierChain(LogisticRegression(), order="random"), INDICATORS),
        (OneVsRestClassifier(LogisticRegression()), INDICATORS),
        (MLPClassifier((8,), solver="lbfgs", max_iter=20, random_state=0), INDICATORS),
        (RidgeClassifier(), INDICATORS),
        (XGBClassifier(n_estimators=5, n_jobs=1), INDICATORS),
        (XGBClassifier(n_estimators=5, n_jobs=1), INDICATORS[["p", "q"]]),
        (XGBRegressor(n_estimators=5, n_jobs=1), VALUES),
        (RandomForestRegressor(3, random_state=0), VALUES),
        (Ridge(), VALUES),
        (MultiOutputRegressor(Ridge()), VALUES),
        (RegressorChain(Ridge()), VALUES),
        (GaussianProcessRegressor(alpha=0.1), VALUES),
    ],
    ids=lambda value: type(value).__name__,
)
def test_estimator_is_read_and_refitted_on_all_outputs(estimator, labels):
    model = clone(estimator).fit(X, labels)
    inputs = load_audit_inputs(model, (X, labels), label=None)
    members = inputs.members
    scores = predict_outputs(inputs.target.predictor, members)
    predictions = [
        values if output.classes is None else np.array(output.classes)[values.argmax(axis=1)]
        for values, output in zip(scores, members.spec.outputs, strict=True)
    ]
    np.testing.assert_array_equal(np.column_stack(predictions), model.predict(X))
    np.testing.assert_allclose(predict_outputs(inputs.target.trainer.fit(members, 0), members), scores, atol=1e-5)


@pytest.mark.parametrize(
    "function",
    [
        predict_indicator_scores,
        lambda rows: predict_indicator_scores(rows).tolist(),
        lambda rows: logit(predict_indicator_scores(rows).clip(1e-9, 1 - 1e-9)),
        lambda rows: sparse.csr_matrix(predict_indicator_scores(rows)),
        lambda rows: pd.DataFrame(predict_indicator_scores(rows), columns=list("pqr"))[list("rqp")],
        lambda rows: dict(zip("pqr", FOREST.predict_proba(rows), strict=True)),
        lambda rows: FOREST.predict_proba(rows),
        lambda rows: tuple(FOREST.predict_proba(rows)),
        lambda rows: np.stack(FOREST.predict_proba(rows)),
        lambda rows: np.stack(FOREST.predict_proba(rows), axis=1),
    ],
)
@pytest.mark.parametrize("record_count", [3, 120])
def test_function_outputs_are_split_by_label(function, record_count):
    inputs = load_audit_inputs(function, (X, INDICATORS), label=None)
    scores = predict_outputs(inputs.target.predictor, inputs.members.select_rows(np.arange(record_count)))
    np.testing.assert_allclose(np.array(scores)[:, :, 1].T, PROBABILITIES[:record_count], atol=1e-6)


@pytest.mark.parametrize("labels", [VALUES, (VALUES * 3).round().astype(int)], ids=["fractions", "integers"])
def test_function_of_several_values_is_a_regressor(labels):
    model = Ridge().fit(X, labels)
    inputs = load_audit_inputs(lambda rows: model.predict(rows), (X, labels), label=None)
    np.testing.assert_allclose(np.array(predict_outputs(inputs.target.predictor, inputs.members)).T, model.predict(X))


@pytest.mark.parametrize("estimator", [build_forest(3), MultiOutputClassifier(LogisticRegression())])
def test_onnx_model_matches_its_estimator(estimator):
    from skl2onnx import to_onnx

    rows = X.to_numpy(np.float32)
    model = clone(estimator).fit(rows, INDICATORS)
    inputs = load_audit_inputs(to_onnx(model, rows[:1], options={"zipmap": False}), (rows, INDICATORS), label=None)
    scores = predict_outputs(inputs.target.predictor, inputs.members)
    np.testing.assert_allclose(scores, model.predict_proba(rows), atol=1e-5)


@pytest.mark.parametrize("estimator", [build_forest(3), MultiOutputClassifier(LogisticRegression())])
def test_refit_accepts_an_output_with_one_class(estimator):
    inputs = load_audit_inputs(clone(estimator).fit(X, INDICATORS), (X, INDICATORS), label=None)
    refit = inputs.target.trainer.fit(inputs.members.select_rows(INDICATORS["p"].to_numpy() == 1), 0)
    assert predict_outputs(refit, inputs.members)[0][:, 1].mean() > 0.7


@pytest.mark.parametrize("model_output", [None, "r"])
def test_training_function_receives_all_outputs(model_output):
    def train_model(table):
        return build_forest(5).fit(table[list(X)], table[["p", "q", "r"]])

    table = pd.concat([INDICATORS, X], axis=1)
    inputs = load_audit_inputs(FOREST, table, label=None, recipe=train_model, model_output=model_output)
    scores = predict_outputs(inputs.target.trainer.fit(inputs.members, 0), inputs.members)
    np.testing.assert_allclose(np.array(scores)[:, :, 1].T, PROBABILITIES[:, 2:] if model_output else PROBABILITIES)


def test_monitor_and_hardening_forward_every_output():
    inputs = load_audit_inputs(predict_indicator_scores, (X, INDICATORS), label=None)
    target = apply_hardening(monitor_stability(inputs.target)[0], HardeningConfig(label_only=True))
    scores = np.array(predict_outputs(target.predictor, inputs.members))
    np.testing.assert_array_equal(scores[:, :, 1].T, PROBABILITIES > 0.5)


@pytest.mark.parametrize(("covers_all_outputs", "expected_status"), [(True, "placed"), (False, "in doubt")])
def test_extraction_status_depends_on_output_coverage(covers_all_outputs, expected_status):
    mea = IntervalEstimate(value=0.5, low=0.4, high=0.6, n=500)
    level = score_extraction(ExtractionEvidence(is_tested=True, covers_all_outputs=covers_all_outputs, mea=mea))
    assert level.status == expected_status


def test_secondary_labels_change_the_exact_digest():
    changed = INDICATORS.assign(p=np.roll(INDICATORS["p"], 1))
    first, second = (load_audit_inputs(FOREST, (X, y), model_output="q").members for y in (INDICATORS, changed))
    assert first.compute_exact_digest() != second.compute_exact_digest()


def test_primary_output_is_learnable_and_not_rare():
    labels = INDICATORS.assign(r=np.arange(120) % 2)[["r", "p", "q"]]
    inputs = load_audit_inputs(OneVsRestClassifier(LogisticRegression()).fit(X, labels), (X, labels), label=None)
    np.testing.assert_array_equal(inputs.members.labels, labels["q"])


@pytest.mark.parametrize(
    ("settings", "expected_text", "understates"),
    [
        ({"only": "membership"}, "Membership inference covered all the outputs", False),
        ({}, "covered only that output: extraction", False),
        ({"sensitive": "a"}, "covered only that output: attribute, extraction", True),
        ({"model_output": 2}, "Every check covered only the output 'r'", True),
    ],
)
def test_diagnostic_states_the_coverage(settings, expected_text, understates):
    diagnostics = load_audit_inputs(FOREST, (X, INDICATORS), **settings).diagnostics
    [diagnostic] = [diagnostic for diagnostic in diagnostics if diagnostic.id == "output_coverage"]
    assert expected_text in diagnostic.message
    assert diagnostic.understates == understates


@pytest.mark.parametrize(
    ("model", "labels", "settings", "message"),
    [
        (FOREST, INDICATORS["p"], {}, "has 3 outputs, but the label has 1"),
        (FOREST, INDICATORS[["q", "p", "r"]], {}, "in the order 'p', 'q', 'r'"),
        (FOREST, INDICATORS, {"model_output": 3}, "neither a label column nor an index from 0 to 2"),
        (FOREST, INDICATORS, {"sample_weight": "balanced"}, "needs a classifier of one label"),
        (predict_indicator_scores, INDICATORS[["p", "q"]], {}, "3 values a row for 2 labels"),
        (Ridge().fit(X, VALUES["p"]), VALUES, {}, "1 outputs for 3 labels"),
        (Ridge().fit(X, VALUES["p"]), VALUES["p"], {"model_output": "p"}, "there is one label"),
    ],
)
def test_mismatched_labels_are_rejected(model, labels, settings, message):
    with pytest.raises(InputError, match=message):
        load_audit_inputs(model, (X, labels), label=None, **settings)
