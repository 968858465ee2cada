"""Formats that can hold a model of any library: skops, pickle and `FILE.py:NAME`.

None of them runs a file's code unless `trust_pickle` is set.
"""

import inspect
import re
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any

import joblib
from sklearn.exceptions import InconsistentVersionWarning

from modelassay.core.errors import InputError, ModelAssayError, format_exception, format_values
from modelassay.core.user_code import UserCode
from modelassay.models.base import LoadOptions, ModelSource
from modelassay.models.unsupported import FUNCTION_HINT

_PICKLE_SUFFIXES = (".joblib", ".pkl", ".pickle", ".sav", ".jbl", ".gz", ".z", ".xz", ".bz2", ".lzma")

# In addition to the types that skops trusts by default: the libraries' model components, which run no code from a file.
# sklearn.callback is excluded: a loaded callback connects to an address that the file supplies.
_SKOPS_ALLOWLIST = re.compile(
    r"""
      sklearn\.(calibration|compose|ensemble|frozen|gaussian_process|linear_model|metrics|model_selection
               |neighbors|neural_network|tree|_loss)\.([\w.]+\.)?_?[A-Z]\w*
    | sklearn\.metrics\.(_classification|_ranking|_regression|cluster\._supervised)
      \.\w+_(score|error|loss|deviance|corrcoef)
    | sklearn\.metrics\._scorer\.(positive|negative)_likelihood_ratio
    | sklearn\.cluster\.(_bisect_k_means\._BisectingTree|_kmeans\._kmeans_single_(elkan|lloyd))
    | sklearn\.(impute\._iterative\._ImputerTriplet|multiclass\._ConstantPredictor)
    | sklearn\.feature_selection\._\w+\.(chi2|(f|r|mutual_info)_(classif|regression))
    | sklearn\.compose\._column_transformer\.make_column_selector
    | sklearn\.utils\.(_bunch\.Bunch|validation\.check_array|_metadata_requests\.(Method)?MetadataRequest)
    | scipy\.(interpolate\._bsplines\._?BSpline|_lib\.array_api_compat\.numpy\._aliases\.asarray)
    | scipy\.sparse\._(csr|csc|coo|dia)\.(csr|csc|coo|dia)_(array|matrix)
    | scipy\.stats\._distn_infrastructure\.rv_(continuous|discrete)_frozen
    | scipy\.stats\._(continuous|discrete)_distns\.\w+_gen
    | xgboost\.(core\.Booster|sklearn\.XGB\w+)
    | lightgbm\.(basic\.Booster|sklearn\.LGBM\w+)
    | numpy\.(dtype|number|mean|median) | builtins\.object | collections\.OrderedDict | functools\.partial
    """,
    re.VERBOSE,
)


def is_python_reference(path: Path) -> bool:
    """Return whether `path` has the form `FILE.py:NAME`."""
    return ".py:" in path.name


def load_python_object(reference: Path, options: LoadOptions) -> Any:
    """Return the object `FILE.py:NAME` or, if it is a function without required parameters, its result."""
    options.require_trust(f"{reference.name} is Python code")
    value = UserCode(Path.cwd()).load_object(str(reference))
    if not inspect.isfunction(value):
        return value
    if any(parameter.default is parameter.empty for parameter in inspect.signature(value).parameters.values()):
        return value
    try:
        return value()
    except Exception as error:  # the user's code may raise anything
        raise InputError(
            f"{reference.name} failed ({format_exception(error)}). It must return the trained model."
        ) from error


def is_skops_file(source: ModelSource) -> bool:
    """Return whether `source` is a file in the skops format."""
    return "schema.json" in source.archive_names


def load_skops(file: Path, options: LoadOptions) -> Any:
    """Return the object in a skops file. A type outside the allowlist requires `options.trust_pickle`."""
    skops_io = _import_skops()
    type_names = skops_io.get_untrusted_types(file=file)
    if unlisted_names := [name for name in type_names if not _SKOPS_ALLOWLIST.fullmatch(name)]:
        options.require_trust(f"{file.name} refers to {format_values(unlisted_names)}")
        add_working_directory_to_path()
    return skops_io.load(file, trusted=type_names)


def load_pickle(file: Path, options: LoadOptions) -> Any:
    """Return the object in a pickle or joblib file, which requires `options.trust_pickle`."""
    if file.suffix.lower() in _PICKLE_SUFFIXES:
        reason = f"{file.name} is a pickle"
    else:
        reason = f"{file.name} is in no format that an installed adapter reads. It is treated as a pickle"
    options.require_trust(reason, alternative="save the model with skops")
    add_working_directory_to_path()
    return joblib.load(file)


def import_library(library: str, file_name: str) -> Any:
    """Return the module `library`, which the model in `file_name` requires; raise InputError if it is not installed."""
    try:
        return import_module(library)
    except ImportError as error:
        raise InputError(f"{file_name} needs {library}. Run: pip install {library}") from error


def add_working_directory_to_path() -> None:
    """Make a trusted model's custom classes importable. They are usually defined in the working directory."""
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))


@contextmanager
def translate_file_errors(file: Path) -> Iterator[None]:
    """Convert a failure to load `file`, or a scikit-learn version mismatch, into an InputError with a fix."""
    try:
        with warnings.catch_warnings(action="error", category=InconsistentVersionWarning):
            yield
    except ModelAssayError:
        raise
    except InconsistentVersionWarning as warning:
        version = warning.original_sklearn_version
        raise InputError(
            f"{file.name} was saved with scikit-learn {version}, but {warning.current_sklearn_version} is "
            f"installed, which may give different predictions. Run: pip install scikit-learn=={version}"
        ) from warning
    except (ImportError, AttributeError) as error:
        raise InputError(
            f"{file.name} needs code that cannot be imported ({format_exception(error)}). Install the package, run "
            "from the directory that contains the module, or call modelassay.audit() where the model is defined."
        ) from error
    except Exception as error:  # a corrupt file can raise anything
        raise InputError(
            f"Cannot load {file} as a model ({format_exception(error)}). Save it with skops or joblib. {FUNCTION_HINT}"
        ) from error


def _import_skops() -> Any:
    """Import skops.io, which imports all of scikit-learn, without the array adapters that import torch and Dask."""
    blocked_names = {f"sklearn.externals.array_api_compat.{name}" for name in ("torch", "dask", "cupy")}
    blocked_names -= sys.modules.keys()
    modules: dict[str, Any] = sys.modules
    modules.update(dict.fromkeys(blocked_names))
    try:
        with warnings.catch_warnings(action="ignore"):  # scikit-learn warns about a module that skops imports
            return import_module("skops.io")
    finally:
        for name in blocked_names:
            del modules[name]
