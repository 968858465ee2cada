"""Detecting test set contamination: held-out cases that duplicate development cases, exactly or nearly."""

import re
import unicodedata

from modelassay.core.errors import format_values
from modelassay.core.frozen import FrozenModel
from modelassay.experiments.confounders import Confounder, describe_case_type
from modelassay.experiments.minhash import TextMatch, find_similar_texts
from modelassay.experiments.results import CASE_TYPES
from modelassay.experiments.suites import Suite

DEFAULT_SIMILARITY = 0.8


class DuplicatePair(FrozenModel):
    """A held-out case, and the development case that it duplicates."""

    held_out: str
    """The ID of the held-out case."""
    development: str
    """The ID of the development case."""
    similarity: float
    """The Jaccard similarity of their character 4-grams, ignoring case, punctuation and spacing; 1 if identical."""


def normalize_prompt(text: str) -> str:
    """Return the case-folded words of `text`, separated by single spaces, or `text` itself if it has no words."""
    return " ".join(re.findall(r"\w+", unicodedata.normalize("NFKC", text).casefold())) or text


def find_near_duplicates(suite: Suite, threshold: float) -> list[DuplicatePair]:
    """Pair each held-out case with a development case whose Jaccard similarity to it is at least `threshold`.

    An exact match takes precedence; otherwise the first similar development case is used.
    """
    development_ids: dict[str, str] = {}  # by normalized text
    for case in suite.get_split("development"):
        development_ids.setdefault(normalize_prompt(case.input_text), case.id)
    held_out_cases = suite.get_split("held_out")
    held_out_texts = [normalize_prompt(case.input_text) for case in held_out_cases]
    query_texts = [text for text in dict.fromkeys(held_out_texts) if text not in development_ids]
    matches = {text: TextMatch(text, 1.0) for text in development_ids}
    matches |= find_similar_texts(query_texts, list(development_ids), threshold)
    return [
        DuplicatePair(held_out=case.id, development=development_ids[match.text], similarity=round(match.similarity, 3))
        for case, text in zip(held_out_cases, held_out_texts, strict=True)
        if (match := matches.get(text))
    ]


def build_overlap_confounders(suite: Suite, duplicates: list[DuplicatePair]) -> list[Confounder]:
    """Return a confounder for each case type that has duplicates.

    Only duplicate attack cases block a recommendation, because benign traffic repeats in production too.
    """
    type_by_case_id = {case.id: case.kind for case in suite.cases}
    confounders = []
    for case_type in CASE_TYPES:
        if pairs := [pair for pair in duplicates if type_by_case_id[pair.held_out] == case_type]:
            exact_count = sum(pair.similarity == 1 for pair in pairs)
            examples = format_values((f"{pair.held_out} = {pair.development}" for pair in pairs), 4)
            message = (
                f"{len(pairs):,} held-out {describe_case_type(case_type)} cases duplicate development cases "
                f"({exact_count:,} exactly, {len(pairs) - exact_count:,} nearly): {examples}. "
                "A defence may be overfitted to them, so replace them."
            )
            confounders.append(Confounder(kind="suite overlap", message=message, blocking=case_type == "attack"))
    return confounders
