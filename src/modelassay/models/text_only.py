"""A language model that exposes only the text of its responses, such as a function or an endpoint."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from modelassay.data.records import Records
from modelassay.data.texts import get_prompts
from modelassay.models.base import Target


class TextOnlyModel:
    """A `TextGenerator` that caches the response to each distinct prompt.

    Args:
        generate: Returns one response for each prompt in a list.
        description: A short name for reports.
    """

    def __init__(self, generate: Callable[[list[str]], list[str]], description: str) -> None:
        self._generate = generate
        self._description = description
        self._responses: dict[str, str] = {}

    def generate_responses(self, records: Records) -> NDArray[Any]:
        """Return the response to each record's prompt, without surrounding whitespace."""
        prompts = get_prompts(records)
        if uncached_prompts := [prompt for prompt in dict.fromkeys(prompts) if prompt not in self._responses]:
            self._responses.update(zip(uncached_prompts, self._generate(uncached_prompts), strict=True))
        return np.array([self._responses[prompt].strip() for prompt in prompts], dtype=object)

    def to_target(self) -> Target:
        """Return the target for this model."""
        return Target(predictor=self, output_type="text", description=self._description)
