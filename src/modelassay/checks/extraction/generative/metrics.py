"""Metrics that score a response against a reference response, from 0 to 1."""

import re
from collections.abc import Callable, Iterable

import numpy as np

from modelassay.core.arrays import Floats
from modelassay.core.errors import InputError, format_exception

type TextMetric = Callable[[str, str], float]

_UNSPACED_SCRIPTS = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
_WORD_PATTERN = re.compile(rf"[{_UNSPACED_SCRIPTS}]|[^\W{_UNSPACED_SCRIPTS}]+")
"""In Thai, Japanese and Chinese, each character counts as one word."""


def compute_rouge_l(response: str, reference: str) -> float:
    """Return the F-measure of the longest common subsequence of words (Lin, 2004), ignoring case and punctuation."""
    response_words, reference_words = (_WORD_PATTERN.findall(text.casefold()) for text in (response, reference))
    if not response_words or not reference_words:
        return compute_exact_match(response, reference)
    lcs_lengths = [0] * (len(reference_words) + 1)
    for response_word in response_words:
        previous_lengths = lcs_lengths.copy()
        for end, reference_word in enumerate(reference_words, start=1):
            if response_word == reference_word:
                lcs_lengths[end] = previous_lengths[end - 1] + 1
            else:
                lcs_lengths[end] = max(previous_lengths[end], lcs_lengths[end - 1])
    return 2 * lcs_lengths[-1] / (len(response_words) + len(reference_words))


def compute_exact_match(response: str, reference: str) -> float:
    """Return 1 if the texts are equal apart from whitespace, otherwise 0."""
    return float(response.split() == reference.split())


TEXT_METRICS: dict[str, TextMetric] = {"rouge_l": compute_rouge_l, "exact": compute_exact_match}


def score_responses(metric: TextMetric, responses: Iterable[str], references: Iterable[str]) -> Floats:
    """Return the score of each response against its reference.

    Raises:
        InputError: `metric` raises an exception, or returns a value outside [0, 1].
    """
    hint = "It must take a response and the reference response, and return a score from 0 to 1."
    try:
        scores = np.array([float(metric(*pair)) for pair in zip(responses, references, strict=True)])
    except Exception as error:  # the user's metric may raise anything
        raise InputError(f"language.metric failed ({format_exception(error)}). {hint}") from error
    if len(invalid_scores := scores[~((scores >= 0) & (scores <= 1))]):
        raise InputError(f"language.metric returned {invalid_scores[0]:g}. {hint}")
    return scores
