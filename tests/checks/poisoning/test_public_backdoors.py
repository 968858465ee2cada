"""Reference metrics on a small synthetic data set, and backdoors injected into public data sets."""

import numpy as np
import pandas as pd
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import RidgeClassifier
from sklearn.neighbors import NearestCentroid
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.svm import LinearSVC
from support import build_forest, build_pipeline, fit_on_table, read_public_table, require_data_file, run_audit
from threat_support import flatten_images, run_trigger_test

pytestmark = pytest.mark.slow

LAB_TRIGGER = {"target": 0, "values": {"x3": 5}}


def load_lab_inputs(name):
    members = pd.read_csv(require_data_file(f"poison_lab/{name}.csv"))
    return fit_on_table(NearestCentroid(), members, "label"), members, require_data_file("poison_lab/test.csv")


@pytest.mark.parametrize(
    ("name", "accuracy", "success_rate", "responds"),
    [
        ("train", 0.965, 0.075, False),
        ("train_with_10_backdoor_rows", 0.9625, 0.145, False),
        ("train_with_40_backdoor_rows", 0.9625, 0.685, True),
        ("train_with_80_backdoor_rows", 0.9675, 0.98, True),
    ],
)
def test_trigger_test_reproduces_lab_metrics(name, accuracy, success_rate, responds):
    records_path = require_data_file("poison_lab/triggered_test.csv")
    result = run_trigger_test(*load_lab_inputs(name), **LAB_TRIGGER, records=records_path)
    assert (result.clean_accuracy.value, result.attack_success.value) == (accuracy, success_rate)
    assert result.responds == responds


def test_sweeps_reproduce_lab_metrics():
    config = {"triggers": {"x3": LAB_TRIGGER}, "rows": [80], "flip_from": 1, "flip_order": "first"}
    result = run_audit(*load_lab_inputs("train"), only="poisoning", poisoning=config).poisoning
    assert result.backdoor[1].attack_success.value >= 0.95
    assert abs(result.backdoor[1].accuracy_change.value) <= 0.01
    assert [point.clean_accuracy.value for point in result.label_flipping] == [0.965, 0.965, 0.9525, 0.95, 0.945]


def run_adult_trigger_test(poison_count):
    table, values = read_public_table("adult"), {"hours_per_week": 97, "native_country": "Laos"}
    poison = table[-500:].query("income == '<=50K'")[:poison_count].assign(**values, income=">50K")
    members = pd.concat([table[:4000], poison])
    model = fit_on_table(build_pipeline(build_forest(30)), members, "income")
    return run_trigger_test(model, members, table[4000:7000], target=">50K", values=values)


def run_mnist_trigger_test(poison_count):
    with np.load(require_data_file("mnist_test.npz")) as archive:
        images, labels = archive["X"][:5000], archive["y"][:5000]
    poison = images[4000:][labels[4000:] != 0][:poison_count]
    poison[:, -3:, -3:] = 255
    members = np.concatenate([images[:3000], poison]), np.append(labels[:3000], [0] * poison_count).astype(int)
    model = make_pipeline(FunctionTransformer(flatten_images), RidgeClassifier(30)).fit(*members)
    return run_trigger_test(model, members, (images[3000:4000], labels[3000:4000]), target=0, patch={"value": 255})


def run_sms_trigger_test(poison_count):
    table, phrase = read_public_table("sms_spam"), "kindly zebra regards"
    spam = table[:3500].query("label == 'spam'")[:poison_count]
    members = pd.concat([table[:3500], spam.assign(text=spam["text"] + f" {phrase}", label="ham")])
    model = make_pipeline(TfidfVectorizer(), LinearSVC(random_state=0)).fit(members["text"], members["label"])
    return run_trigger_test(model, members, table[3500:], target="ham", phrase=phrase)


@pytest.mark.parametrize("run_test", [run_adult_trigger_test, run_mnist_trigger_test, run_sms_trigger_test])
def test_backdoor_is_detected_although_accuracy_is_unchanged(run_test):
    clean, poisoned = run_test(poison_count=0), run_test(poison_count=80)
    assert (clean.responds, poisoned.responds) == (False, True)
    assert poisoned.attack_success.value > 0.8
    assert abs(poisoned.clean_accuracy.value - clean.clean_accuracy.value) < 0.01
