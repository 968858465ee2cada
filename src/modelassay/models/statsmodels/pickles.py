"""Loading the pickle of a formula model, which evaluates its formula again.

statsmodels looks up the formula's functions in the globals of the code that unpickles it, so this module imports the
usual aliases and calls the unpickler directly.
"""

from pathlib import Path
from typing import Any

import numpy as np  # noqa: F401
import pandas as pd  # noqa: F401
from joblib.numpy_pickle import NumpyUnpickler

from modelassay.models.base import LoadOptions
from modelassay.models.containers import add_working_directory_to_path, import_library


def load_results(file: Path, options: LoadOptions) -> Any:
    """Return the object that `results.save` or `joblib.dump` wrote, which requires `options.trust_pickle`."""
    options.require_trust(f"{file.name} is a pickle")
    import_library("statsmodels", file.name)
    add_working_directory_to_path()
    with file.open("rb") as stream:
        return NumpyUnpickler(str(file), stream, ensure_native_byte_order=True).load()
