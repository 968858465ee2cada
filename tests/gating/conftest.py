import pytest
from gating.gate_support import POISONING_CONFIG, audit_forest
from speedups import shrink_surrogates


@pytest.fixture(scope="session")
def baseline():
    """A membership audit of a regularized forest."""
    return audit_forest()


@pytest.fixture(scope="session")
def overfitted_report():
    return audit_forest(min_samples_leaf=1)


@pytest.fixture(scope="session")
def weaker_attack_report():
    """The baseline's model, attacked with fewer reference models."""
    return audit_forest(membership={"references": 4})


@pytest.fixture(scope="session")
@shrink_surrogates()
def full_report():
    """The baseline's model, with both rubric dimensions and a backdoor trigger."""
    return audit_forest(only="membership,extraction,poisoning", budget=100, poisoning=POISONING_CONFIG)
