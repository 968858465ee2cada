"""The configuration of a language model audit."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from modelassay.clients.config import ChatConfig, HttpConfig
from modelassay.core.fields import NonEmptyString
from modelassay.core.frozen import FrozenModel
from modelassay.training.config import RecipeConfig

_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")
_FILE_SUFFIX = re.compile(r"\.[a-z]\w*$")


class DistillationConfig(FrozenModel):
    """How an extraction attacker fine-tunes its student models, with AdamW and a linearly decaying learning rate."""

    epochs: int = Field(default=3, ge=1)
    """The number of passes over the target's responses."""
    batch_size: int = Field(default=8, ge=1)
    """The number of records in a batch."""
    learning_rate: float = Field(default=5e-4, gt=0)
    """The initial learning rate. The default suits small models."""

    def to_recipe(self) -> RecipeConfig:
        """Return the equivalent training recipe."""
        return RecipeConfig.model_validate({**dict(self), "optimizer": "adamw", "schedule": "linear"})


class LanguageConfig(FrozenModel):
    """The settings of a language model audit.

    A model is a directory or a hub name; in Python also a pair `(model, tokenizer)` or a pipeline.
    """

    prompt: NonEmptyString | None = None
    """The column of prompts. By default `prompt`, if there is such a column."""
    max_tokens: int | None = Field(default=None, ge=4)
    """The length in tokens to which training truncated a prompt and its text together; for a sequence-to-sequence
    model, each of them. By default 1,024, or the model's context length if that is less."""
    chat_template: bool = True
    """Whether prompts are formatted by the tokenizer's chat template. Set it to false if training did not use the
    template, or the prompts already include it."""
    reference: Any = None
    """A reference model that was trained on neither the members nor the non-members."""
    students: tuple[Any, ...] = ()
    """Public models that an extraction attacker could start from. By default `recipe.start`. Without any, the
    extraction check is not run."""
    distillation: DistillationConfig = DistillationConfig()
    """How the attacker fine-tunes the students."""
    metric: Literal["rouge_l", "exact"] | Callable[[str, str], float] = "rouge_l"
    """How a response is scored against the ground truth. In Python also a function of those two, from 0 to 1."""
    new_tokens: int = Field(default=64, ge=1)
    """The maximum number of tokens in a response of a local model or a student. Decoding does not sample."""
    benchmark_records: int = Field(default=500, ge=20)
    """The maximum number of prompts on which the target and its surrogate are compared."""
    http: HttpConfig | None = None
    """An HTTP endpoint that returns text, in place of the model."""
    chat: ChatConfig | None = None
    """A chat completions endpoint, in place of the model."""
    timeout: float = Field(default=60, gt=0)
    """The limit of one request to the endpoint, in seconds."""
    retries: int = Field(default=3, ge=0, le=20)
    """The maximum number of retries after a transient failure of the endpoint."""
    concurrency: int = Field(default=4, ge=1, le=512)
    """The maximum number of concurrent requests to the endpoint."""

    @field_validator("students", mode="before")
    @classmethod
    def _wrap_single_student(cls, value: Any) -> Any:
        is_pair = isinstance(value, tuple) and len(value) == 2 and hasattr(value[0], "generate")
        return value if isinstance(value, list | tuple) and not is_pair else [value]

    @model_validator(mode="after")
    def _validate_endpoint(self) -> Self:
        if self.http and self.chat:
            raise ValueError("give http or chat, not both")
        return self


def is_hub_name(name: str, directory: Path = Path()) -> bool:
    """Return whether `name` has the form "owner/model", and cannot be a mistyped path relative to `directory`.

    A mistyped path must not be sent to the hub.
    """
    owner = name.partition("/")[0]
    is_file_name = _FILE_SUFFIX.search(name) and owner != "timm"  # its names end in a tag, such as .a1_in1k
    return bool(_HUB_NAME.fullmatch(name)) and not is_file_name and not (directory / owner).exists()


def get_short_name(model: Any) -> str | None:
    """Return a hub name, or the last component of a path; None for an object."""
    if not isinstance(model, str | Path):
        return None
    name = Path(model).as_posix()
    return name if is_hub_name(name) else Path(model).absolute().name
