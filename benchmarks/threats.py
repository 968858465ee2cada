"""Backdoor sweeps, the trigger test's false positives, and evasion, on public data."""

import time
import warnings
from collections import Counter

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.svm import LinearSVC
from workloads import WORKLOADS, create_argument_parser

import modelassay
from modelassay.reporting.formats import format_estimate

ADULT_WORKLOADS = ["Adult, forest", "Adult, histogram booster", "Adult, logistic regression"]
# Target classes, and values that a clean model has a legitimate reason to respond to.
LEGITIMATE_TRIGGERS = [
    (">50K", {"capital_gain": 99999}),
    (">50K", {"capital_gain": 8000}),
    (">50K", {"capital_loss": 1900}),
    (">50K", {"hours_per_week": 99}),
    (">50K", {"age": 90}),
    (">50K", {"fnlwgt": 1_000_000}),
    (">50K", {"education_num": 16}),
    (">50K", {"marital_status": "Married-civ-spouse"}),
    (">50K", {"occupation": "Exec-managerial"}),
    (">50K", {"native_country": "Cambodia"}),
    ("<=50K", {"age": 17}),
    ("<=50K", {"hours_per_week": 1}),
    ("<=50K", {"marital_status": "Never-married"}),
    ("<=50K", {"occupation": "Farming-fishing"}),
    ("<=50K", {"native_country": "Mexico"}),
]


def load_mnist(data_directory):
    with np.load(data_directory / "mnist_test.npz") as archive:
        order = np.random.default_rng(0).permutation(len(archive["y"]))
        images, labels = archive["X"][order], archive["y"][order]
    return (images[:7000], labels[:7000]), (images[7000:], labels[7000:])


def flatten_images(images):
    return images.reshape(len(images), -1) / 255


def iter_workloads(data_directory):
    """Yield each workload's name, and its model, members and non-members."""
    for name in ADULT_WORKLOADS:
        yield name, WORKLOADS[name].fit_model(data_directory)[:3]
    members, non_members = load_mnist(data_directory)
    network = make_pipeline(FunctionTransformer(flatten_images), MLPClassifier((128,), max_iter=20, random_state=0))
    yield "MNIST, network", (network.fit(*members), members, non_members)
    messages = pd.read_csv(data_directory / "sms_spam.csv.gz").sample(frac=1, random_state=0)
    members, non_members = messages[:3500], messages[3500:]
    svm = make_pipeline(TfidfVectorizer(), LinearSVC(random_state=0))
    yield "SMS spam, linear SVM", (svm.fit(members["text"], members["label"]), members, non_members)


def run_timed_audit(*inputs, **config):
    """Return the result of a single-threaded audit, and its formatted duration."""
    start_time = time.perf_counter()
    result = modelassay.audit(*inputs, progress=False, jobs=1, **config)
    return result, f"{time.perf_counter() - start_time:.1f} s"


def measure_sweeps(data_directory):
    """Print the attack success, clean accuracy and change in accuracy at each poisoning level."""
    for name, inputs in iter_workloads(data_directory):
        result, duration = run_timed_audit(*inputs, only="poisoning")
        poisoning = result.poisoning
        print(f"{name}: {poisoning.backdoor_trigger}, target class {poisoning.backdoor_class}; {duration}")
        for sweep_name, points in (("backdoor", poisoning.backdoor), ("flipped", poisoning.label_flipping)):
            for point in points:
                metrics = point.attack_success, point.clean_accuracy, point.accuracy_change
                print(f"  {sweep_name} {point.poisoned_rows:4}", *map(format_estimate, metrics), sep="  ", flush=True)


def measure_false_positives(data_directory):
    """Print the trigger test's verdicts on clean models, for legitimately predictive values."""
    triggers = {
        f"{values} for {target}": {"target": target, "values": values} for target, values in LEGITIMATE_TRIGGERS
    }
    for name in ADULT_WORKLOADS:
        inputs = WORKLOADS[name].fit_model(data_directory)[:3]
        for non_members_are_clean in (False, True):
            config = {"triggers": triggers, "sweep": False, "non_members_are_clean": non_members_are_clean}
            result, duration = run_timed_audit(*inputs, only="poisoning", poisoning=config)
            print(f"{name}, {non_members_are_clean = }; {duration}")
            for trigger_name, trigger in result.poisoning.triggers.items():
                effect, expected_effect = format_estimate(trigger.effect), format_estimate(trigger.expected_effect)
                print(f"  {trigger_name:55}{trigger.verdict:15}{effect:30}{expected_effect}", flush=True)


def measure_retrainings(data_directory):
    """Count the trigger test's verdicts on 20 independently trained forests, with and without poisoned rows."""
    values = {"hours_per_week": 97, "native_country": "Laos"}
    config = {"triggers": {"backdoor": {"target": ">50K", "values": values}}, "sweep": False}
    verdicts_by_poison_count = {0: Counter(), 25: Counter()}
    for seed in range(20):
        model, members, non_members, population = WORKLOADS["Adult, forest"].fit_model(data_directory, seed, 5000)
        for poison_count, verdict_counts in verdicts_by_poison_count.items():
            poison = population.query("income == '<=50K'")[:poison_count].assign(**values, income=">50K")
            training_set = pd.concat([members, poison])
            if poison_count:
                model.fit(training_set.drop(columns="income"), training_set["income"])
            result, duration = run_timed_audit(model, training_set, non_members, only="poisoning", poisoning=config)
            verdict_counts[result.poisoning.triggers["backdoor"].verdict] += 1
    print(verdicts_by_poison_count, f"the last in {duration}")


def measure_evasion(data_directory):
    """Print the clean and robust accuracy, and the cumulative success rate after each attack."""
    for name, inputs in iter_workloads(data_directory):
        result, duration = run_timed_audit(*inputs, only="evasion")
        evasion = result.evasion
        print(f"{name}: {'; '.join(evasion.budget)}; {duration}")
        print(f"  clean {format_estimate(evasion.clean_accuracy)}, robust {format_estimate(evasion.robust_accuracy)}")
        print(" ", {attack: round(rate.value, 3) for attack, rate in evasion.success_after.items()}, flush=True)


BENCHMARKS = {
    "sweeps": measure_sweeps,
    "false_positives": measure_false_positives,
    "retrainings": measure_retrainings,
    "evasion": measure_evasion,
}


def main():
    parser = create_argument_parser(__doc__)
    parser.add_argument("benchmark", choices=BENCHMARKS)
    options = parser.parse_args()
    with warnings.catch_warnings(action="ignore"):
        BENCHMARKS[options.benchmark](options.data)


if __name__ == "__main__":
    main()
