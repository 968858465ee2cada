"""Loading and retraining CatBoost models."""

import joblib
import numpy as np
import pytest
from catboost import CatBoost, CatBoostClassifier, CatBoostRanker, CatBoostRegressor, Pool
from model_support import assert_refit_reproduces_target, load_audit_inputs
from sklearn.calibration import CalibratedClassifierCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from support import build_pipeline, generate_people, run_membership_audit

from modelassay import InputError
from modelassay.checks.artifacts.weights import contains_fingerprint, sample_weight_fingerprint
from modelassay.guard.server.model import load_served_model
from modelassay.models import load_target
from modelassay.models.capabilities import WeightSource

SETTINGS = {"iterations": 10, "depth": 3, "verbose": 0, "thread_count": 1, "allow_writing_files": False}
CATEGORICAL = ["region", "branch", "job", "sex"]
MEMBERS, NON_MEMBERS, OTHERS = (generate_people(200, seed).fillna({"job": "none"}) for seed in range(3))
X, Y = MEMBERS.drop(columns="outcome"), MEMBERS["outcome"]


def fit_classifier(**parameters):
    return CatBoostClassifier(**SETTINGS | parameters).fit(X, Y, cat_features=CATEGORICAL)


def fit_with_early_stopping():
    model = CatBoostClassifier(**SETTINGS | {"iterations": 300, "learning_rate": 0.5}, cat_features=CATEGORICAL)
    model.fit(X, Y, eval_set=(OTHERS[X.columns], OTHERS["outcome"]), early_stopping_rounds=3)
    assert model.tree_count_ < 100
    return model


@pytest.fixture(scope="module")
def classifier():
    return fit_classifier()


@pytest.mark.parametrize(
    "fit_model",
    [
        fit_with_early_stopping,
        lambda: fit_classifier(class_weights={"yes": 4, "no": 1}),
        lambda: fit_classifier(scale_pos_weight=3, random_state=7),
        lambda: fit_classifier(auto_class_weights="Balanced", grow_policy="Lossguide", max_leaves=5),
        lambda: CatBoost(SETTINGS | {"loss_function": "Logloss"}).fit(Pool(X, Y, cat_features=CATEGORICAL)),
        lambda: build_pipeline(CatBoostClassifier(**SETTINGS)).fit(X, Y),
        lambda: make_pipeline(FunctionTransformer(), CatBoostClassifier(**SETTINGS, cat_features=CATEGORICAL)).fit(
            X, Y
        ),
        lambda: CalibratedClassifierCV(CatBoostClassifier(**SETTINGS), cv=2).fit(X, Y, cat_features=CATEGORICAL),
    ],
    ids=["early_stopping", "weights", "seed", "balanced", "pool", "encoded", "pipeline", "calibrated"],
)
def test_refit_on_the_members_reproduces_the_classifier(fit_model):
    assert_refit_reproduces_target(load_audit_inputs(fit_model(), MEMBERS, NON_MEMBERS))


def test_refit_on_the_members_reproduces_a_model_of_text_features():
    pairs = [
        (table[["score"]].assign(note=table["job"] + " " + table["sex"]), table["outcome"])
        for table in (MEMBERS, NON_MEMBERS)
    ]
    inputs = load_audit_inputs(CatBoostClassifier(**SETTINGS).fit(*pairs[0], text_features=["note"]), *pairs)
    assert inputs.members.spec.text == {"note"}
    assert_refit_reproduces_target(inputs)


@pytest.mark.parametrize("wrap_model", [lambda model: model, make_pipeline], ids=["plain", "pipeline"])
def test_refit_on_the_members_reproduces_the_regressor(wrap_model):
    pairs = [(table[["income", "score"]].to_numpy(), table["age"]) for table in (MEMBERS, NON_MEMBERS)]
    model = wrap_model(CatBoostRegressor(**SETTINGS, loss_function="Poisson")).fit(*pairs[0])
    inputs = load_audit_inputs(model, *pairs)
    assert inputs.target.predict_scores(inputs.members) == pytest.approx(model.predict(pairs[0][0]))
    assert_refit_reproduces_target(inputs, tolerance=1e-4)


@pytest.mark.parametrize("file_format", ["cbm", "json", "pickle"])
def test_saved_model_and_csv_records_give_the_scores_of_the_object(file_format, classifier, tmp_path):
    file = tmp_path / "model"
    if file_format == "pickle":
        joblib.dump(classifier, file)
    else:
        classifier.save_model(str(file), format=file_format)
    MEMBERS.to_csv(tmp_path / "train.csv", index=False)
    inputs = load_audit_inputs(file, tmp_path / "train.csv", trust_pickle=file_format == "pickle")
    assert inputs.target.predict_scores(inputs.members) == pytest.approx(classifier.predict_proba(X))
    assert_refit_reproduces_target(inputs)


def test_reference_model_writes_no_files_and_no_output(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    model = CatBoostClassifier(3, train_dir="logs").fit(X, Y, cat_features=CATEGORICAL)
    (tmp_path / "logs").rename(tmp_path / "original_logs")
    capfd.readouterr()
    inputs = load_audit_inputs(model, MEMBERS)
    refit = inputs.target.trainer.fit(inputs.members, 0)
    assert capfd.readouterr() == ("", "")
    assert [path.name for path in tmp_path.iterdir()] == ["original_logs"]
    assert refit.model.get_param("thread_count") == 1


def test_file_is_recognized_by_its_weights_and_can_be_served(classifier, tmp_path):
    classifier.save_model(str(tmp_path / "model.cbm"))
    with (tmp_path / "model.cbm").open("rb") as file:
        assert contains_fingerprint(
            file, sample_weight_fingerprint(load_target(classifier).get_capability(WeightSource))
        )
    response = load_served_model(tmp_path / "model.cbm", trust_pickle=False).predict_response(X[:3].to_dict("records"))
    assert response["predictions"] == classifier.predict(X[:3]).tolist()


def test_unfitted_model_ranker_and_step_of_raw_scores_are_rejected():
    with pytest.raises(InputError, match=r"catboost\.to_classifier"):
        load_target(make_pipeline(CatBoost(SETTINGS | {"loss_function": "Logloss"})).fit(X[["age"]], Y))
    with pytest.raises(InputError, match="CatBoostClassifier is not fitted"):
        load_target(CatBoostClassifier())
    ranker = CatBoostRanker(**SETTINGS).fit(X[["age"]], Y == "yes", group_id=np.arange(200) // 10)
    with pytest.raises(InputError, match=r"CatBoostRanker has the loss function YetiRank.*--train"):
        load_target(ranker)


@pytest.mark.slow
@pytest.mark.parametrize("is_trained_on_members", [True, False])
def test_leak_is_found_only_for_the_training_set(is_trained_on_members):
    table = MEMBERS if is_trained_on_members else OTHERS
    model = CatBoostClassifier(**SETTINGS | {"iterations": 25, "depth": 6, "learning_rate": 0.8, "border_count": 32})
    model.fit(table[X.columns], table["outcome"], cat_features=CATEGORICAL)
    auc = run_membership_audit(model, MEMBERS, NON_MEMBERS, membership={"references": 4}).membership.auc
    assert (auc.low > 0.55) == is_trained_on_members


@pytest.mark.parametrize("loss_function", ["MultiLogloss", "MultiRMSE"])
def test_refit_on_the_members_reproduces_a_multi_output_model(loss_function):
    pairs = [
        (
            table[["age", "score"]],
            1 * np.column_stack([table["outcome"] == "yes", table["sex"] == "F", table["age"] > 40]),
        )
        for table in (MEMBERS, NON_MEMBERS)
    ]
    model = CatBoost(SETTINGS | {"loss_function": loss_function}).fit(*pairs[0])
    assert_refit_reproduces_target(load_audit_inputs(model, *pairs))
