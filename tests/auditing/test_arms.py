import json

import numpy as np
import pandas as pd
import pytest
from scipy.stats import bootstrap
from sklearn.ensemble import RandomForestRegressor
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import NearestCentroid
from speedups import shrink_surrogates
from support import build_forest, build_pipeline, fit_on_table, generate_people, require_data_file, run_audit

from modelassay import InputError
from modelassay.checks import CheckOutput
from modelassay.checks.extraction.check import ExtractionCheck
from modelassay.checks.extraction.result import AGREEMENTS, ExtractionResult
from modelassay.models.sklearn.trainer import SklearnTrainer
from modelassay.stats.rates import estimate_advantage

QUICK = {"only": "membership", "membership": {"references": 6}}
ARMS = {
    "larger leaves": {"params": {"min_samples_leaf": 15}},
    "stumps": {"params": {"max_depth": 1, "n_estimators": 1, "max_features": 1, "min_samples_leaf": 190}},
    "rounded": {"hardening": {"decimals": 0}},
}


@pytest.fixture(scope="module")
def arms_audit(leaky, tmp_path_factory):
    out = tmp_path_factory.mktemp("arms")
    settings = {"population": leaky.population, "membership": {"references": 6}, "out": out}
    settings["extraction"] = {"budget": 200, "customer_rows": 100}
    with shrink_surrogates():
        return run_audit(leaky.model, leaky.members, leaky.non_members, arms=ARMS, **settings), out


@pytest.mark.slow
def test_effective_arm_within_utility_margin_is_recommended(arms_audit):
    result, _ = arms_audit
    comparison = result.defences.comparison
    assert (comparison.recommendation.arm, comparison.arms["stumps"].verdict) == ("larger leaves", "too costly")
    arm = comparison.arms["larger leaves"]
    assert comparison.arms["baseline"].effect.value == result.membership.auc.value
    assert arm.effect_difference.value == pytest.approx(arm.effect.value - result.membership.auc.value)
    assert result.mitigation_effectiveness.low == pytest.approx(-arm.effect_difference.high)
    assert all(arm.measures[key].difference.value is not None for key in ("extraction", "backdoor", "utility"))
    levels = [result.defences.arms[name].rubric.inference.level for name in ("baseline", "larger leaves")]
    assert levels[0] < levels[1]


@pytest.mark.slow
def test_rounding_does_not_stop_label_only_attack(arms_audit):
    defences = arms_audit[0].defences
    rounded = defences.comparison.arms["rounded"]
    assert rounded.measures["label_only"].level.low > 0.6
    assert rounded.effect.high >= rounded.measures["label_only"].level.value
    assert rounded.utility_difference.value == 0
    assert "output_hardening" in str(defences.arms["rounded"].rubric.extraction.criteria)


@pytest.mark.slow
def test_reports_show_arms(arms_audit, page):
    result, out = arms_audit
    assert "Choose larger leaves" in str(result)
    assert json.loads((out / "report.json").read_text())["defences"]["comparison"]["recommendation"]["arm"]
    page.goto((out / "report.html").as_uri())
    assert page.locator("#defences circle.marker").count() == 4
    assert "Accuracy on the non-members" in (out / "defences.html").read_text()


@pytest.mark.slow
def test_hardening_arms_share_reference_models(leaky, monkeypatch):
    fits, fit = [], SklearnTrainer.fit
    monkeypatch.setattr(
        SklearnTrainer, "fit", lambda *arguments, **keywords: fits.append(1) or fit(*arguments, **keywords)
    )
    arms = {"top": {"hardening": {"top_k": 1}}, "noisy": {"hardening": {"noise": 1.0}}}
    run_audit(leaky.model, leaky.members, leaky.non_members, arms=arms, **QUICK)
    assert len(fits) == 6 + 3  # and one each to verify the trainer, with a planted trigger and with canaries


@pytest.mark.slow
def test_training_function_and_dp_booster_work_as_arms():
    members, non_members = generate_people(1500, 1), generate_people(1500, 2)
    arms = {
        "mine": {"train": lambda X, y: build_pipeline(build_forest(5, max_depth=4)).fit(X, y)},
        "private": {"epsilon": 1, "params": {"max_rounds": 30}},
    }
    result = run_audit(fit_on_table(build_pipeline(build_forest(5)), members), members, non_members, arms=arms, **QUICK)
    results, allowed = result.defences.comparison.arms, result.defences.arms["private"].allowed_tpr
    assert results["mine"].effect_difference.high < 0
    assert allowed == pytest.approx(0.01 * np.e + 1e-5)
    assert results["private"].measures["recall"].level.low <= allowed < results["baseline"].measures["recall"].level.low
    assert results["private"].utility.low > 0.55
    assert "private booster" in result.to_html()


@pytest.mark.slow
def test_dp_sgd_arm_stays_within_epsilon():
    import torch

    rng = np.random.default_rng(0)
    X = rng.normal(size=(1200, 40)).astype(np.float32)
    y = (X[:, 0] + rng.normal(size=1200) > 0).astype(np.int64)
    torch.manual_seed(0)
    module = torch.nn.Sequential(torch.nn.Linear(40, 64), torch.nn.ReLU(), torch.nn.Linear(64, 2))
    optimizer = torch.optim.Adam(module.parameters(), 0.03)
    for batch in torch.arange(600).repeat(15).split(200):
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(module(torch.tensor(X[batch])), torch.tensor(y[batch])).backward()
        optimizer.step()
    recipe, arms = {"epochs": 15, "lr": 0.03, "batch_size": 200}, {"private": {"epsilon": 1}}
    result = run_audit(module, (X[:600], y[:600]), (X[600:], y[600:]), recipe=recipe, arms=arms, **QUICK)
    recall = {name: arm.measures["recall"].level for name, arm in result.defences.comparison.arms.items()}
    assert recall["private"].low <= result.defences.arms["private"].allowed_tpr < recall["baseline"].low
    assert "epsilon 1 allows an attacker a TPR of 2.7%" in str(result)


@pytest.mark.slow
def test_outlier_filtering_removes_existing_backdoor():
    data_directory = require_data_file("poison_lab")
    members, non_members = (
        pd.read_csv(data_directory / name) for name in ("train_with_80_backdoor_rows.csv", "test.csv")
    )
    label = members.columns[-1]
    result = run_audit(
        fit_on_table(NearestCentroid(), members, label),
        members,
        non_members,
        poisoning={"triggers": {"x3": {"target": 0, "values": {"x3": 5}}}},
        arms={"filtered": {"drop_outliers": 0.3}},
        comparison={"effect": "backdoor"},
        exposure={"untrusted_queries": False, "artifacts": "none"},
        membership={"references": 4},
    )
    arms = result.defences.comparison.arms
    assert arms["baseline"].effect.low > 0.9 > 0.2 > arms["filtered"].effect.high
    assert result.defences.comparison.recommendation.arm == "filtered"


@pytest.mark.slow
def test_regressor_arms_are_compared_on_r_squared():
    members, non_members = (generate_people(300, seed).drop(columns="outcome") for seed in (1, 2))
    for split in (members, non_members):
        split["score"] += split["age"] / 10
    model = fit_on_table(build_pipeline(RandomForestRegressor(10, random_state=0)), members, "score")
    arms = {"leaves": {"params": {"min_samples_leaf": 20}}, "rounded": {"hardening": {"decimals": -1}}}
    results = run_audit(model, members, non_members, arms=arms, **QUICK).defences.comparison.arms
    assert results["baseline"].utility.value == pytest.approx(model.score(non_members, non_members["score"]))
    assert (results["leaves"].verdict, results["rounded"].verdict) == ("recommended", "too costly")


@pytest.mark.parametrize(
    ("arms", "cause"),
    [
        ({"a": {"params": {"min_sample_leaf": 3}}}, "The arm 'a'.*Did you mean 'min_samples_leaf'"),
        ({"a": {"params": {"min_samples_leaf": -1}}}, "The arm 'a'.*cannot be trained"),
        ({"a": {"epsilon": 1, "drop_outliers": 0.1}}, "outside the privacy budget"),
        ({"a": {}}, "changes nothing"),
        ({"a": {"drop_outliers": 5}}, "for 5% write 0.05"),
        ({"Baseline": {"epsilon": 1}}, "another name"),
        ({"a": {"train": "mine.py:train"}}, "--trust-pickle"),
    ],
)
def test_invalid_arm_is_rejected_before_any_attack(arms, cause, leaky):
    with pytest.raises(InputError, match=cause):
        run_audit(leaky.model, leaky.members, leaky.non_members, arms=arms, **QUICK)


def test_mea_difference_interval_matches_bootstrap():
    draws = np.random.default_rng(0).random((4, 3000))
    hits = [
        draws[0] > 0.1,
        np.minimum(draws[0], draws[1] + 0.1) > 0.2,
        draws[0] > 0.05,
        np.minimum(draws[0], draws[2] + 0.1) > 0.2,
    ]
    output, baseline = (
        CheckOutput(
            ExtractionResult(mea=estimate_advantage(surrogate, baseline)),
            record_scores={
                AGREEMENTS: pd.DataFrame({"surrogate": surrogate, "baseline": baseline, "group_ids": range(3000)})
            },
        )
        for surrogate, baseline in (hits[:2], hits[2:])
    )
    interval = ExtractionCheck().compare_outputs(output, baseline)[0].estimate.difference.to_interval()

    def compute_difference(a, b, c, d, axis):
        return (1 - c.mean(axis)) / (1 - d.mean(axis)) - (1 - a.mean(axis)) / (1 - b.mean(axis))

    expected = bootstrap(hits, compute_difference, paired=True, n_resamples=1000, method="percentile", random_state=0)
    assert (interval.low, interval.high) == pytest.approx(tuple(expected.confidence_interval), abs=0.006)


def test_unknown_estimator_family_has_no_suggestion(leaky):
    with pytest.raises(InputError, match="knows no settings"):
        run_audit(
            fit_on_table(build_pipeline(GaussianNB()), leaky.members), leaky.members, leaky.non_members, suggest=True
        )
