"""The attacks reach the exact robust accuracy wherever it can be computed."""

import itertools
import sys
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.tree import DecisionTreeClassifier
from support import build_pipeline, fit_on_table, generate_people, run_audit
from threat_support import fit_image_model, fit_text_model, generate_images, generate_messages

from modelassay import InputError

PIXEL_EPSILON = 20


class LinearModule(torch.nn.Module):
    """A fitted logistic regression on images, after a preprocessing step that can mask its gradients."""

    def __init__(self, estimator, preprocess=lambda pixels: pixels):
        super().__init__()
        self.weights, self.bias = torch.tensor(estimator.coef_.T).float(), estimator.intercept_.item()
        self.preprocess = preprocess

    def forward(self, images):
        return self.preprocess(images.flatten(1)) / 255 @ self.weights + self.bias


def run_evasion(model, members, non_members, label=None, **config):
    return run_audit(
        model, members, non_members, label=label, only="evasion", evasion={"queries": 200, **config}
    ).evasion


@pytest.fixture(scope="module")
def linear_case():
    """A linear image classifier, and its exact robust accuracy at PIXEL_EPSILON."""
    members, (images, labels) = generate_images(500, 1), generate_images(100, 2)
    pipeline = fit_image_model(*members)
    worst_perturbation = PIXEL_EPSILON * np.sign(pipeline[-1].coef_) * (1 - 2 * labels[:, None])
    robust_accuracy = (pipeline.predict((images.reshape(100, -1) + worst_perturbation).clip(0, 255)) == labels).mean()
    assert 0.1 < robust_accuracy < 0.9
    return SimpleNamespace(pipeline=pipeline, splits=(members, (images, labels)), robust_accuracy=robust_accuracy)


def test_random_search_matches_exhaustive_search(leaky):
    test_set = leaky.non_members[:60]
    result = run_evasion(
        leaky.model, leaky.members, test_set, epsilon=0, reach={"age": 2}, fixed=["sex", "job"], queries=400
    )
    substitutions = [{name: value} for name in ("region", "branch") for value in leaky.members[name].unique()]
    perturbed = pd.concat(
        test_set.assign(age=(test_set["age"] + shift).clip(18, 79), **substitution)
        for shift, substitution in itertools.product(range(-2, 3), substitutions)
    )
    is_correct = leaky.model.predict(perturbed.drop(columns="outcome")) == perturbed["outcome"]
    assert result.robust_accuracy.value == is_correct.groupby(level=0).all().mean() < result.clean_accuracy.value
    assert result.unchanged_columns == ["income", "score", "job", "sex"]


def test_model_that_uses_only_fixed_column_is_not_evaded(leaky):
    members, test_set = (table.assign(outcome=table["sex"]) for table in (leaky.members, leaky.non_members[:50]))
    model = fit_on_table(build_pipeline(DecisionTreeClassifier()), members)
    assert run_evasion(model, members, test_set, fixed="sex").attack_success.value == 0
    assert run_evasion(model, members, test_set).attack_success.value == 1


def test_success_follows_tuned_decision_threshold():
    members, test_set = (
        generate_people(200, seed)[["score"]].assign(outcome=lambda table: table["score"] > 0) for seed in (1, 2)
    )
    model = fit_on_table(FixedThresholdClassifier(LogisticRegression(), threshold=0.95), members)
    result = run_evasion(model, members, test_set, reach={"score": 0.3}, attacked_class=True)
    assert result.robust_accuracy.value == model.predict(test_set.query("outcome")[["score"]] - 0.3).mean()


def test_evading_two_informative_words_requires_two_edits():
    members, test_set = generate_messages(300, 1), generate_messages(60, 2)
    model = fit_text_model(members)
    one_edit, two_edits = (run_evasion(model, members, test_set, words=edit_count) for edit_count in (1, 2))
    assert one_edit.attack_success.value < two_edits.attack_success.value == 1


def test_column_of_duplicated_sentences_is_perturbed_as_text():
    members = pd.concat([generate_messages(100, 1)] * 3).assign(length=np.arange(300))
    model, test_set = fit_text_model(members), generate_messages(60, 2).assign(length=1)
    result = run_evasion(lambda rows: model.predict(rows["text"]), members, test_set, label="label")
    assert any("words" in description for description in result.budget)


def test_pgd_reaches_exact_robust_accuracy(linear_case):
    module = LinearModule(linear_case.pipeline[-1])
    result = run_evasion(module, *linear_case.splits, epsilon=PIXEL_EPSILON / 255, queries=20)
    assert result.robust_accuracy.value == linear_case.robust_accuracy
    assert result.success_after["gradient"] == result.attack_success
    assert not result.gradients_mislead


@pytest.mark.parametrize(("preprocess", "reports_masking"), [(torch.round, True), (torch.Tensor.detach, False)])
def test_masked_gradients_do_not_inflate_robust_accuracy(linear_case, preprocess, reports_masking):
    module = LinearModule(linear_case.pipeline[-1], preprocess)
    result = run_evasion(module, *linear_case.splits, epsilon=PIXEL_EPSILON / 255, steps=5)
    assert (result.robust_accuracy.value, result.gradients_mislead) == (linear_case.robust_accuracy, reports_masking)


def test_label_only_attacks_approach_exact_robust_accuracy(linear_case):
    result = run_evasion(
        lambda images: linear_case.pipeline.predict(images), *linear_case.splits, epsilon=PIXEL_EPSILON / 255, steps=5
    )
    assert (result.labels_only, list(result.success_after)) == (True, ["transfer", "rays", "search"])
    assert linear_case.robust_accuracy <= result.robust_accuracy.value <= linear_case.robust_accuracy + 0.05


def test_forest_attack_does_not_import_torch_gradients(leaky, monkeypatch):
    monkeypatch.setitem(sys.modules, "modelassay.checks.evasion.torch_gradient", None)
    assert list(run_evasion(leaky.model, leaky.members, leaky.non_members, queries=20).success_after) == ["search"]


def test_regressor_is_rejected():
    members, non_members = (generate_people(50, seed)[["age", "score"]] for seed in (1, 2))
    with pytest.raises(InputError, match="needs a classifier"):
        run_evasion(fit_on_table(LinearRegression(), members, "score"), members, non_members)
