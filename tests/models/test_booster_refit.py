"""The trainer that is read from a LightGBM or XGBoost model must reproduce that model."""

import lightgbm
import numpy as np
import pytest
import xgboost
from soundness_support import build_booster, fit_model, generate_table, get_features

from modelassay.auditing.config import AuditConfig
from modelassay.auditing.loading.inputs import InMemoryInputs, load_inputs
from modelassay.defences.candidates import list_candidates

MEMBERS, NON_MEMBERS = generate_table(800, 1, offset=-1), generate_table(800, 2, offset=-1)
FEATURES, LABELS = get_features(MEMBERS), MEMBERS["y"]


def load_model_inputs(model, members=MEMBERS):
    return load_inputs(AuditConfig(label="y"), InMemoryInputs(model, members, members), trust_pickle=False)


def assert_refit_reproduces(model, members=MEMBERS):
    inputs = load_model_inputs(model, members)
    refit = inputs.target.trainer.fit(inputs.members, seed=0)
    np.testing.assert_allclose(
        refit.predict_scores(inputs.members), inputs.target.predict_scores(inputs.members), atol=1e-5
    )


@pytest.mark.parametrize(
    "parameters",
    [
        {"objective": "binary", "is_unbalance": True, "eta": 0.2, "max_leaves": 7, "min_data": 5},
        {"objective": "binary", "subsample": 0.6, "subsample_freq": 1, "colsample_bytree": 0.6, "seed": 4},
        {"objective": "binary", "boosting": "dart", "monotone_constraints": [1, 1, 0, 0, 0]},
        {"objective": "multiclass", "num_class": 3},
        {"objective": "quantile", "alpha": 0.8},
    ],
    ids=["aliases", "sampling", "dart", "multiclass", "regression"],
)
def test_lightgbm_file_gives_its_exact_trainer(parameters):
    labels = {"multiclass": LABELS + (FEATURES["c"] > 1), "quantile": FEATURES["a"] + np.sin(99 * FEATURES["b"])}.get(
        parameters["objective"], LABELS
    )
    booster = lightgbm.train({"verbose": -1, "num_threads": 1, **parameters}, lightgbm.Dataset(FEATURES, labels), 12)
    assert_refit_reproduces(lightgbm.Booster(model_str=booster.model_to_string()), MEMBERS.assign(y=labels))


def test_lightgbm_categorical_columns_from_fit_reach_the_refit():
    members = MEMBERS.assign(a=(MEMBERS["a"].rank() // 40 * 7 % 21).astype(int))
    model = fit_model(build_booster(min_data_per_group=5), members, categorical_feature=["a"])
    assert_refit_reproduces(model, members)
    assert_refit_reproduces(model.booster_, members)


def test_early_stopping_overrides_an_alias_of_the_round_count():
    validation_set = [(get_features(NON_MEMBERS), NON_MEMBERS["y"])]
    model = fit_model(build_booster(num_iterations=200, early_stopping_round=3), MEMBERS, eval_set=validation_set)
    assert model.best_iteration_ < 100
    assert_refit_reproduces(model)


def test_suggested_parameters_use_the_alias_that_the_model_sets():
    trainer = load_model_inputs(fit_model(build_booster(min_data_in_leaf=2), MEMBERS)).target.trainer
    assert all("min_data_in_leaf" in candidate for candidate in list_candidates(trainer))
    assert trainer.with_hyperparameters({"min_child_samples": 50}).estimator.get_params()["min_data_in_leaf"] == 50


@pytest.mark.parametrize("source", ["booster", "booster file", "estimator file"])
@pytest.mark.parametrize(
    "parameters",
    [{"max_depth": 3, "learning_rate": 0.07, "scale_pos_weight": 3}, {"reg_lambda": 8, "min_child_weight": 5}],
    ids=["shallow", "regularized"],
)
def test_xgboost_parameters_are_read_or_solved(source, parameters, tmp_path):
    model = fit_model(xgboost.XGBClassifier(n_estimators=25, n_jobs=1, **parameters), MEMBERS)
    model.save_model(tmp_path / "model.json")
    reloaded = xgboost.Booster() if source == "booster file" else xgboost.XGBClassifier()
    reloaded.load_model(tmp_path / "model.json")
    assert_refit_reproduces(model.get_booster() if source == "booster" else reloaded)
