"""Raise the Pr-2 level of a default random forest on the Adult census data, one change at a time."""

import argparse
from pathlib import Path

import pandas as pd
from interpret.privacy import DPExplainableBoostingClassifier
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import modelassay

FEATURE_RANGES = {
    "age": (17, 90),
    "fnlwgt": (0, 1_500_000),
    "education_num": (1, 16),
    "capital_gain": (0, 100_000),
    "capital_loss": (0, 5000),
    "hours_per_week": (1, 99),
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("adult", help="the Adult data as a CSV file, with the label in the column income")
parser.add_argument("--side", dest="split_size", type=int, default=10_000, help="the number of records per split")
parser.add_argument("--out", type=Path, default=Path("walk"), help="the output directory")
args = parser.parse_args()

table = pd.read_csv(args.adult).fillna("unknown").sample(frac=1, random_state=0)
split_size = args.split_size
members, non_members, population = table[:split_size], table[split_size : 2 * split_size], table[2 * split_size :]
plan = {"population": population, "sensitive": "sex", "exposure": {"artifacts": "none"}, "progress": False}


def train_forest(**params):
    """Fit a random forest with the hyperparameters `params` on the members."""
    text_encoder = (OneHotEncoder(handle_unknown="ignore"), make_column_selector(dtype_exclude="number"))
    encoder = make_column_transformer(text_encoder, remainder="passthrough", sparse_threshold=0)
    forest = RandomForestClassifier(random_state=0, **params)
    return make_pipeline(encoder, forest).fit(members.drop(columns="income"), members["income"])


def train_dp_booster():
    """Fit a differentially private booster. The feature ranges are public, and the noise is not seeded."""
    X = members.drop(columns="income")
    feature_types = ["continuous" if name in FEATURE_RANGES else "nominal" for name in X]
    booster = DPExplainableBoostingClassifier(list(X), feature_types, privacy_bounds=FEATURE_RANGES, epsilon=1)
    booster.set_params(learning_rate=0.05, n_jobs=1)
    return booster.fit(X, members["income"])


def audit_model(name, model, **overrides):
    """Audit `model` with the current plan, print its level, AUC and accuracy, and return the report."""
    report = modelassay.audit(model, members, non_members, out=args.out / name, **plan, **overrides)
    accuracy = model.score(non_members.drop(columns="income"), non_members["income"])
    print(f"{name:14} {str(report).splitlines()[0]}; AUC {report.membership.auc.value:.3f}, accuracy {accuracy:.3f}")
    return report


# 1. Audit the default forest, and search for hyperparameters that leak less.
params = audit_model("1-default", train_forest(), suggest=True).suggestion.params

# 2. Retrain as suggested.
model = train_forest(**params)
plan["controls"] = {"regularisation": f"Trained with {params}"}
audit_model("2-regularised", model)

# 3. Add the strictest guard that benign clients tolerate. Extraction still succeeds over several days.
guard = {"hardening": {"label_only": True}, "budgets": {"everyone": {"rows": 500}}}
audit_model("3-guarded", model, guard=guard, extraction={"customer_rows": 100, "new_customer_share": 0})

# 4. Serve the model to trusted systems only. The plan declares this, so extraction no longer applies.
plan["exposure"]["untrusted_queries"] = False
plan["controls"]["access_control"] = "Only the company's own systems can query it"
released_report = audit_model("4-internal", model)

# 5. Train with differential privacy, and gate each retraining. Three runs over two weeks complete a history.
plan["history"] = args.out / "history.jsonl"
plan["controls"] |= {
    "privacy_preserving_training": "A differentially private booster, at epsilon 1",
    "monitoring": "Queries are logged and reviewed",
    "regression_thresholds": "Each retraining is gated against the released model",
}
for run_number in (1, 2, 3):
    model = train_dp_booster()
    report = audit_model(f"5-private-{run_number}", model)
    modelassay.gate(report, released_report, history=plan["history"]).save(args.out / "gate")
