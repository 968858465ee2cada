"""Loading and refitting statsmodels results."""

import joblib
import numpy as np
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from model_support import assert_refit_reproduces_target, load_audit_inputs
from support import generate_people, run_membership_audit

from modelassay import InputError
from modelassay.guard.server.model import load_served_model
from modelassay.models import load_target


def generate_table(seed):
    table, rng = generate_people(200, seed), np.random.default_rng(seed)
    return table.assign(
        approved=(table["outcome"] == "yes").astype(int),
        is_approved=table["outcome"] == "yes",
        grade=np.digitize(table["score"] + rng.normal(size=200), [-0.5, 0.5]) + 1,
        claims=rng.poisson(table["age"] / 20),
        **{"years insured": rng.uniform(1, 5, 200)},
    )


MEMBERS, NON_MEMBERS = generate_table(0), generate_table(1)
NUMBERS = MEMBERS[["age", "score"]]
BINOMIAL = sm.families.Binomial()


@pytest.mark.parametrize(
    ("build_model", "select_scores"),
    [
        (lambda: smf.logit("approved ~ np.log(age) + C(grade) * sex", MEMBERS), lambda scores: scores[:, 1]),
        (lambda: smf.probit("approved ~ Q('years insured') + C(age > 40)", MEMBERS), lambda scores: scores[:, 1]),
        (lambda: smf.glm("outcome ~ score + region", MEMBERS, family=BINOMIAL), lambda scores: scores[:, 0]),
        (lambda: smf.glm("is_approved ~ score", MEMBERS, family=BINOMIAL), lambda scores: scores[:, 0]),
        (lambda: smf.mnlogit("grade ~ score + age + is_approved", MEMBERS), np.asarray),
        (lambda: smf.ols("np.log(age) ~ standardize(score) + branch", MEMBERS), np.log),
        (lambda: smf.wls("age ~ score + I(score ** 2)", MEMBERS, weights=MEMBERS["years insured"]), np.asarray),
        (lambda: sm.Logit(MEMBERS["approved"], sm.add_constant(NUMBERS)), lambda scores: scores[:, 1]),
        (lambda: sm.MNLogit(MEMBERS["region"], sm.add_constant(NUMBERS, prepend=False)), np.asarray),
        (lambda: sm.OLS(MEMBERS["claims"], NUMBERS), np.asarray),
        (lambda: smf.poisson("claims ~ age", MEMBERS, exposure=MEMBERS["years insured"]), np.asarray),
        (
            lambda: smf.glm("claims ~ age", MEMBERS, family=sm.families.Poisson(), offset=np.log(MEMBERS["grade"])),
            np.asarray,
        ),
    ],
)
def test_scores_are_the_fitted_values_and_a_refit_reproduces_them(build_model, select_scores):
    results = build_model().fit()
    inputs = load_audit_inputs(results, MEMBERS, NON_MEMBERS)
    assert select_scores(inputs.target.predict_scores(inputs.members)) == pytest.approx(results.predict())
    assert_refit_reproduces_target(inputs, tolerance=1e-3)


@pytest.mark.parametrize("has_constant", [True, False])
@pytest.mark.parametrize("remove_data", [True, False])
def test_saved_array_model_takes_records_with_or_without_the_constant(has_constant, remove_data, tmp_path):
    matrix, labels = sm.add_constant(NUMBERS.to_numpy()), MEMBERS["approved"].to_numpy()
    results = sm.Logit(labels, matrix).fit(disp=False)
    expected = results.predict()
    results.save(tmp_path / "model.pkl", remove_data=remove_data)
    members = matrix if has_constant else matrix[:, 1:], labels
    inputs = load_audit_inputs(tmp_path / "model.pkl", members, trust_pickle=True)
    assert inputs.target.predict_scores(inputs.members)[:, 1] == pytest.approx(expected)
    assert [diagnostic.id for diagnostic in inputs.target.diagnostics] == (
        [] if remove_data else ["stores_training_rows"]
    )
    assert_refit_reproduces_target(inputs)


@pytest.mark.parametrize(
    "save_results", [joblib.dump, lambda results, file: results.save(file, remove_data=True)], ids=["joblib", "save"]
)
def test_formula_pickle_requires_trust_and_always_stores_its_rows(save_results, tmp_path):
    results, file = smf.logit("approved ~ np.log(age) + C(branch)", MEMBERS).fit(disp=False), tmp_path / "model.pkl"
    expected = results.predict()
    save_results(results, file)
    MEMBERS.to_csv(tmp_path / "train.csv", index=False)
    with pytest.raises(InputError, match="--trust-pickle"):
        load_target(file)
    inputs = load_audit_inputs(file, tmp_path / "train.csv", trust_pickle=True)
    assert inputs.target.predict_scores(inputs.members)[:, 1] == pytest.approx(expected)
    assert "Logit (200 records)" in inputs.target.diagnostics[0].message
    response = load_served_model(file, trust_pickle=True).predict_response(MEMBERS[:2].to_dict("records"))
    assert np.array(response["probabilities"])[:, 1] == pytest.approx(expected[:2])


@pytest.fixture(scope="module", params=[(smf.logit, "approved"), (smf.mnlogit, "grade")], ids=["logit", "mnlogit"])
def categorical_inputs(request):
    build_model, label = request.param
    return load_audit_inputs(build_model(f"{label} ~ age + region * branch", MEMBERS).fit(disp=False), MEMBERS)


@settings(max_examples=8, derandomize=True, deadline=None, phases=[Phase.generate])
@given(indices=st.lists(st.integers(0, 199), min_size=1, max_size=40, unique=True))
@pytest.mark.filterwarnings("ignore")
def test_any_training_subset_gives_probabilities_for_every_category(categorical_inputs, indices):
    members = categorical_inputs.members
    scores = categorical_inputs.target.trainer.fit(members.select_rows(np.array(indices)), 0).predict_scores(members)
    assert scores.sum(axis=1) == pytest.approx(1)


def test_string_labels_survive_remove_data():
    results = smf.glm("outcome ~ score", MEMBERS, family=BINOMIAL).fit()
    results.remove_data()
    assert load_target(results).schema.classes == ("no", "yes")


@pytest.mark.parametrize(
    "fit_model",
    [
        lambda: smf.ols("age ~ score + region", MEMBERS).fit_regularized(alpha=0.1),
        lambda: smf.negativebinomial("age ~ score", MEMBERS).fit(disp=False),
    ],
    ids=["penalized", "negative_binomial"],
)
def test_other_fits_are_queried_without_a_trainer(fit_model):
    results = fit_model()
    inputs = load_audit_inputs(results, MEMBERS)
    assert inputs.target.predict_scores(inputs.members) == pytest.approx(results.predict(MEMBERS))
    assert inputs.target.trainer is None


@pytest.mark.parametrize(
    ("build_model", "message"),
    [
        (lambda: smf.ols("age ~ score", MEMBERS), r"OLS is not fitted. Pass the results"),
        (lambda: sm.tsa.AutoReg(MEMBERS["score"], 1).fit(), r"statsmodels AutoReg, .*--train"),
        (lambda: smf.ols("I(age / grade) ~ score", MEMBERS).fit(), r"response 'I\(age / grade\)' is not a column"),
        (lambda: smf.glm("claims + grade ~ score", MEMBERS, family=BINOMIAL).fit(), "is not a column"),
        (lambda: sm.Poisson(MEMBERS["claims"], NUMBERS, exposure=MEMBERS["grade"]).fit(), "with an exposure"),
        (lambda: smf.ols("age ~ income", MEMBERS).fit(), "missing or invalid value in 'income'"),
    ],
)
def test_unsupported_model_is_rejected_with_the_cause(build_model, message):
    with pytest.raises(InputError, match=message):
        inputs = load_audit_inputs(build_model(), MEMBERS)
        inputs.target.predict_scores(inputs.members)


@pytest.mark.slow
@pytest.mark.parametrize(("column_count", "has_leak"), [(80, True), (1, False)])
def test_leak_is_found_only_in_an_overfitted_model(column_count, has_leak):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, column_count))
    y = X[:, 0] + rng.normal(size=400)
    members, non_members = (X[:200], y[:200]), (X[200:], y[200:])
    result = run_membership_audit(sm.OLS(y[:200], X[:200]).fit(), members, non_members, membership={"references": 4})
    assert (result.membership.auc.low > 0.5) == has_leak
