import pytest
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from soundness_support import fit_model, generate_table

from modelassay.models.sklearn.stored_rows import check_stored_rows

MEMBERS = generate_table(300, 1)


@pytest.mark.parametrize(
    ("estimator", "expected_message"),
    [
        (make_pipeline(StandardScaler(), KNeighborsClassifier()), "KNeighborsClassifier (300 records)"),
        (CalibratedClassifierCV(SVC(), cv=2), "SVC"),
    ],
)
def test_estimator_that_stores_training_rows_is_flagged(estimator, expected_message):
    [diagnostic] = check_stored_rows(fit_model(clone(estimator), MEMBERS))
    assert expected_message in diagnostic.message


def test_linear_model_is_not_flagged():
    assert not check_stored_rows(fit_model(LogisticRegression(), MEMBERS))
