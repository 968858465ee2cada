"""Membership inference on black boxes and torch modules, and model inversion and property inference with controls."""

import tempfile
from functools import partial
from pathlib import Path

import networks
import numpy as np
import pandas as pd
import torch
from skl2onnx import to_onnx
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from workloads import WORKLOADS, create_argument_parser

import modelassay
from modelassay.reporting.formats import format_estimate


def print_attacks(title, result):
    """Print the metrics of the audit's selected membership attack, and then those of every attack."""
    for name, attack in {"selected": result.membership, **result.membership.attacks}.items():
        print(
            f"{title:32} {name:11} AUC {attack.auc.value:.3f}  TPR at 1% FPR {attack.tpr_at_1pct_fpr.value:.3f}",
            flush=True,
        )


def measure_black_boxes(run_audit, data_directory):
    """Attack one forest as an ONNX file and as a function that returns labels. Neither has a training recipe."""
    table = pd.read_csv(data_directory / "adult.csv.gz").sample(frac=1, random_state=0).fillna("?")
    members, non_members = table[:10_000], table[10_000:20_000]
    X = members.drop(columns="income")
    text_columns = list(X.select_dtypes(exclude="number"))
    X = X.astype({name: object if name in text_columns else "float32" for name in X})
    encoder = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), text_columns), remainder="passthrough", sparse_threshold=0
    )
    model = make_pipeline(encoder, RandomForestClassifier(random_state=0)).fit(X, members["income"])
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "forest.onnx")
        path.write_bytes(to_onnx(model, X[:1]).SerializeToString())
        print_attacks("Adult forest as ONNX", run_audit(path, members, non_members, only="membership"))
    result = run_audit(model.predict, members, non_members, label="income", only="membership")
    print_attacks("Adult forest, labels only", result)


def measure_module(run_audit, data_directory, *, title, build_module, load_splits, epochs):
    """Attack a torch module with its declared training recipe and eight reference models."""
    members, non_members = load_splits(data_directory)
    module = networks.train_module(build_module(), *members, epochs=epochs)
    config = {"only": "membership", "recipe": {"epochs": epochs}, "membership": {"references": 8}}
    print_attacks(title, run_audit(module, members, non_members, **config))


def measure_inversion(run_audit, data_directory):
    """Invert an MNIST network, and as a control one that was trained on shuffled labels."""
    (X, y), non_members = networks.load_mnist(data_directory)
    shuffled_members = X[:1000], np.random.default_rng(0).permutation(y[:1000])
    for title, members, epochs in (("MNIST", (X, y), 10), ("Control: shuffled labels", shuffled_members, 60)):
        module = networks.train_module(networks.build_mlp(784, 10), *members, epochs=epochs)
        result = run_audit(module, members, non_members, only="inversion").inversion
        print(
            f"{title:32} success rate {result.success.value:.2f}, advantage {format_estimate(result.advantage)}",
            flush=True,
        )


def measure_property_inference(run_audit, data_directory):
    """Infer the distribution of `sex`, and as a control that of a random column that the model does not use."""
    model, *tables = WORKLOADS["Adult, forest"].fit_model(data_directory, split_size=5000)
    rng = np.random.default_rng(0)
    members, non_members, population = (table.assign(coin=rng.random(len(table)) < 1 / 3) for table in tables)
    for column in ("sex", "coin"):
        config = {"population": population, "label": "income", "sensitive": column, "only": "property"}
        result = run_audit(model, members, non_members, **config).property
        print(
            f"Adult, {column}: advantage {format_estimate(result.advantage)}, "
            f"inferred fraction {format_estimate(result.inferred_share)}, true fraction {result.true_share}",
            flush=True,
        )


MEASUREMENTS = {
    "black_boxes": measure_black_boxes,
    "mlp": partial(
        measure_module,
        title="Location-30, MLP",
        build_module=partial(networks.build_mlp, 446, 30),
        load_splits=networks.load_location,
        epochs=60,
    ),
    "cnn": partial(
        measure_module,
        title="CIFAR-10, CNN",
        build_module=networks.build_cnn,
        load_splits=networks.load_cifar,
        epochs=40,
    ),
    "inversion": measure_inversion,
    "property": measure_property_inference,
}


def main():
    """Run the selected measurements."""
    parser = create_argument_parser(__doc__)
    parser.add_argument("--only", nargs="+", choices=MEASUREMENTS, default=list(MEASUREMENTS))
    parser.add_argument("--jobs", type=int, help="the number of CPU cores for each audit; by default all")
    options = parser.parse_args()
    run_audit = partial(modelassay.audit, jobs=options.jobs, progress=False)
    for name in options.only:
        torch.manual_seed(0)
        MEASUREMENTS[name](run_audit, options.data)


if __name__ == "__main__":
    main()
