import numpy as np
import pytest
from threat_support import load_test_inputs

from modelassay.checks.extraction.learners import build_label_learner
from modelassay.checks.extraction.strategies import STRATEGIES, Attacker
from modelassay.data.featurization import Featurizer
from modelassay.models.oracle import Oracle


@pytest.fixture(scope="module")
def loaded_inputs(leaky):
    return load_test_inputs(leaky.model, leaky.members)


@pytest.mark.parametrize("budget", [21, 333, 1000])
@pytest.mark.parametrize("strategy", STRATEGIES)
def test_strategy_queries_exactly_its_budget(loaded_inputs, strategy, budget):
    target, records = loaded_inputs
    oracle = Oracle(target, budget)
    attacker = Attacker(
        records=records,
        featurizer=Featurizer(records),
        rng=np.random.default_rng(0),
        acquisition_learner=build_label_learner("linear"),
    )
    STRATEGIES[strategy](oracle, attacker)
    assert not oracle.query_model(records)
    assert len(oracle.get_query_log().queries) == budget
