"""The statsmodels adapter passes the contract test."""

import numpy as np  # noqa: F401 - the formula uses it
import statsmodels.api as sm
from support import generate_people

from modelassay.testing import assert_adapter_contract


def test_multinomial_model_of_an_array_passes_the_contract(splits):
    X, y = splits[0]
    results = sm.MNLogit(y, sm.add_constant(X)).fit(disp=False)
    assert assert_adapter_contract("statsmodels", results, *splits[:2]).trainer


def test_saved_formula_model_passes_the_contract(tmp_path):
    members, non_members = generate_people(200), generate_people(200, seed=1)
    formula = "outcome ~ np.log(age) + center(score) + C(region)"
    sm.GLM.from_formula(formula, members, family=sm.families.Binomial()).fit().save(tmp_path / "model.pickle")
    target = assert_adapter_contract("statsmodels", tmp_path / "model.pickle", members, non_members, trust_pickle=True)
    assert target.schema.names == ("age", "score", "region")
