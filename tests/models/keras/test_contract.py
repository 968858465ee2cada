import pytest
from keras_support import MEMBERS, NON_MEMBERS

from modelassay.models.capabilities import Differentiable
from modelassay.testing import assert_adapter_contract


@pytest.mark.parametrize("fixture_name", ["keras_classifier", "keras_file"])
def test_adapter_contract(request, fixture_name):
    target = assert_adapter_contract("keras", request.getfixturevalue(fixture_name), MEMBERS, NON_MEMBERS)
    assert (target.trainer.recipe.epochs, target.trainer.recipe.batch_size) == (5, 32)
    assert target.get_capability(Differentiable)
    assert target.parameter_count == 515
