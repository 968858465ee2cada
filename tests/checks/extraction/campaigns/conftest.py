import pytest
from sklearn.linear_model import LogisticRegression
from support import build_pipeline, fit_on_table, generate_people


@pytest.fixture(scope="session")
def tables():
    """The members, the non-members and the population."""
    return generate_people(600, 1), generate_people(1000, 2), generate_people(3000, 3)


@pytest.fixture(scope="session")
def linear_model(tables):
    return fit_on_table(build_pipeline(LogisticRegression()), tables[0])
