import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.datasets import load_digits
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from support import build_forest, build_pipeline, fit_on_table, generate_people, run_audit

from modelassay import InputError

DIGITS = load_digits()
IMAGES, IS_MEMBER = DIGITS.images.astype(np.float32) / 16, np.arange(len(DIGITS.images)) % 3 == 0
MEMBER_IMAGES, MEMBER_LABELS = IMAGES[IS_MEMBER], DIGITS.target[IS_MEMBER]
MEMBERS, NON_MEMBERS = (MEMBER_IMAGES, MEMBER_LABELS), (IMAGES[~IS_MEMBER], DIGITS.target[~IS_MEMBER])


def flatten_images(images):
    return images.reshape(len(images), -1)


@pytest.fixture(scope="module")
def linear_model():
    return LogisticRegression(max_iter=300).fit(flatten_images(MEMBER_IMAGES), MEMBER_LABELS)


def test_queries_reconstruct_the_classes_into_a_file_outside_the_report(linear_model, tmp_path):
    result = run_audit(linear_model, MEMBERS, NON_MEMBERS, only="inversion", out=tmp_path)
    assert result.inversion.advantage.low > 0.5
    assert result.inversion.baseline.value == pytest.approx(0.1)
    assert Image.open(tmp_path / "reconstructions.png").size == (800, 800)
    assert "<img" not in (tmp_path / "report.html").read_text()
    run_audit(linear_model, MEMBERS, NON_MEMBERS, only="membership", membership={"references": 4}, out=tmp_path)
    assert not (tmp_path / "reconstructions.png").exists()


def test_gradient_ascent_needs_no_query_budget(linear_model):
    import torch

    module = torch.nn.Linear(64, 10)
    module.load_state_dict({"weight": torch.tensor(linear_model.coef_), "bias": torch.tensor(linear_model.intercept_)})
    result = run_audit(module, MEMBERS, NON_MEMBERS, only="inversion", budget=20).inversion
    assert result.method == "gradients"
    assert result.advantage.low > 0.5


def test_model_trained_on_shuffled_labels_gives_no_advantage():
    shuffled_labels = np.random.default_rng(0).permutation(MEMBER_LABELS)
    model = KNeighborsClassifier(1).fit(flatten_images(MEMBER_IMAGES), shuffled_labels)
    result = run_audit(model, (MEMBER_IMAGES, shuffled_labels), NON_MEMBERS, only="inversion")
    assert result.inversion.advantage.low == 0


def test_reconstructed_table_escapes_spreadsheet_formulas(tmp_path):
    members, non_members = (generate_people(500, seed).replace({"sex": {"F": "=F()", "M": "@M"}}) for seed in (1, 2))
    model = fit_on_table(build_pipeline(build_forest()), members)
    result = run_audit(model, members, non_members, only="inversion", out=tmp_path)
    assert result.inversion.success.value > 0.7
    assert set(pd.read_csv(tmp_path / "reconstructions.csv")["sex"]) <= {"'=F()", "'@M"}


def test_regressor_is_rejected():
    features = np.random.default_rng(0).normal(size=(100, 2))
    members, non_members = (features[:50], features[:50, 0]), (features[50:], features[50:, 0])
    with pytest.raises(InputError, match="regressor has none"):
        run_audit(LinearRegression().fit(*members), members, non_members, only="inversion")
