"""What the audit can request from a target beyond predictions, through `Target.get_capability`.

This module imports no framework, since the report's schema imports it.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, Protocol, Self, runtime_checkable

if TYPE_CHECKING:
    from numpy.typing import NDArray
    from PIL.Image import Image
    from torch import Tensor

    from modelassay.core.arrays import Floats
    from modelassay.data.records import Records
    from modelassay.models.base import LoadOptions, Target
    from modelassay.models.huggingface.config import LanguageConfig
    from modelassay.models.huggingface.tuning import FineTuner
    from modelassay.training.base import Trainer
    from modelassay.training.config import RecipeConfig

OutputType = Literal["probabilities", "margins", "labels", "values", "text", "text and its likelihood"]
"""What a model returns. "margins" are logits."""


@runtime_checkable
class Differentiable(Protocol):
    """A predictor that white-box attacks can differentiate with torch's autograd."""

    def build_input_tensor(self, records: Records) -> Tensor:
        """Return the features of `records` in the model's shape, dtype and device."""

    def compute_logits(self, inputs: Tensor) -> Tensor:
        """Return the logits for `inputs`, with shape (record_count, class_count)."""


@runtime_checkable
class MultiOutputPredictor(Protocol):
    """A predictor of several labels for each record. Its `predict_scores` gives only the primary output."""

    def predict_secondary_outputs(self, records: Records) -> list[tuple[Floats, Records]]:
        """Return each other output's scores, paired with `records` under that output's labels and classes."""


@runtime_checkable
class ImagePreprocessor(Protocol):
    """A model that stores how an image file is converted into its input."""

    def preprocess_image(self, image: Image) -> NDArray[Any]:
        """Return the record for `image`. All records have the same shape."""


@runtime_checkable
class NativePredictor(Protocol):
    """A predictor with outputs that `guard serve` returns unchanged, such as several values for each record."""

    def predict_native(self, records: Records) -> NDArray[Any]:
        """Return the model's predictions, with its own class labels instead of class indices."""


@runtime_checkable
class WeightSource(Protocol):
    """The learned parameters of a model, by which the artifacts check recognizes a copy in another format."""

    def iter_weight_arrays(self) -> Iterator[NDArray[Any]]:
        """Yield the floating-point weights or thresholds that any export of the model must contain."""

    def list_byte_markers(self) -> list[bytes]:
        """Return byte strings that identify a saved copy, for formats without binary weights."""


@runtime_checkable
class TrainerFactory(Protocol):
    """Builds a trainer from the plan's `[recipe]`. A target without one supports only `recipe.train`."""

    def build_trainer(
        self, recipe: RecipeConfig, target: Target, members: Records, options: LoadOptions
    ) -> Trainer[Any]:
        """Return the trainer, or raise InputError. For `recipe.train`, `build_user_trainer` usually serves."""


@runtime_checkable
class RecipeSource(Protocol):
    """A model whose files may record how it was trained, so that it needs no `[recipe]`."""

    def attach_trainer(self, recipe: RecipeConfig, target: Target, members: Records, options: LoadOptions) -> Target:
        """Return `target` with its trainer, if one is known, and a diagnostic. `recipe` overrides the saved values."""


@runtime_checkable
class TextGenerator(Protocol):
    """A model that responds to prompts."""

    def generate_responses(self, records: Records) -> NDArray[Any]:
        """Return the response to each record's prompt."""


@runtime_checkable
class TokenScorer(Protocol):
    """A language model whose token probabilities are available."""

    @property
    def digest(self) -> str:
        """A digest of its weights."""

    def compute_text_statistics(self, records: Records) -> Floats:
        """Return one row of likelihood statistics for each record's text."""


@runtime_checkable
class TokenizingGenerator(TextGenerator, Protocol):
    """A text generator whose tokenizer is available, so that records can be truncated as they were in training."""

    @property
    def context_length(self) -> int:
        """The maximum number of input tokens."""

    @property
    def requires_prompts(self) -> bool:
        """Whether every record needs a prompt, as for a sequence-to-sequence model."""

    @property
    def uses_chat_template(self) -> bool:
        """Whether prompts are formatted by the tokenizer's chat template."""

    def with_record_format(self, *, has_prompts: bool) -> Self:
        """Return a copy that tokenizes records with prompts, or without."""

    def truncate_record(self, prompt: str, text: str, max_tokens: int) -> tuple[str, str]:
        """Return the prompt and the text that remain within `max_tokens`."""


@dataclass(frozen=True, kw_only=True)
class RelatedModels:
    """The other language models that a plan names.

    Attributes:
        config: The plan's `[language]` section.
        baselines: Reference models that need no training, by the name of their attack.
        students: Trainers of the models that an extraction attacker starts from, by display name.
    """

    config: LanguageConfig
    baselines: Mapping[str, TokenScorer]
    students: Mapping[str, FineTuner]
