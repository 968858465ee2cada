"""The model under audit, and the interface of the adapters that load it."""

import zipfile
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self, cast

import numpy as np
from numpy.typing import NDArray

from modelassay.core.arrays import Floats
from modelassay.core.errors import InputError, ModelAssayError, format_exception
from modelassay.core.files import expand_user_path
from modelassay.core.frozen import Diagnostic
from modelassay.data.records import Records
from modelassay.data.schema import Schema
from modelassay.models.capabilities import OutputType, TextGenerator
from modelassay.training.base import Predictor, Trainer
from modelassay.training.config import Augmentation, RecipeConfig
from modelassay.training.weighting import Weighting

if TYPE_CHECKING:
    from modelassay.models.black_box import BlackBox
    from modelassay.models.huggingface.config import LanguageConfig

_HEADER_SIZE = 64
_MAX_SMALL_PARAMETER_COUNT = 5_000_000
_PREDICTION_LOCK = Lock()


@dataclass(frozen=True, kw_only=True)
class ModelSource:
    """What the user gave as the model: an object or a path.

    An object that is stored in a pickle, a skops file or a Python file reaches the adapters as `model`.

    Attributes:
        model: The object; None if the source is a path.
        path: A file, a directory or a hub name. It may not exist.
        is_text_generator: Whether the plan declares a language model, by having a `[language]` section.
    """

    model: Any = None
    path: Path | None = None
    is_text_generator: bool = False

    @classmethod
    def from_value(cls, value: Any, *, is_text_generator: bool = False) -> Self:
        """Return the source for `value`. A string is a path."""
        if isinstance(value, str | Path):
            return cls(path=expand_user_path(value), is_text_generator=is_text_generator)
        return cls(model=value, is_text_generator=is_text_generator)

    @cached_property
    def file(self) -> Path | None:
        """`path` if it is an existing file, else None."""
        return self.path if self.path and self.path.is_file() else None

    @cached_property
    def header(self) -> bytes:
        """The first 64 bytes of `file`; empty if there is no file."""
        if self.file is None:
            return b""
        with self.file.open("rb") as stream:
            return stream.read(_HEADER_SIZE)

    @cached_property
    def archive_names(self) -> tuple[str, ...]:
        """The names of the entries in `file` if it is a ZIP archive; otherwise empty."""
        if not (self.file and self.header.startswith(b"PK") and zipfile.is_zipfile(self.file)):
            return ()
        with zipfile.ZipFile(self.file) as archive:
            return tuple(archive.namelist())


@dataclass(frozen=True, kw_only=True)
class LoadOptions:
    """How a model is to be loaded.

    Attributes:
        trust_pickle: Whether code from the model's files may be run. See `require_trust`.
        purpose: "audit" needs the schema and the trainer. "serving", for the guard's commands, needs no trainer.
            "reference", for a model that the user's training function returned, needs only predictions and classes.
            An adapter may ignore it.
        language: The plan's `[language]` section, if it has one.
        thread_count: The CPU threads that a language model may use. Any other model uses one.
        architecture: For a source of weights only: a torch module, a function that builds one, or its `FILE.py:NAME`.
        recipe: The plan's `[recipe]`. A Hugging Face classifier reads its base model and its token limit from it.
    """

    trust_pickle: bool = False
    purpose: Literal["audit", "serving", "reference"] = "audit"
    language: LanguageConfig | None = None
    thread_count: int = 1
    architecture: Any = None
    recipe: RecipeConfig | None = None

    def require_trust(self, reason: str, *, alternative: str | None = None) -> None:
        """Raise InputError unless `trust_pickle` is set. Call this before loading a format that can run code.

        Args:
            reason: Why trust is needed, such as "model.pkl is a pickle".
            alternative: What the user can do instead, such as "save the model with skops".
        """
        if not self.trust_pickle:
            fix = "If you trust it, add --trust-pickle (in Python, trust_pickle=True)"
            if alternative:
                fix += f"; or {alternative}"
            raise InputError(f"{reason}, so loading it runs its code. {fix}.")


class ModelAdapter(ABC):
    """Loads one library's models. Register a subclass in the entry point group `modelassay.adapters`, under its `name`.

    The adapter's module is imported for the models of other libraries too, so it must import its framework only in
    `load_target`.

    Attributes:
        name: The stable identifier, which is also the name of the entry point.
        order: Among the built-in adapters, and among those of other packages, the lowest is asked first.
        is_fallback: Whether a built-in adapter is generic, and so is asked after those of other packages.
    """

    name: ClassVar[str]
    order: ClassVar[int] = 100
    is_fallback: ClassVar[bool] = False

    @abstractmethod
    def can_load(self, source: ModelSource) -> bool:
        """Return whether `source` is a model of this library. This must import no framework and run no model code."""

    @abstractmethod
    def load_target(self, source: ModelSource, options: LoadOptions) -> Target | BlackBox:
        """Load a source that `can_load` accepts, without modifying `source.model`.

        Returns:
            A `Target` if the model declares its classes and the type of its outputs; otherwise a `BlackBox`, for
            which the audit infers both from the records.

        Raises:
            InputError: The model cannot be used. The message names the fix.
        """

    def is_language_model(self, source: ModelSource) -> bool:
        """Return whether a source that `can_load` accepts is known to be a language model, without loading it."""
        return False


@dataclass(frozen=True, kw_only=True)
class LoadedModel:
    """What an adapter knows about a model, whether it is a `Target` or a `BlackBox`.

    Attributes:
        description: A short name for reports, such as "RandomForestClassifier in a Pipeline".
        schema: What the model declares about its input and its classes.
        libraries: The imported top-level packages whose `__version__` a report records.
        model_object: The model as it was given or loaded; None for an endpoint or saved predictions.
        capabilities: Objects that `Target.get_capability` offers in addition to the predictor.
        diagnostics: Findings about the model itself, such as stored training records.
        parameter_count: The number of weights of a neural network; 0 for any other model.
        is_queryable: False for saved predictions, which cover only the given records.
        may_change: True for a function or an endpoint, whose results must not be cached between audits.
    """

    description: str
    schema: Schema = field(default_factory=Schema)
    libraries: tuple[str, ...] = ()
    model_object: Any = None
    capabilities: tuple[object, ...] = ()
    diagnostics: tuple[Diagnostic, ...] = ()
    parameter_count: int = 0
    is_queryable: bool = True
    may_change: bool = False


@dataclass(frozen=True, kw_only=True)
class Target(LoadedModel):
    """The model under audit. A failed prediction raises InputError.

    Attributes:
        predictor: The model. A classifier's score columns and labels follow `schema.classes`.
        output_type: The most informative output that the model exposes.
        trainer: Trains new models as this one was trained; None if that is unknown.
        weighting: From the plan's `sample_weight`. Proxy trainers apply it too.
        is_booster: True for a LightGBM or XGBoost model, whose proxies must be boosters too.
        predicts_argmax: False if a predicted label can differ from the most probable class, as with a tuned threshold.
        augmentation: The image augmentations that the plan's recipe declares.
        reference_models: The plan's `reference_model` checkpoints, by display name.
    """

    predictor: Predictor | TextGenerator
    output_type: OutputType
    trainer: Trainer[Any] | None = None
    weighting: Weighting = field(default_factory=Weighting)
    is_booster: bool = False
    predicts_argmax: bool = True
    augmentation: tuple[Augmentation, ...] = ()
    reference_models: Mapping[str, Any] = field(default_factory=dict)

    @property
    def is_costly_to_train(self) -> bool:
        """Whether one fit is so slow that an audit trains few reference models, and does not search for a trainer."""
        return self.parameter_count > _MAX_SMALL_PARAMETER_COUNT

    @property
    def is_predictor(self) -> bool:
        """Whether the model is a classifier or a regressor."""
        return isinstance(self.predictor, Predictor)

    def get_capability[T](self, capability: Callable[..., T]) -> T | None:
        """Return the object that implements the protocol or class `capability`, or None."""
        providers: tuple[Any, ...] = (self.predictor, *self.capabilities)
        return next((provider for provider in providers if isinstance(provider, cast("Any", capability))), None)

    def require_capability[T](self, capability: Callable[..., T]) -> T:
        """Return `get_capability(capability)`; raise InputError if the target lacks it."""
        if (provider := self.get_capability(capability)) is None:
            raise InputError(f"This step needs a {capability.__name__}, which the model ({self.description}) is not.")
        return provider

    def predict_scores(self, records: Records) -> Floats:
        """Return probabilities, one column for each of `records.spec.classes`, or a regressor's values."""
        return self._run_prediction(self.require_capability(Predictor).predict_scores, records)

    def predict_labels(self, records: Records) -> NDArray[Any]:
        """Return the final predictions, encoded like `records.labels`."""
        return self._run_prediction(self.require_capability(Predictor).predict_labels, records)

    def compute_negative_mse(self, records: Records) -> float:
        """Return minus the mean squared error, or -inf if the model rejects `records`.

        A classifier's error is one minus the probability of the true class.
        """
        try:
            scores = self.predict_scores(records)
        except InputError:
            return -np.inf
        errors = scores - records.labels if scores.ndim == 1 else 1 - scores[np.arange(len(records)), records.labels]
        return -float(np.square(errors).mean())

    def _run_prediction(self, predict: Callable[[Records], NDArray[Any]], records: Records) -> NDArray[Any]:
        is_thread_safe = self.trainer is not None and self.trainer.resources.is_thread_safe
        with wrap_prediction_errors(), nullcontext() if is_thread_safe else _PREDICTION_LOCK:
            outputs = predict(records)
        if getattr(outputs, "dtype", np.dtype(object)).kind not in "biuf":
            raise InputError(
                f"The adapter's {getattr(predict, '__name__', 'predictor')} must return a numeric NumPy array; "
                "a label is an index into records.spec.classes."
            )
        if not np.isfinite(outputs).all():
            raise InputError("The model returns NaN or infinity for some records. Check them for missing values.")
        return outputs


@contextmanager
def wrap_prediction_errors() -> Iterator[None]:
    """Convert any exception of the user's model into an InputError."""
    try:
        yield
    except ModelAssayError:
        raise
    except Exception as error:  # the user's model may raise anything
        raise InputError(
            f"The model cannot predict on these records ({format_exception(error)}). "
            "Pass them in the format that it was trained on, or put the preprocessing inside the model."
        ) from error
