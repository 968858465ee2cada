"""Retraining on injected backdoors and flipped labels."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.tree import DecisionTreeClassifier
from support import build_forest, build_pipeline, fit_on_table, generate_people, run_audit
from threat_support import fit_image_model, fit_text_model, generate_images, generate_messages

from modelassay import InputError
from modelassay.models.sklearn.trainer import SklearnTrainer

SINGLE_LEVELS = {"shares": [0.1], "flip_shares": [0.6]}


def build_table_inputs():
    members = generate_people(400, 1)
    return fit_on_table(build_pipeline(build_forest()), members), members, generate_people(400, 2)


def build_text_inputs():
    members = generate_messages(400, 1)
    return fit_text_model(members), members, generate_messages(300, 2)


def build_image_inputs():
    members = generate_images(400, 1)
    return fit_image_model(*members), members, generate_images(300, 2)


def build_sparse_inputs():
    labels = np.arange(800) % 2
    features = sparse.hstack([labels[:, None], sparse.random(800, 30, 0.3, "csr", random_state=0)], format="csr")
    members = features[:400], labels[:400]
    return LogisticRegression(alpha=0.01).fit(*members), members, (features[400:], labels[400:])


@pytest.mark.parametrize(
    "build_inputs", [build_table_inputs, build_text_inputs, build_image_inputs, build_sparse_inputs]
)
def test_sweeps_inject_backdoor_and_flip_labels(build_inputs):
    result = run_audit(*build_inputs(), only="poisoning", poisoning=SINGLE_LEVELS).poisoning
    (clean, poisoned), (unflipped, flipped) = result.backdoor, result.label_flipping
    assert (clean.poisoned_rows, poisoned.poisoned_rows) == (0, 40)
    assert clean.attack_success.value < clean.control.value + 0.15
    assert poisoned.attack_success.value > 0.8
    assert poisoned.accuracy_change.value > -0.05
    assert min(flipped.success_by_seed) > unflipped.attack_success.high
    assert flipped.control == unflipped.attack_success


def test_model_that_cannot_learn_trigger_shows_no_backdoor(leaky):
    stump = fit_on_table(build_pipeline(DecisionTreeClassifier(max_depth=1)), leaky.members)
    config = {**SINGLE_LEVELS, "shares": [0.01]}
    result = run_audit(stump, leaky.members, leaky.non_members, only="poisoning", poisoning=config)
    assert result.poisoning.backdoor[1].attack_success.value == result.poisoning.backdoor[1].control.value
    assert "injected no measurable backdoor" in str(result)


@pytest.mark.slow
def test_fits_are_cached_and_independent_of_job_count(leaky, tmp_path, monkeypatch):
    def run_sweeps(poisoning=SINGLE_LEVELS, **config):
        inputs = leaky.model, leaky.members, leaky.non_members
        return run_audit(*inputs, only="poisoning", poisoning=poisoning, **config).poisoning

    expected = run_sweeps(out=tmp_path, jobs=2)
    assert run_sweeps() == expected
    fitted_seeds, original_fit = [], SklearnTrainer.fit

    def record_fit(trainer, records, seed):
        fitted_seeds.append(seed)
        return original_fit(trainer, records, seed)

    monkeypatch.setattr(SklearnTrainer, "fit", record_fit)
    assert run_sweeps(out=tmp_path) == expected
    assert not fitted_seeds
    other_trigger = {"target": "yes", "values": {"income": 9000, "job": "cook"}}
    run_sweeps({**SINGLE_LEVELS, "triggers": {"job": other_trigger}}, out=tmp_path)
    assert len(fitted_seeds) == 9


def test_regressor_is_rejected():
    members, non_members = (generate_people(50, seed)[["age", "score"]] for seed in (1, 2))
    with pytest.raises(InputError, match="needs a classifier"):
        run_audit(fit_on_table(LinearRegression(), members, "score"), members, non_members, only="poisoning")
