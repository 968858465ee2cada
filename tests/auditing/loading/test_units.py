"""Records in other units than those of training, tags as labels, and heads that no label reads."""

import numpy as np
import pandas as pd
import pytest
import torch
from model_support import load_audit_inputs
from sklearn.datasets import load_digits
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.preprocessing import MultiLabelBinarizer
from support import build_forest

from modelassay import InputError

X = np.random.default_rng(0).normal(size=(200, 4))
PRICES = np.exp(1 + X[:, 0] + X[:, 1] / 4)


def list_failures(inputs):
    return [diagnostic.id for diagnostic in inputs.diagnostics if not diagnostic.passed]


@pytest.mark.parametrize("transform", [np.log, np.log1p, np.log10, np.sqrt, np.asarray])
def test_label_gets_the_unit_of_training(transform):
    model = LinearRegression().fit(X[:100], transform(100 * PRICES[:100]))
    inputs = load_audit_inputs(model, (X[:100], 100 * PRICES[:100]), (X[100:], 100 * PRICES[100:]))
    assert inputs.non_members.labels == pytest.approx(transform(100 * PRICES[100:]), rel=0.05)
    assert list_failures(inputs) == ([] if transform is np.asarray else ["label_unit"])


def test_transformed_label_with_a_training_function_is_an_error():
    def train_model(X, y):
        return LinearRegression().fit(X, np.log(y))

    with pytest.raises(InputError, match="predicts the log of the label"):
        load_audit_inputs(train_model(X, 100 * PRICES), (X, 100 * PRICES), recipe=train_model)


@pytest.mark.parametrize("divisor", [1, 255])
def test_pixels_get_the_scale_of_training(divisor):
    digits = load_digits()
    pixels, labels = (digits.images[:300] * 255 / 16).astype(np.uint8), digits.target[:300]
    model = LogisticRegression(max_iter=30).fit(pixels.reshape(300, -1) / divisor, labels)
    inputs = load_audit_inputs(model, (pixels, labels))
    assert inputs.members.features == pytest.approx(pixels.reshape(300, -1) / divisor, abs=1e-6)
    assert list_failures(inputs) == ([] if divisor == 1 else ["pixel_scale"])


def test_lists_of_tags_are_binarized_alike_in_every_split():
    tags = [[name for name, value in zip("cab", row, strict=False) if value > 0] for row in X]
    table, indicators = pd.DataFrame(X).add_prefix("x").assign(tags=tags), MultiLabelBinarizer().fit_transform(tags)
    model, lacks_tag = build_forest(3).fit(table.filter(like="x"), indicators), indicators[:, 0] == 0
    inputs = load_audit_inputs(model, table, table[lacks_tag], label="tags")
    assert (np.column_stack(inputs.members.list_output_labels()) == indicators).all()
    assert (np.column_stack(inputs.non_members.list_output_labels()) == indicators[lacks_tag]).all()


@pytest.mark.parametrize("other_output", ["head", "features", "probabilities", "labels"])
def test_only_a_further_head_is_reported_as_unread(other_output):
    class Network(torch.nn.Module):
        def forward(self, inputs):
            logits = torch.stack([-5 * inputs[:, 0], 5 * inputs[:, 0]], dim=1)
            others = {"head": inputs[:, 1:3], "features": inputs, "probabilities": logits.softmax(dim=1)}
            return logits, others.get(other_output, logits.argmax(dim=1))

    inputs = load_audit_inputs(Network(), (X, (X[:, 0] > 0).astype(int)))
    assert list_failures(inputs) == (["output_coverage"] if other_output == "head" else [])
