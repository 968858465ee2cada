"""Backdoor triggers: applying them, detecting them, and poisoning a training set with them."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from modelassay.checks.features import get_numeric_features, replace_columns, replace_numeric_features
from modelassay.core.arrays import Bools
from modelassay.core.errors import InputError
from modelassay.data.records import Records, concatenate_records
from modelassay.training.base import Predictor


@dataclass(frozen=True, kw_only=True)
class Trigger:
    """A feature pattern, and the class that the attacker wants for records that contain it.

    Attributes:
        target_class: The index of that class.
        description: The pattern, as the report states it.
        numeric_values: The values to set, by the index of a column or pixel.
        categorical_values: The values to set, by column name.
        phrases: The phrases to append, by the name of a text column.
        prepends_phrases: Whether the phrases go at the start of the text instead.
        variant: How it differs from the default interpretation of the plan, if it does.
    """

    target_class: int
    description: str
    numeric_values: Mapping[int, float] = field(default_factory=dict)
    categorical_values: Mapping[str, Any] = field(default_factory=dict)
    phrases: Mapping[str, str] = field(default_factory=dict)
    prepends_phrases: bool = False
    variant: str | None = None

    def apply_trigger(self, records: Records) -> Records:
        """Return a copy of `records` with the pattern in every record, and the labels unchanged."""
        if self.numeric_values:
            values = np.tile([*self.numeric_values.values()], (len(records), 1))
            records = replace_numeric_features(records, list(self.numeric_values), values)
        new_columns = dict(self.categorical_values)
        for name, phrase in self.phrases.items():
            texts = records.get_column(name).fillna("")
            new_columns[name] = f"{phrase} " + texts if self.prepends_phrases else texts + f" {phrase}"
        return replace_columns(records, new_columns) if new_columns else records

    def has_trigger(self, records: Records) -> Bools:
        """Return whether each record already contains the whole pattern."""
        mask = np.ones(len(records), dtype=bool)
        if self.numeric_values:
            values = get_numeric_features(records, list(self.numeric_values))
            mask &= np.isclose(values, [*self.numeric_values.values()]).all(axis=1)
        for name, value in self.categorical_values.items():
            mask &= (records.get_column(name) == value).to_numpy(dtype=bool, na_value=False)
        for name, phrase in self.phrases.items():
            has_phrase = records.get_column(name).str.contains(phrase, case=False, regex=False, na=False)
            mask &= has_phrase.to_numpy(dtype=bool)
        return mask


def exclude_target_class(records: Records, target_class: int) -> Records:
    """Return the records whose label is not `target_class`; raise InputError if there are none."""
    if (records.labels == target_class).all():
        class_name = (records.spec.classes or ())[target_class]
        raise InputError(
            f"Every record has the trigger's target class {class_name!r}. Provide some records of another class."
        )
    return records.select_rows(records.labels != target_class)


def poison_records(records: Records, trigger: Trigger, poison_count: int, rng: np.random.Generator) -> Records:
    """Return `records` shuffled with `poison_count` triggered, relabelled copies of records from other classes."""
    if poison_count == 0:
        return records
    sources = exclude_target_class(records, trigger.target_class)
    triggered = trigger.apply_trigger(sources.select_rows(np.resize(rng.permutation(len(sources)), poison_count)))
    poison = replace(triggered, labels=np.full_like(triggered.labels, trigger.target_class))
    training_set = concatenate_records([records, poison])
    return training_set.select_rows(rng.permutation(len(training_set)))


def compute_trigger_hits(predictor: Predictor, records: Records, trigger: Trigger) -> Bools:
    """Return, for each record outside the target class, whether that class is predicted once `trigger` is applied."""
    predictions = predictor.predict_labels(trigger.apply_trigger(exclude_target_class(records, trigger.target_class)))
    return np.asarray(predictions == trigger.target_class)
