import pytest
from sklearn.ensemble import RandomForestClassifier
from soundness_support import audit_membership, fit_model, generate_table

MEMBERS, NON_MEMBERS = generate_table(1000, 1), generate_table(1000, 2)


def fit_forest(**hyperparameters):
    return fit_model(RandomForestClassifier(10, random_state=0, **hyperparameters), MEMBERS)


@pytest.mark.slow
def test_canaries_show_the_worst_case_of_each_arm():
    model = fit_forest(bootstrap=False)
    arms = audit_membership(model, MEMBERS, NON_MEMBERS, arms={"stumps": {"params": {"max_depth": 1}}}).defences.arms
    assert arms["baseline"].canary_tpr.value > 0.3 > 0.1 > arms["stumps"].canary_tpr.value
    assert arms["baseline"].epsilon_lower_bound > 1 > 0.3 > arms["stumps"].epsilon_lower_bound


@pytest.fixture(scope="module")
def suggestion_result():
    return audit_membership(fit_forest(), MEMBERS, NON_MEMBERS, suggest=True)


@pytest.mark.slow
def test_suggestion_is_selected_and_confirmed_on_separate_halves(suggestion_result):
    suggestion = suggestion_result.suggestion
    arms = suggestion.confirmation.comparison.arms
    assert arms["baseline"].effect.low > 0.75 > arms["suggested"].effect.high
    assert arms["suggested"].effect.n == suggestion.tried[0].auc.n == len(MEMBERS)
    assert f"retrain with min_samples_leaf={suggestion.params['min_samples_leaf']}" in str(suggestion_result)


@pytest.mark.slow
def test_suggestion_predicts_the_rubric_of_the_retrained_model(suggestion_result):
    suggestion = suggestion_result.suggestion
    expected = audit_membership(fit_forest(**suggestion.params), MEMBERS, NON_MEMBERS).rubric
    assert suggestion.confirmation.arms["suggested"].rubric == expected
