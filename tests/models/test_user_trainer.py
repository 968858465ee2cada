"""Reference models from the user's training function."""

import numpy as np
import pytest
from model_support import load_audit_inputs
from sklearn.tree import DecisionTreeClassifier
from support import build_forest, build_pipeline, run_membership_audit


@pytest.mark.slow
def test_training_function_gives_a_black_box_faithful_reference_models(leaky):
    def train_model(X, y):
        return build_pipeline(build_forest()).fit(X, y)

    splits = leaky.members, leaky.non_members
    result = run_membership_audit(leaky.model.predict_proba, *splits, label="outcome", recipe=train_model)
    expected = run_membership_audit(leaky.model, *splits)
    assert (result.membership.stand_in, expected.membership.stand_in) == (None, None)
    assert result.membership.auc.value == pytest.approx(expected.membership.auc.value, abs=0.01)


@pytest.mark.parametrize("label_offset", [0, 10], ids=["same labels", "recoded labels"])
def test_score_columns_stay_aligned_when_the_training_set_lacks_a_class(label_offset, leaky_forest, splits):
    inputs = load_audit_inputs(
        leaky_forest, splits[0], recipe=lambda X, y: DecisionTreeClassifier().fit(X, y + label_offset)
    )
    training_set = inputs.members.select_rows(inputs.members.labels != 1)
    model = inputs.target.trainer.fit(training_set, seed=0)
    np.testing.assert_array_equal(model.predict_scores(training_set), np.eye(3)[training_set.labels])
    np.testing.assert_array_equal(model.predict_labels(training_set), training_set.labels)


def test_digest_changes_with_a_file_that_the_training_function_reads(splits, leaky_forest, tmp_path):
    (tmp_path / "training.py").write_text(
        "from pathlib import Path\nfrom sklearn.ensemble import RandomForestClassifier as Forest\n"
        "def train(X, y):\n"
        "    return Forest(5, max_depth=int(Path(__file__).with_name('depth').read_text())).fit(X, y)\n"
    )
    digests = []
    for depth in "119":
        (tmp_path / "depth").write_text(depth)
        inputs = load_audit_inputs(leaky_forest, splits[0], recipe=f"{tmp_path}/training.py:train", trust_pickle=True)
        digests.append(inputs.target.trainer.digest)
    assert digests[0] == digests[1] != digests[2]
