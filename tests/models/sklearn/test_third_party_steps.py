"""Pipelines with the steps of category_encoders and feature-engine, some of which have scikit-learn's class names."""

import category_encoders
import numpy as np
import pytest
from feature_engine import encoding
from model_support import assert_refit_reproduces_target, load_audit_inputs
from sklearn.compose import make_column_transformer
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import TargetEncoder
from support import build_forest, fit_on_table, generate_people

MEMBERS, NON_MEMBERS = (
    generate_people(200, seed)
    .drop(columns=["income", "job"])
    .assign(outcome=lambda table: 1 * (table.outcome == "yes"))
    for seed in range(2)
)
CATEGORICAL = ["region", "branch", "sex"]


@pytest.mark.parametrize(
    "encoder",
    [
        category_encoders.TargetEncoder(),
        category_encoders.OrdinalEncoder(handle_unknown="error"),
        category_encoders.OneHotEncoder(),
        category_encoders.BinaryEncoder(),
        category_encoders.CatBoostEncoder(),
        make_column_transformer((category_encoders.OrdinalEncoder(), CATEGORICAL), remainder="passthrough"),
        encoding.OneHotEncoder(),
        encoding.OrdinalEncoder(unseen="raise"),
        encoding.MeanEncoder(),
    ],
    ids=lambda encoder: f"{type(encoder).__module__.partition('.')[0]}.{type(encoder).__name__}",
)
def test_encoder_is_refitted_for_each_reference_model(encoder):
    inputs = load_audit_inputs(
        fit_on_table(make_pipeline(encoder, build_forest(3)), MEMBERS, "outcome"), MEMBERS, NON_MEMBERS
    )
    assert_refit_reproduces_target(inputs)
    trainer, members = inputs.target.trainer, inputs.members
    assert trainer.split_preprocessing(members) is None
    without_category = members.select_rows((members.features["region"] != "EU").to_numpy())
    assert np.isfinite(trainer.fit(without_category, 0).predict_scores(members)).all()


def test_encoder_that_was_fitted_on_an_array_is_given_an_array():
    pair = MEMBERS[CATEGORICAL].to_numpy(), MEMBERS["outcome"].to_numpy()
    model = make_pipeline(category_encoders.TargetEncoder(), build_forest(3)).fit(*pair)
    assert_refit_reproduces_target(load_audit_inputs(model, pair))


@pytest.mark.parametrize(
    ("encoder", "is_supervised"),
    [
        (TargetEncoder(), True),
        (category_encoders.TargetEncoder(), True),
        (encoding.MeanEncoder(), True),
        (encoding.OrdinalEncoder(), True),
        (encoding.OneHotEncoder(), False),
    ],
)
def test_frozen_encoder_is_shared_only_if_it_is_unsupervised(encoder, is_supervised):
    pair = MEMBERS[CATEGORICAL], MEMBERS["outcome"]
    model = make_pipeline(FrozenEstimator(encoder.fit(*pair)), build_forest(3)).fit(*pair)
    unfitted = load_audit_inputs(model, pair).target.trainer.estimator
    assert isinstance(unfitted[0], FrozenEstimator) != is_supervised
