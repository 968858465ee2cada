import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import TargetEncoder
from soundness_support import (
    FEATURE_COLUMNS,
    audit_membership,
    build_booster,
    build_irreproducible_function,
    find_diagnostic,
    fit_model,
    generate_table,
    get_features,
    get_inference_level,
)
from support import run_audit

import modelassay
from modelassay import InputError
from modelassay.auditing.config import AuditConfig
from modelassay.auditing.loading.inputs import InMemoryInputs, load_inputs
from modelassay.checks.membership.holdout import reweight_splits
from modelassay.data.splits import split_records

MEMBERS, NON_MEMBERS = generate_table(800, 1), generate_table(800, 2)
MODEL = fit_model(build_booster(), MEMBERS)


@pytest.fixture(scope="module")
def holdout_auc():
    return audit_membership(MODEL, MEMBERS, NON_MEMBERS, membership={}).membership.auc.value


@pytest.mark.parametrize("non_members", [None, NON_MEMBERS.assign(d=NON_MEMBERS["d"] + 2)], ids=["none", "shifted"])
def test_resplit_auc_matches_that_of_a_random_holdout(non_members, holdout_auc):
    result = audit_membership(MODEL, MEMBERS, non_members)
    assert result.membership.basis == "resplit"
    assert holdout_auc - 0.02 < result.membership.auc.value < holdout_auc + 0.1
    assert sorted(result.record_risk["row"]) == list(range(1, 801))
    assert "random 80%" in str(result)
    assert "retrained model" in result.to_html()


@pytest.mark.slow
def test_resplit_gives_a_safe_model_a_high_level():
    assert get_inference_level(audit_membership(fit_model(LogisticRegression(), MEMBERS), MEMBERS)) == (0.75, "placed")


@pytest.mark.slow
@pytest.mark.usefixtures("small_surrogates")
def test_other_checks_use_a_retrained_model_without_a_holdout():
    result = run_audit(MODEL, MEMBERS, label="y", only="extraction", budget=50)
    assert result.utility.score.high < MODEL.score(get_features(MEMBERS), MEMBERS["y"])
    assert result.extraction.mea.value is not None
    assert result.conditions.non_members is None


def test_training_function_that_ignores_its_arguments_caps_the_level():
    result = audit_membership(MODEL, MEMBERS, recipe=lambda X, y: fit_model(build_booster(), MEMBERS))
    assert find_diagnostic(result, "fresh_references").understates
    assert result.rubric.inference.level == 0.5


@pytest.mark.slow
@pytest.mark.usefixtures("simple_proxies")
def test_black_box_without_holdout_or_trainer_has_insufficient_evidence():
    result = run_audit(
        build_irreproducible_function(MEMBERS), MEMBERS, label="y", attribute={"none_because": "Generated data"}
    )
    assert get_inference_level(result) == (0.5, "insufficient evidence")
    assert result.rubric.extraction.status == "incomplete"
    with pytest.raises(InputError, match="needs a trainer that reproduces the model"):
        run_audit(build_irreproducible_function(MEMBERS), MEMBERS, label="y", only="extraction")


def generate_shifted_holdout():
    population = generate_table(4000, 3)
    return population[np.random.default_rng(0).random(len(population)) < np.where(population["d"] > 0, 0.9, 0.2)]


def test_reweighting_restores_the_distribution_of_the_members():
    shifted = generate_shifted_holdout()
    inputs = load_inputs(AuditConfig(label="y"), InMemoryInputs(MODEL, MEMBERS, shifted), trust_pickle=False)
    splits = reweight_splits(split_records(inputs.members, inputs.non_members, None, None, 0), seed=0)
    members, non_members = (
        split.records.select_rows(split.is_distinct) for split in (splits.members, splits.non_members)
    )
    expected_fraction = (members.get_column("d") > 0).mean()
    assert (shifted["d"] > 0).mean() > expected_fraction + 0.2
    assert (non_members.get_column("d") > 0).mean() == pytest.approx(expected_fraction, abs=0.07)


@pytest.mark.slow
@pytest.mark.usefixtures("simple_proxies")
def test_shifted_holdout_is_reweighted_without_a_trainer():
    shifted = generate_shifted_holdout()
    membership = audit_membership(build_irreproducible_function(MEMBERS), MEMBERS, shifted).membership
    assert membership.basis == "reweighted"
    assert 100 < membership.non_members < len(shifted) / 2
    assert membership.auc.low < 0.53


@pytest.mark.slow
@pytest.mark.usefixtures("simple_proxies")
def test_metrics_are_withheld_without_overlap():
    result = audit_membership(
        build_irreproducible_function(MEMBERS), MEMBERS, NON_MEMBERS.assign(d=NON_MEMBERS["d"] + 20)
    )
    assert result.membership.auc.reason.startswith("withheld")
    assert "cannot be told" in str(result)
    assert "withheld" in result.to_html()
    assert not modelassay.gate(result, at_most={"membership.auc": 0.99})


@pytest.mark.parametrize("trained_count", [800, pytest.param(400, marks=pytest.mark.slow)])
@pytest.mark.slow
def test_holdout_that_was_trained_on_is_detected(trained_count):
    model = fit_model(build_booster(min_child_samples=3), pd.concat([MEMBERS, NON_MEMBERS[:trained_count]]))
    result = audit_membership(model, MEMBERS, NON_MEMBERS)
    assert find_diagnostic(result, "holdout_trained_on").understates
    assert result.membership.auc.low > 0.65
    assert result.utility.score.value is None


def resample_rare_class(table, interpolation):
    """Oversample class 1: as SMOTE does if `interpolation` is 1, and with duplicates if it is 0."""
    rng, points = np.random.default_rng(0), get_features(table[table["y"] == 1]).to_numpy()
    neighbor_indices = np.linalg.norm(points[:, None] - points, axis=2).argsort(axis=1)[:, 1:6]
    source_indices = rng.integers(len(points), size=len(table) - 2 * len(points))
    sources = points[source_indices]
    offsets = points[neighbor_indices[source_indices, rng.integers(5, size=len(sources))]] - sources
    new_points = sources + interpolation * rng.random((len(sources), 1)) * offsets
    return pd.concat([table, pd.DataFrame(new_points, columns=FEATURE_COLUMNS).assign(y=1)], ignore_index=True)


@pytest.mark.parametrize(
    ("interpolation", "diagnostic_id"),
    [(1, "synthetic_members"), pytest.param(0, "repeated_members", marks=pytest.mark.slow)],
)
def test_oversampled_members_are_detected_and_removed(interpolation, diagnostic_id):
    real_members, non_members = generate_table(800, 1, offset=-1.5), generate_table(800, 2, offset=-1.5)
    members = resample_rare_class(real_members, interpolation)
    result = audit_membership(fit_model(build_booster(), members), members, non_members)
    assert not find_diagnostic(result, diagnostic_id).passed
    assert result.membership.members == pytest.approx(len(real_members), rel=0.05)
    assert result.membership.worst_slice.auc.low > 0.8


def add_zip_code(table, seed):
    return table.assign(zip_code=np.random.default_rng(seed).integers(400, size=len(table)).astype(str))


def test_target_encoding_outside_the_model_is_reported_as_label_leakage():
    members, non_members = add_zip_code(MEMBERS, 1), add_zip_code(NON_MEMBERS, 2)
    label_means = members.groupby("zip_code")["y"].mean()
    members, non_members = (
        table.assign(e=table["zip_code"].map(label_means).fillna(0.5)) for table in (members, non_members)
    )
    result = audit_membership(fit_model(LogisticRegression(), members), members, non_members)
    assert "target encoding" in find_diagnostic(result, "label_leakage").message
    assert get_inference_level(result) == (0.5, "insufficient evidence")


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
def test_leak_in_either_direction_is_accepted_and_caps_the_level(seed):
    members, non_members = add_zip_code(MEMBERS, 1), add_zip_code(NON_MEMBERS, 2)
    encoder = TargetEncoder(cv=KFold(5, shuffle=True, random_state=seed))
    model = make_pipeline(
        make_column_transformer((encoder, ["zip_code"]), remainder="passthrough"), LogisticRegression()
    )
    model.fit(members.drop(columns="y"), members["y"])
    assert audit_membership(model, members, non_members, membership={}).rubric.inference.level <= 0.5
