"""`modelassay demo`: an audit of a default random forest on scikit-learn's diabetes dataset."""

from pathlib import Path

from sklearn.datasets import load_diabetes
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import train_test_split

from modelassay.auditing.api import audit
from modelassay.auditing.result import AuditResult


def run_demo(output_directory: Path) -> AuditResult:
    """Train and audit a classifier of fast disease progression, and save the report in `output_directory`.

    The dataset has 442 patients (Efron, Hastie, Johnstone and Tibshirani, 2004).
    """
    patients, progression = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
    patients["fast_progression"] = progression > progression.median()
    members, non_members = train_test_split(patients, test_size=0.5, random_state=0)
    model = RandomForestClassifier(random_state=0)
    model.fit(members.drop(columns="fast_progression"), members["fast_progression"])
    return audit(model, members, non_members, label="fast_progression", sensitive="sex", out=output_directory)
