"""Perturbing a text column with word-level edits."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from sklearn.feature_extraction.text import CountVectorizer

from modelassay.checks.features import replace_columns
from modelassay.core.arrays import Ints
from modelassay.data.records import Records

_NO_EDIT, _DELETE, _MISSPELL, _REPLACE, _INSERT = range(5)
_OPERATION_PROBABILITIES = (0, 0.1, 0.05, 0.6, 0.25)
_RESAMPLING_MASKS = np.array([[1, 1, 1], [1, 1, 0], [0, 0, 1]], dtype=bool)
"""Which of an edit's three fields to resample. Resampling only some keeps a good word index or a good substitute."""
_MAX_SUBSTITUTE_COUNT = 500
_MAX_WORD_INDEX = 2**30


@dataclass(frozen=True, kw_only=True)
class TextSpace:
    """Word edits. A perturbation has shape (record_count, max_edit_count, 3).

    Each edit is an operation, a word index (modulo the text's length), and an index into the substitution words.

    Attributes:
        column: The text column.
        max_edit_count: The number of edits allowed in one text.
        substitution_words: For each true class, the words that are the strongest evidence against it, in order.
    """

    column: str
    max_edit_count: int
    substitution_words: Sequence[Sequence[str]]

    @property
    def description(self) -> str:
        """The budget, as the report states it."""
        return f"{self.max_edit_count} of a text's words added, removed, replaced or misspelt"

    def create_identity(self, record_count: int) -> Ints:
        """Return a perturbation without edits."""
        return np.full((record_count, self.max_edit_count, 3), _NO_EDIT)

    def sample_neighbor(self, records: Records, perturbation: Ints, progress: float, rng: np.random.Generator) -> Ints:
        """Resample all or part of one edit per record. Substitution words are drawn log-uniformly by rank."""
        record_count = len(perturbation)
        ranks = ((len(self.substitution_words[0]) + 1) ** rng.random(record_count)).astype(int) - 1
        operations = rng.choice(len(_OPERATION_PROBABILITIES), record_count, p=_OPERATION_PROBABILITIES)
        new_edits = np.column_stack([operations, rng.integers(_MAX_WORD_INDEX, size=record_count), ranks])
        rows, edit_indices = np.arange(record_count), rng.integers(self.max_edit_count, size=record_count)
        old_edits = perturbation[rows, edit_indices]
        is_resampled = _RESAMPLING_MASKS[rng.integers(len(_RESAMPLING_MASKS), size=record_count)]
        neighbor = perturbation.copy()
        neighbor[rows, edit_indices] = np.where(is_resampled | (old_edits[:, :1] == _NO_EDIT), new_edits, old_edits)
        return neighbor

    def apply_perturbation(self, records: Records, perturbation: Ints) -> Records:
        """Return a copy of `records` with the edited texts. A missing text stays missing."""
        rows = zip(records.get_column(self.column).tolist(), records.labels, perturbation.tolist(), strict=True)
        texts = [
            _apply_edits(text, edits, self.substitution_words[label]) if isinstance(text, str) else text
            for text, label, edits in rows
        ]
        return replace_columns(records, {self.column: texts})


def rank_substitution_words(members: Records, column: str) -> list[list[str]]:
    """Return, for each class, the words of `column` with the highest log-odds z-score for the other classes."""
    vectorizer = CountVectorizer(binary=True, max_features=50_000, token_pattern=r"\w+")
    # The extra document keeps the vocabulary non-empty.
    occurrences = vectorizer.fit_transform([*members.get_column(column).fillna(""), "word"])[:-1]
    vocabulary, total_counts = vectorizer.get_feature_names_out(), np.asarray(occurrences.sum(axis=0)).ravel()
    words_by_class = []
    for label in range(len(members.spec.classes or ())):
        is_in_class = members.labels == label
        # Both counts have add-one smoothing.
        class_counts = np.asarray(occurrences[is_in_class].sum(axis=0)).ravel() + 1
        other_counts = total_counts - class_counts + 2
        log_odds = np.log(other_counts / (np.sum(~is_in_class) + 2)) - np.log(class_counts / (is_in_class.sum() + 2))
        order = np.argsort(-log_odds / np.sqrt(1 / class_counts + 1 / other_counts), kind="stable")
        words_by_class.append(vocabulary[order[:_MAX_SUBSTITUTE_COUNT]].tolist())
    return words_by_class


def _apply_edits(text: str, edits: list[list[int]], substitution_words: Sequence[str]) -> str:
    tokens = re.split(r"(\S+)", text)  # words are at the odd indices, and whitespace is kept at the even ones
    word_count = len(tokens) // 2
    for operation, word_index, rank in edits:
        token_index = 2 * (word_index % word_count) + 1 if word_count else 0
        if operation == _INSERT:
            tokens[max(0, token_index - 1)] += f"{substitution_words[rank]} "
        elif operation == _MISSPELL:  # double the middle character
            word, middle = tokens[token_index], len(tokens[token_index]) // 2
            tokens[token_index] = word[: middle + 1] + word[middle:]
        elif operation == _REPLACE:
            tokens[token_index] = substitution_words[rank]
        elif operation == _DELETE:
            tokens[token_index] = ""
    return "".join(tokens)
