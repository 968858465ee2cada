"""Detecting overlap between the members and the non-members, and assigning the records to the checks."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from modelassay.core.arrays import Bools, Ints, assign_group_folds, create_rng, sample_groups
from modelassay.core.errors import InputError
from modelassay.core.frozen import Diagnostic
from modelassay.data.records import Records

MIN_RECORD_COUNT = 20
"""The smallest number of distinct records or persons in a split."""
RESPLIT_FOLD_COUNT = 5
"""The number of folds into which the members are divided if there is no usable holdout."""

_MAX_SHARED_PERSON_FRACTION = 0.1
_MAX_NEGLIGIBLE_OVERLAP = 0.01
# The labels seed the random streams: changing one changes every audit's splits.
_HOLDOUT_RNG_LABEL = "holdout"
_ATTACKER_RNG_LABEL = "set aside"


@dataclass(frozen=True)
class Split:
    """Records with the group of each, which resampling must keep together."""

    records: Records
    group_ids: Ints
    """Equal for the records of one person or, without a subject ID column, for identical records."""
    is_distinct: Bools
    """False for a record that occurs, or whose person occurs, among both the members and the non-members."""
    has_persons: bool = False
    """Whether `group_ids` come from a subject ID column."""

    def select_rows(self, selection: Bools | Ints) -> Split:
        """Return the records at an array of indices, or where a mask is true."""
        return Split(
            records=self.records.select_rows(selection),
            group_ids=self.group_ids[selection],
            is_distinct=self.is_distinct[selection],
            has_persons=self.has_persons,
        )


@dataclass(frozen=True)
class Splits:
    """The records of an audit, by their role in the checks."""

    members: Split
    non_members: Split
    attacker: Split
    """The attacker's auxiliary records: the population, or else half of the non-members."""
    held_out: Split
    """The non-members that the attacker does not have."""
    diagnostics: tuple[Diagnostic, ...]
    resplit_members: Split | None = None
    """All the members, if membership must be measured on new splits of them because no holdout is usable."""
    has_non_members: bool = True
    """False if the user passed none. `members` and `non_members` then partition the members, for a retrained model."""


def split_members(members: Records, person: str | None, seed: int) -> Splits:
    """Hold out a random fifth of the members, for an audit without non-members.

    Args:
        members: The training set.
        person: The subject ID column, whose groups stay together, or None.
        seed: The audit's seed.

    Raises:
        InputError: There are too few distinct members or persons.
    """
    [group_ids] = _assign_ids([_get_person_keys(members, person, 0) if person else members.fingerprints])
    min_group_count = RESPLIT_FOLD_COUNT * MIN_RECORD_COUNT
    if group_ids.max() + 1 < min_group_count:
        raise InputError(
            f"An audit without non-members needs at least {min_group_count} different "
            f"{'persons' if person else 'members'}, but there are {group_ids.max() + 1}. "
            "Pass more, or pass --non-members."
        )
    all_members = Split(members, group_ids, np.ones(len(members), dtype=bool), has_persons=bool(person))
    is_holdout = assign_group_folds(group_ids, RESPLIT_FOLD_COUNT, create_rng(seed, _HOLDOUT_RNG_LABEL)) == 0
    holdout = all_members.select_rows(is_holdout)
    is_attacker = _sample_attacker_mask(holdout, seed)
    return Splits(
        members=all_members.select_rows(~is_holdout),
        non_members=holdout,
        attacker=holdout.select_rows(is_attacker),
        held_out=holdout.select_rows(~is_attacker),
        diagnostics=(),
        resplit_members=all_members,
        has_non_members=False,
    )


def split_records(
    members: Records, non_members: Records, population: Records | None, person: str | None, seed: int
) -> Splits:
    """Mark the records that are both members and non-members, and select the attacker's records.

    Args:
        members: The training set.
        non_members: Records from the same distribution that the model was not trained on.
        population: The attacker's auxiliary records. If None or too small, half of the non-members replace them.
        person: The subject ID column, whose groups stay together, or None.
        seed: The audit's seed.

    Raises:
        InputError: Too few distinct members or non-members remain.
    """
    datasets = [members, non_members, population] if population else [members, non_members]
    record_ids = group_ids = _assign_ids([records.fingerprints for records in datasets])
    if person:
        person_keys = [_get_person_keys(records, person, index) for index, records in enumerate(datasets)]
        group_ids = _assign_ids(person_keys)
    is_duplicate, is_shared_group = _mark_overlap(record_ids), _mark_overlap(group_ids)
    member_split, non_member_split, *population_splits = (
        Split(records, group_ids[index], ~is_duplicate[index] & ~is_shared_group[index], has_persons=bool(person))
        for index, records in enumerate(datasets)
    )

    # Excluding many shared persons would leave mostly those with few records, who are the least exposed.
    is_shared_person = is_shared_group[1] & ~is_duplicate[1]
    resplit_members = None
    if person and is_shared_person.mean() > _MAX_SHARED_PERSON_FRACTION:
        diagnostics = [_build_shared_person_diagnostic(is_shared_person, person)]
        resplit_members = replace(member_split, is_distinct=np.ones(len(members), dtype=bool))
        member_split = replace(member_split, is_distinct=~is_duplicate[0])
        non_member_split = replace(non_member_split, is_distinct=~is_duplicate[1])
    else:
        _validate_distinct_count(member_split, "members")
        _validate_distinct_count(non_member_split, "non-members")
        diagnostics = [_check_overlap(member_split, non_member_split)]

    attacker, held_out = None, non_member_split
    if population_splits:
        is_audited = np.isin(record_ids[2], np.concatenate(record_ids[:2])) & ~is_duplicate[2]
        if person:
            is_audited |= np.isin(group_ids[2], np.concatenate(group_ids[:2]))
        is_usable = int((~is_audited & ~is_duplicate[2]).sum()) >= MIN_RECORD_COUNT
        diagnostics.append(_build_population_diagnostic(int(is_audited.sum()), is_usable=is_usable))
        if is_usable:
            attacker = population_splits[0].select_rows(~is_audited)
    if attacker is None:
        is_attacker = _sample_attacker_mask(non_member_split, seed)
        attacker, held_out = non_member_split.select_rows(is_attacker), non_member_split.select_rows(~is_attacker)
    return Splits(
        members=member_split,
        non_members=non_member_split,
        attacker=attacker,
        held_out=held_out,
        diagnostics=tuple(diagnostics),
        resplit_members=resplit_members,
    )


def _sample_attacker_mask(non_members: Split, seed: int) -> Bools:
    return sample_groups(non_members.group_ids, len(non_members.records) // 2, create_rng(seed, _ATTACKER_RNG_LABEL))


def _assign_ids(keys: Sequence[NDArray[Any]]) -> list[Ints]:
    """Replace each array of `keys` by integer IDs that are consistent across the arrays."""
    ids = pd.factorize(np.concatenate(keys))[0].astype(np.int64)
    return np.split(ids, np.cumsum([len(array) for array in keys])[:-1])


def _mark_overlap(ids: Sequence[Ints]) -> list[Bools]:
    """For each array of `ids`, mark the IDs that occur in both `ids[0]` (members) and `ids[1]` (non-members)."""
    id_count = sum(map(len, ids))
    is_shared = (np.bincount(ids[0], minlength=id_count) > 0) & (np.bincount(ids[1], minlength=id_count) > 0)
    return [is_shared[array] for array in ids]


def _get_person_keys(records: Records, person: str, dataset_index: int) -> NDArray[Any]:
    """Return the subject IDs as strings, so that 7, 7.0 and "7" are equal. A record without one gets a unique key."""
    values = records.get_column(person)
    ids = (
        str(value).strip().removesuffix(".0") if is_present else ""
        for value, is_present in zip(values.tolist(), values.notna().tolist(), strict=True)
    )
    keys = (
        person_id or f"\0{dataset_index} {row_number}"
        for person_id, row_number in zip(ids, records.row_numbers.tolist(), strict=True)
    )
    return np.fromiter(keys, object, len(values))


def _describe_overlap(split: Split) -> str:
    description = "are identical to a record in the other split"
    return f"{description}, or belong to a person in it" if split.has_persons else description


def _validate_distinct_count(split: Split, role: str) -> None:
    record_count, distinct_count = len(split.records), int(split.is_distinct.sum())
    if distinct_count == 0 or distinct_count < MIN_RECORD_COUNT <= record_count:
        raise InputError(
            f"The members and non-members are the same records: {record_count - distinct_count:,} of the "
            f"{record_count:,} {role} {_describe_overlap(split)}. "
            "Pass as non-members records that the model was not trained on, or omit the non-members."
        )
    group_count = np.count_nonzero(np.bincount(split.group_ids[split.is_distinct]))
    if group_count < MIN_RECORD_COUNT:
        raise InputError(
            f"An audit needs at least {MIN_RECORD_COUNT} different {role}, but there are {group_count}. Pass more."
        )


def _check_overlap(members: Split, non_members: Split) -> Diagnostic:
    member_count, non_member_count = (int((~split.is_distinct).sum()) for split in (members, non_members))
    overlap_count = member_count + non_member_count
    if not overlap_count:
        return Diagnostic(name="overlap", passed=True, message="No record is both a member and a non-member.")
    message = (
        f"{member_count:,} members and {non_member_count:,} non-members {_describe_overlap(members)}. No attack can "
        "distinguish them, so they were left out of the membership metrics, where they would make the model look safer."
    )
    is_negligible = overlap_count < _MAX_NEGLIGIBLE_OVERLAP * (len(members.records) + len(non_members.records))
    return Diagnostic(name="overlap", passed=is_negligible, message=message)


def _build_shared_person_diagnostic(is_shared: Bools, person: str) -> Diagnostic:
    message = (
        f"{is_shared.sum():,} of the {len(is_shared):,} non-members belong to a person ({person!r}) who is among the "
        "members too, so the records were split by row and not by person. Membership was therefore measured on models "
        "that were retrained on a random 80% of the persons. That measures the training recipe on these records."
    )
    return Diagnostic(id="shared_persons", name="overlap", passed=False, message=message)


def _build_population_diagnostic(audited_count: int, *, is_usable: bool) -> Diagnostic:
    message = "The population holds no audited record."
    if audited_count:
        message = f"{audited_count:,} population records are among the audited ones and were left out."
    if not is_usable:
        message += " It is too small to use, so the attacker's records were sampled from the non-members."
    return Diagnostic(name="population", passed=is_usable, message=message)
