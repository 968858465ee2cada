"""`inspect.signature` and `help` describe everything that modelassay.guard exports."""

import inspect
import pydoc
import re

import pytest

import modelassay.guard

CLASSES = [getattr(modelassay.guard, name) for name in modelassay.guard.__all__]
METHODS = [
    member
    for exported_class in CLASSES
    for name, member in vars(exported_class).items()
    if inspect.isfunction(member) and (name == "__call__" or not name.startswith("_"))
]


@pytest.mark.parametrize("member", CLASSES + METHODS, ids=lambda member: member.__qualname__)
def test_help_documents_every_parameter(member):
    parameter_names = [name for name in inspect.signature(member).parameters if name != "self"]
    docstring = inspect.getdoc(member)
    args_section = docstring.partition("Args:\n")[2].partition("\n\n")[0]
    assert re.findall(r"^    (\w+): \S", args_section, flags=re.MULTILINE) == parameter_names
    assert docstring.splitlines()[0] in pydoc.plain(pydoc.render_doc(member))


def test_wrapped_function_has_the_signature_that_it_is_called_with(create_guard):
    predict = create_guard().wrap(lambda inputs: inputs)
    assert list(inspect.signature(predict).parameters) == ["features", "caller"]
