"""What a Hugging Face classifier offers to the loading steps of an audit. This module imports no framework."""

from dataclasses import dataclass


@dataclass(frozen=True)
class TokenizedInput:
    """Marks a model that takes a text, a pair of texts or token IDs, and does not name their columns."""

    output_names: tuple[str, ...] = ()
    """The labels of a multi-label head, which are the default names of the label columns."""
