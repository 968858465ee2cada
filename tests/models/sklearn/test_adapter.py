"""Estimators and pipelines of many types, audited as they are."""

import numpy as np
import pandas as pd
import pytest
import skops.io
from lightgbm import LGBMClassifier, LGBMRegressor, early_stopping
from model_support import load_audit_inputs, predict_members
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.cluster import KMeans
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestRegressor, VotingClassifier
from sklearn.feature_extraction import DictVectorizer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.svm import SVC
from support import (
    build_forest,
    build_pipeline,
    fit_on_table,
    generate_people,
    get_diagnostic,
    get_results,
    run_audit,
    run_membership_audit,
)
from xgboost import XGBClassifier

from modelassay import InputError
from modelassay.models import load_target

pytestmark = pytest.mark.usefixtures("small_surrogates")


class LabelOnlyClassifier(ClassifierMixin, BaseEstimator):
    def fit(self, X, y):
        self.inner_, self.classes_ = KNeighborsClassifier(1).fit(X, y), np.unique(y)
        return self

    def predict(self, X):
        return self.inner_.predict(X)


def build_label_recoder(yes, no):
    return lambda table: table.assign(outcome=np.where(table["outcome"] == "yes", yes, no))


def set_regression_label(table):
    return table.assign(outcome=table["age"] / 10 + np.random.default_rng(len(table)).normal(size=len(table)))


def set_category_dtypes(table):
    table = build_label_recoder(1, 0)(table).rename(columns={"job": "job title"})
    return table.astype(dict.fromkeys(["region", "branch", "job title", "sex"], "category"))


LIGHTGBM_PARAMETERS = {"n_estimators": 25, "learning_rate": 0.5, "min_child_samples": 2, "verbose": -1, "n_jobs": 1}
XGBOOST_PARAMETERS = {"n_estimators": 25, "max_depth": 10, "learning_rate": 0.6, "min_child_weight": 0, "n_jobs": 1}
MODELS = {
    "strict encoder": (build_pipeline(build_forest(), "error"), pd.DataFrame.copy),
    "no random_state": (build_pipeline(KNeighborsClassifier(3, weights="distance")), pd.DataFrame.copy),
    "margins only": (build_pipeline(SVC(C=100, gamma=1)), pd.DataFrame.copy),
    "labels only": (build_pipeline(LabelOnlyClassifier()), pd.DataFrame.copy),
    "labels 1 and 2": (build_pipeline(build_forest(class_weight={1: 2, 2: 1})), build_label_recoder(1, 2)),
    "float labels": (build_pipeline(build_forest()), build_label_recoder(1.0, 0.0)),
    "boolean labels": (build_pipeline(build_forest()), build_label_recoder(True, False)),
    "search": (
        GridSearchCV(build_pipeline(build_forest()), {"randomforestclassifier__max_depth": [20, None]}, cv=2),
        pd.DataFrame.copy,
    ),
    "vote": (
        VotingClassifier(
            [("a", build_pipeline(build_forest())), ("b", build_pipeline(build_forest(5)))], voting="soft"
        ),
        pd.DataFrame.copy,
    ),
    "tuned threshold": (
        FixedThresholdClassifier(build_pipeline(build_forest()), threshold=0.3, pos_label="yes"),
        pd.DataFrame.copy,
    ),
    "forest regressor": (build_pipeline(RandomForestRegressor(15, random_state=0)), set_regression_label),
    "interpolating regressor": (build_pipeline(KNeighborsRegressor(1)), set_regression_label),
    "xgboost": (build_pipeline(XGBClassifier(**XGBOOST_PARAMETERS)), build_label_recoder(1, 0)),
    "xgboost categories": (XGBClassifier(**XGBOOST_PARAMETERS, enable_categorical=True), set_category_dtypes),
    "lightgbm categories": (LGBMClassifier(**LIGHTGBM_PARAMETERS), set_category_dtypes),
    "lightgbm regressor": (build_pipeline(LGBMRegressor(**LIGHTGBM_PARAMETERS)), set_regression_label),
    "booster categories": (
        HistGradientBoostingClassifier(max_iter=20, learning_rate=0.5, min_samples_leaf=2),
        set_category_dtypes,
    ),
}


@pytest.mark.parametrize("name", MODELS)
def test_model_predicts_from_files_as_from_memory(name, tmp_path):
    model, prepare = MODELS[name]
    members = prepare(generate_people(60, 1))
    model = fit_on_table(clone(model), members)
    skops.io.dump(model, tmp_path / "model.skops")
    members.to_csv(tmp_path / "members.csv", index=False)
    scores = predict_members(tmp_path / "model.skops", tmp_path / "members.csv", trust_pickle=name == "labels only")
    np.testing.assert_array_equal(scores, predict_members(model, members))


@pytest.mark.parametrize(
    "name", [name if name == "lightgbm categories" else pytest.param(name, marks=pytest.mark.slow) for name in MODELS]
)
def test_memorizing_model_leaks_equally_from_memory_and_from_files(name, tmp_path):
    model, prepare = MODELS[name]
    members, non_members = prepare(generate_people(250, 1)), prepare(generate_people(251, 2))
    model = fit_on_table(model, members)
    result = run_audit(model, members, non_members, sensitive="sex", budget=100, membership={"references": 6})
    assert result.membership.auc.low > 0.6
    assert result.attribute["sex"].recovery.value > 0.4
    assert result.extraction.queries == 100
    assert [
        check.message for check in result.self_checks if not (check.passed or check.id == "stores_training_rows")
    ] == []

    skops.io.dump(model, tmp_path / "model.skops")
    members.to_csv(tmp_path / "a.csv", index=False)
    non_members.to_csv(tmp_path / "b.csv", index=False)
    files = [tmp_path / file for file in ("model.skops", "a.csv", "b.csv")]
    from_files = run_membership_audit(*files, sensitive="sex", trust_pickle=name == "labels only")
    assert from_files.membership == result.membership


def generate_arrays(count, seed, class_count=2):
    rng = np.random.default_rng(seed)
    features = rng.normal(size=(count, 12)) * (rng.random((count, 12)) < 0.5)
    return features, (features[:, :class_count] + rng.normal(size=(count, class_count))).argmax(axis=1)


CONVERTERS = [np.asarray, sparse.csr_matrix, sparse.csc_array, np.ndarray.tolist, pd.DataFrame]


@pytest.mark.parametrize("convert", CONVERTERS)
def test_features_in_any_container_give_the_original_scores(convert):
    x, y = generate_arrays(50, 1, class_count=3)
    model = build_forest(3).fit(convert(x), y)
    np.testing.assert_array_equal(predict_members(model, (convert(x), y)), model.predict_proba(convert(x)))


@pytest.mark.slow
@pytest.mark.parametrize("convert", CONVERTERS)
def test_features_in_any_container_are_audited(convert):
    (x, y), (other_x, other_y) = generate_arrays(250, 1, class_count=3), generate_arrays(250, 2, class_count=3)
    splits = (convert(x), y), (convert(other_x), other_y)
    result = run_audit(build_forest().fit(*splits[0]), *splits, budget=300, membership={"references": 6})
    assert result.membership.auc.value > 0.8
    assert result.extraction.surrogate_agreement.value > 0.5


@pytest.mark.slow
def test_dense_and_sparse_npz_files_give_the_metrics_of_their_arrays(tmp_path):
    splits = generate_arrays(200, 1), generate_arrays(200, 2)
    model = build_forest().fit(*splits[0])
    for name, (x, y) in zip("ab", splits, strict=True):
        matrix = sparse.csr_matrix(x)
        np.savez(tmp_path / f"{name}.npz", X=x, y=y)
        np.savez(
            tmp_path / f"s{name}.npz",
            y=y,
            **{key: getattr(matrix, key) for key in ("data", "indices", "indptr", "shape")},
        )
    expected = run_membership_audit(model, *splits).membership
    assert run_membership_audit(model, tmp_path / "a.npz", tmp_path / "b.npz").membership == expected
    expected = run_membership_audit(model, *((sparse.csr_matrix(x), y) for x, y in splits)).membership
    assert run_membership_audit(model, tmp_path / "sa.npz", tmp_path / "sb.npz").membership == expected


def test_npz_file_gives_the_scores_of_its_arrays(tmp_path):
    x, y = generate_arrays(50, 1)
    model = build_forest(3).fit(x, y)
    np.savez(tmp_path / "members.npz", X=x, y=y)
    np.testing.assert_array_equal(predict_members(model, tmp_path / "members.npz"), model.predict_proba(x))


def generate_messages(count, seed):
    rng = np.random.default_rng(seed)
    words = rng.integers(300, size=(count, 8))
    texts = [" ".join(f"w{word}" for word in row) for row in words]
    return pd.DataFrame(
        {"text": texts, "outcome": np.where((words < 30).sum(1) + rng.normal(size=count) > 1, "a", "b")}
    )


def lowercase_texts(texts):
    return [text.lower() for text in texts]


@pytest.mark.slow
@pytest.mark.parametrize(
    "initial_steps", [[], [FunctionTransformer(lowercase_texts)]], ids=["plain", "after a custom step"]
)
def test_text_pipeline_gives_the_same_metrics_from_lists_and_from_files(initial_steps, tmp_path):
    splits = generate_messages(250, 1), generate_messages(250, 2)
    pairs = [(split["text"].tolist(), split["outcome"]) for split in splits]
    model = make_pipeline(*initial_steps, TfidfVectorizer(), build_forest()).fit(*pairs[0])
    for name, split in zip("ab", splits, strict=True):
        split.to_csv(tmp_path / f"{name}.csv", index=False)
    settings = {"budget": 200, "membership": {"references": 6}}
    result = run_audit(model, *pairs, **settings)
    assert result.membership.auc.value > 0.8
    assert get_results(run_audit(model, tmp_path / "a.csv", tmp_path / "b.csv", **settings)) == get_results(result)


@pytest.mark.parametrize(
    "initial_steps", [[], [FunctionTransformer(lowercase_texts)]], ids=["plain", "after a custom step"]
)
def test_text_pipeline_receives_the_text_column(initial_steps):
    table = generate_messages(50, 1)
    model = make_pipeline(*initial_steps, TfidfVectorizer(), build_forest(3)).fit(table["text"], table["outcome"])
    np.testing.assert_array_equal(predict_members(model, table), model.predict_proba(table["text"]))


def flatten_images(images):
    return images.reshape(len(images), 3 * images.shape[2])


def test_images_reach_a_model_that_flattens_them_itself():
    splits = [(x.reshape(-1, 3, 4), y) for x, y in (generate_arrays(200, 1), generate_arrays(200, 2))]
    model = make_pipeline(FunctionTransformer(flatten_images), build_forest()).fit(*splits[0])
    assert run_membership_audit(model, *splits).membership.auc.low > 0.8


def test_dict_vectorizer_receives_records_as_dictionaries():
    splits = [generate_people(200, seed).drop(columns=["income", "job"]) for seed in (1, 2)]
    pairs = [(split.drop(columns="outcome").to_dict("records"), split["outcome"]) for split in splits]
    model = make_pipeline(DictVectorizer(), build_forest()).fit(*pairs[0])
    assert run_membership_audit(model, *pairs).membership.auc.value > 0.8


@pytest.mark.parametrize("model", [build_forest(), XGBClassifier(**XGBOOST_PARAMETERS)], ids=["forest", "xgboost"])
def test_probability_columns_stay_aligned_when_a_reference_model_lacks_a_class(model):
    x, y = generate_arrays(300, 1, class_count=3)
    inputs = load_audit_inputs(model.fit(x, y), (x, y))
    training_set = inputs.members.select_rows(y != 1)
    scores = inputs.target.trainer.fit(training_set, seed=0).predict_scores(training_set)
    assert not scores[:, 1].any()
    assert (scores.argmax(axis=1) == training_set.labels).mean() > 0.95


def test_boosters_that_stopped_early_are_retrained_to_the_same_length():
    (x, y), validation_set = generate_arrays(300, 1), generate_arrays(300, 2)
    xgboost_model = XGBClassifier(**XGBOOST_PARAMETERS, early_stopping_rounds=2).fit(
        x, y, eval_set=[validation_set], verbose=False
    )
    lightgbm_model = LGBMClassifier(**LIGHTGBM_PARAMETERS).fit(
        x, y, eval_set=[validation_set], callbacks=[early_stopping(2, verbose=False)]
    )
    for model, rounds in (
        (xgboost_model, xgboost_model.best_iteration + 1),
        (lightgbm_model, lightgbm_model.best_iteration_),
    ):
        assert load_target(model).trainer.estimator.n_estimators == rounds < 25
        assert get_diagnostic(run_membership_audit(model, (x, y), generate_arrays(300, 3)), "references").passed


def test_frozen_model_is_unfrozen_for_retraining(leaky):
    model = fit_on_table(CalibratedClassifierCV(FrozenEstimator(leaky.model)), generate_people(100, 9))
    final_estimator = load_target(model).trainer.estimator.estimator[-1]
    assert final_estimator.get_params() == leaky.model[-1].get_params()
    assert not hasattr(final_estimator, "estimators_")


@pytest.mark.slow
def test_frozen_model_is_retrained_for_its_reference_models(leaky):
    model = fit_on_table(CalibratedClassifierCV(FrozenEstimator(leaky.model)), generate_people(300, 9))
    membership = run_membership_audit(model, leaky.members, leaky.non_members).membership
    assert membership.attacks["base"].auc.low > 0.65  # against itself it would be 0.5
    assert membership.auc.value > 0.78


def test_record_with_a_category_that_a_strict_encoder_rejects_is_dropped(leaky):
    members, non_members = leaky.members.copy(), leaky.non_members.copy()
    members.loc[0, "region"], non_members.loc[0, "region"] = "only a member", "never seen"
    result = run_membership_audit(fit_on_table(build_pipeline(build_forest(), "error"), members), members, non_members)
    assert (result.membership.members, result.membership.non_members) == (400, 399)
    assert not get_diagnostic(result, "records left out").passed


@pytest.mark.slow
def test_constant_model_leaks_nothing(leaky):
    result = run_audit(fit_on_table(DummyClassifier(), leaky.members), leaky.members, leaky.non_members, budget=100)
    assert result.membership.auc.low <= 0.5 <= result.membership.auc.high
    assert "indeterminate" in result.extraction.advantage_over_no_labels.reason


@pytest.mark.parametrize(
    "check_names", ["membership", pytest.param("membership,attribute,extraction", marks=pytest.mark.slow)]
)
def test_audit_does_not_modify_the_model_the_records_or_the_global_generator(check_names, leaky):
    model, members = fit_on_table(build_pipeline(KNeighborsClassifier()), leaky.members), leaky.members.copy()
    before, state = model.predict_proba(leaky.non_members), np.random.get_state()[1].copy()  # noqa: NPY002
    run_audit(
        model, members, leaky.non_members, only=check_names, budget=50, sensitive="age", membership={"references": 4}
    )
    np.testing.assert_array_equal(model.predict_proba(leaky.non_members), before)
    np.testing.assert_array_equal(np.random.get_state()[1], state)  # noqa: NPY002
    pd.testing.assert_frame_equal(members, leaky.members)


@pytest.mark.parametrize(
    ("build_model", "cause"),
    [
        (lambda x, y: LogisticRegression(), "not fitted"),
        (lambda x, y: {"model": 1}, "is a dict"),
        (lambda x, y: KMeans(2).fit(x), "neither a classifier nor a regressor"),
        (lambda x, y: build_forest().fit(x, np.c_[y, y]), "Name all the label columns"),
        (lambda x, y: LinearRegression().fit(x, np.c_[y, y]), "Name all the label columns"),
        (lambda x, y: build_forest().fit(x[:, :5], y), "takes 5 columns"),
        (lambda x, y: build_forest().fit(x[:, ::-1], 1 - y), "does not fit the members"),
    ],
)
def test_error_for_an_unusable_model_names_the_cause(build_model, cause):
    x, y = generate_arrays(2000, 1)
    with pytest.raises(InputError, match=cause):
        run_membership_audit(build_model(x, y), (x, y), generate_arrays(600, 2))
