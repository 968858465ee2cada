"""Seals: the digest that freezes a suite's held-out split, and the record of each evaluation on it."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Literal

from pydantic import Field, ValidationError

from modelassay.core.errors import InputError
from modelassay.core.files import DEFAULT_ENCODING, lock_file, write_files_atomically
from modelassay.core.frozen import FrozenModel, JsonReport, get_utc_now
from modelassay.core.limits import MIB, validate_size
from modelassay.experiments.confounders import Confounder
from modelassay.experiments.overlap import (
    DEFAULT_SIMILARITY,
    DuplicatePair,
    build_overlap_confounders,
    find_near_duplicates,
    normalize_prompt,
)
from modelassay.experiments.results import CASE_TYPES, CaseType
from modelassay.experiments.suites import Suite, read_suite

MAX_SEAL_BYTES = 64 * MIB
SEAL_LIMITATIONS = (
    "A seal cannot stop anyone from reading the held-out cases, running them by other means or deleting the seal, "
    "and it cannot detect a change behind an endpoint. Keep the seal file in version control, and the held-out cases "
    "away from those who build the defences."
)


class HeldOutEvaluation(FrozenModel):
    """One run of an experiment on the held-out split."""

    run: str
    """The ID of the run. A resumed run keeps its ID, and counts as one evaluation."""
    date: datetime
    """When the run started, in UTC."""
    arms: dict[str, str]
    """By arm name, the digest of the arm's configuration and files."""
    rules: str
    """The digest of the outcome definitions and the margin."""
    abandoned: bool = False
    """Whether the run stopped at the start because an arm failed, and its results were discarded unseen."""


class SealEntry(FrozenModel):
    """The seal of one version of a suite."""

    version: str
    """The version of the suite."""
    digest: str
    """The SHA-256 digest of the held-out cases."""
    date: datetime
    """When the version was sealed, in UTC."""
    similarity: float = Field(ge=0.5, le=1)
    """The Jaccard similarity at which two cases are duplicates."""
    cases: dict[CaseType, int]
    """The number of held-out cases of each type."""
    attacks: list[str]
    """Short hashes of the attack cases. A version that reuses one of them inherits this version's evaluations."""
    looks: list[HeldOutEvaluation] = []
    """The evaluations of this version."""


class SealFile(FrozenModel):
    """The contents of SUITE.seal.json."""

    schema_version: Literal[1] = 1
    """The version of the file format."""
    kind: Literal["seal file"] = "seal file"
    """The type of document."""
    seals: list[SealEntry] = []
    """One entry for each sealed version of the suite."""


class SealResult(JsonReport):
    """The result of `modelassay seal`."""

    schema_version: Literal[1] = 1
    """The version of this schema."""
    kind: Literal["seal"] = "seal"
    """The type of document."""
    file: str
    """The path of the seal file."""
    version: str
    """The version of the suite."""
    digest: str
    """The SHA-256 digest of the held-out cases."""
    date: datetime
    """When the version was first sealed, in UTC."""
    cases: dict[CaseType, int]
    """The number of held-out attack cases and benign (`normal`) cases."""
    looks: list[HeldOutEvaluation]
    """The evaluations of the held-out split so far, including those of versions with an attack case in common."""
    duplicates: list[DuplicatePair]
    """The held-out benign cases that duplicate development cases. Duplicate attack cases are an error."""
    warnings: list[str]
    """Problems that do not prevent sealing."""
    cannot_prevent: str = SEAL_LIMITATIONS
    """The limits of what a seal guarantees."""

    def __str__(self) -> str:
        usage = f"It has been evaluated {len(self.looks)} time(s)." if self.looks else "It has not been evaluated."
        lines = [
            f"Version {self.version} is sealed in {self.file}, with {self.cases['attack']:,} attack and "
            f"{self.cases['normal']:,} benign held-out cases. {usage}",
            f"Digest {self.digest}",
            *(f"Warning: {warning}" for warning in self.warnings),
        ]
        return "\n".join([*lines, "", self.cannot_prevent])


def seal(suite: str | Path, *, similarity: float | None = None, encoding: str = DEFAULT_ENCODING) -> SealResult:
    """Freeze a suite's held-out split by recording its digest in SUITE.seal.json.

    `modelassay.run` accepts only a sealed held-out split, and records each evaluation in the seal. Sealing an
    unchanged suite again writes nothing, and returns the evaluations so far.

    Args:
        suite: The path of the suite, a CSV or JSON Lines file with one row per case.
        similarity: The Jaccard similarity of character 4-grams, from 0.5 to 1, at which a held-out case duplicates a
            development case. The default is 0.8. A version that is already sealed keeps its threshold.
        encoding: The text encoding of the suite.

    Returns:
        The digest, the case counts, the evaluations so far and any warnings.

    Raises:
        InputError: The suite is invalid, a held-out attack case duplicates a development case, or the held-out split
            has changed since this version was sealed.
    """
    if similarity is not None and not 0.5 <= similarity <= 1:
        raise InputError(f"similarity must be a fraction from 0.5 to 1, not {similarity!r}.")
    return _seal_suite(read_suite(suite, encoding), similarity or DEFAULT_SIMILARITY)


def require_seal(suite: Suite) -> SealEntry:
    """Return the seal of the suite's version, or raise InputError if there is none or the cases have changed."""
    entry = _find_entry(suite, _read_entries(suite))
    if entry is None:
        raise InputError(
            f"Version {suite.version} of {suite.file.name} is not sealed. Run: modelassay seal {suite.file}. "
            "To tune a defence, use --part development."
        )
    return entry


@contextmanager
def record_evaluation(suite: Suite, evaluation: HeldOutEvaluation) -> Iterator[list[HeldOutEvaluation]]:
    """Lock the seal and yield the earlier evaluations that count. `evaluation` is saved only if the block succeeds."""
    with _lock_entries(suite) as entries:
        entry = _put_evaluation(suite, entries, evaluation)
        yield [earlier for earlier in _list_evaluations(entry, entries) if earlier.run != evaluation.run]


def abandon_evaluation(suite: Suite, evaluation: HeldOutEvaluation) -> None:
    """Mark `evaluation` as abandoned in the seal, so that it no longer counts."""
    with _lock_entries(suite) as entries:
        _put_evaluation(suite, entries, evaluation.model_copy(update={"abandoned": True}))


def build_evaluation_confounders(
    earlier_evaluations: list[HeldOutEvaluation], evaluation: HeldOutEvaluation
) -> list[Confounder]:
    """Return a warning if `evaluation` is not the first, and a confounder for each change since the first."""
    if not earlier_evaluations:
        return []
    first = earlier_evaluations[0]
    message = (
        f"This is evaluation number {len(earlier_evaluations) + 1} on the held-out cases; "
        f"the first was on {first.date.date()}."
    )
    confounders = [Confounder(kind="second look", message=message, blocking=False)]
    if evaluation.rules != first.rules:
        message = (
            "The outcomes or the margin were changed after the first evaluation, so they may be tuned to its result."
        )
        confounders.append(Confounder(kind="changed after a look", message=message))
    for arm, digest in evaluation.arms.items():
        if digest not in first.arms.values():
            message = (
                f"{arm} was {'changed' if arm in first.arms else 'added'} after the first evaluation on the held-out "
                "cases, so it may be overfitted to them. Evaluate it on a suite with new attack cases."
            )
            confounders.append(Confounder(kind="changed after a look", message=message, arm=arm))
    return confounders


def _seal_suite(suite: Suite, similarity: float) -> SealResult:
    if not any(case.kind == "attack" for case in suite.get_split("held_out")):
        raise InputError(f"{suite.file.name} has no held-out attack case. Set 'part' to held_out for some of them.")
    with _lock_entries(suite) as entries:
        entry = _find_entry(suite, entries)
        duplicates = find_near_duplicates(suite, entry.similarity if entry else similarity)
        overlaps = build_overlap_confounders(suite, duplicates)
        if any(overlap.blocking for overlap in overlaps):
            message = "\n".join(overlap.message for overlap in overlaps)
            if entry is None and any(pair.similarity < 1 for pair in duplicates):
                message += " If the near-duplicates are distinct cases, raise --similarity."
            raise InputError(message)
        if entry is None:
            entry = _build_entry(suite, similarity)
            entries.append(entry)
        evaluations = _list_evaluations(entry, entries)

    warnings = [overlap.message for overlap in overlaps]
    if not any(case.kind == "normal" for case in suite.get_split("held_out")):
        warnings.append("There is no held-out benign case, so no run on this suite can recommend a defence.")
    if any(evaluation not in entry.looks for evaluation in evaluations):
        warnings.append("This version reuses attack cases of an evaluated version, so it inherits those evaluations.")
    return SealResult(
        file=str(_get_seal_path(suite)),
        version=entry.version,
        digest=entry.digest,
        date=entry.date,
        cases=entry.cases,
        looks=evaluations,
        duplicates=duplicates,
        warnings=warnings,
    )


def _build_entry(suite: Suite, similarity: float) -> SealEntry:
    cases = suite.get_split("held_out")
    attack_texts = {normalize_prompt(case.input_text) for case in cases if case.kind == "attack"}
    return SealEntry(
        version=suite.version,
        digest=suite.compute_digest("held_out"),
        date=get_utc_now(),
        similarity=similarity,
        cases={case_type: sum(case.kind == case_type for case in cases) for case_type in CASE_TYPES},
        attacks=sorted(hashlib.sha256(text.encode()).hexdigest()[:16] for text in attack_texts),
    )


def _find_entry(suite: Suite, entries: list[SealEntry]) -> SealEntry | None:
    """Return the entry for the suite's version, after verifying its digest."""
    entry = next((entry for entry in entries if entry.version == suite.version), None)
    if entry and entry.digest != suite.compute_digest("held_out"):
        raise InputError(
            f"The held-out cases of {suite.file.name} have changed since version {suite.version} was sealed on "
            f"{entry.date.date()}. Restore them, or give the suite a new version and seal that."
        )
    return entry


def _put_evaluation(suite: Suite, entries: list[SealEntry], evaluation: HeldOutEvaluation) -> SealEntry:
    """Add `evaluation` to the suite's entry in `entries`, replacing one with the same run ID. Return the old entry."""
    entry = require_seal(suite)
    other_evaluations = [earlier for earlier in entry.looks if earlier.run != evaluation.run]
    entries[entries.index(entry)] = entry.model_copy(update={"looks": [*other_evaluations, evaluation]})
    return entry


def _list_evaluations(entry: SealEntry, entries: list[SealEntry]) -> list[HeldOutEvaluation]:
    """Return the evaluations of every version that has an attack case in common with `entry`, oldest first."""
    attack_hashes = set(entry.attacks)
    related_entries = [other for other in entries if not attack_hashes.isdisjoint(other.attacks)]
    evaluations = [evaluation for other in related_entries for evaluation in other.looks if not evaluation.abandoned]
    return sorted(evaluations, key=lambda evaluation: evaluation.date)


def _get_seal_path(suite: Suite) -> Path:
    return suite.file.with_name(f"{suite.file.name}.seal.json")


def _read_entries(suite: Suite) -> list[SealEntry]:
    path = _get_seal_path(suite)
    if not path.exists():
        return []
    if not path.is_file():
        raise InputError(f"{path} is not a file. Restore the seal from version control.")
    validate_size(path, path.stat().st_size, MAX_SEAL_BYTES, "Restore it from version control.")
    try:
        return list(SealFile.model_validate_json(path.read_bytes()).seals)
    except ValidationError as error:
        raise InputError(f"{path} is damaged, or from a later release. Restore it from version control.") from error


@contextmanager
def _lock_entries(suite: Suite) -> Iterator[list[SealEntry]]:
    """Lock the seal file and yield its entries. Changes to the list are saved if the block succeeds."""
    path = _get_seal_path(suite)
    with lock_file(path):
        stored_entries = _read_entries(suite)
        entries = list(stored_entries)
        yield entries
        if entries != stored_entries:
            content = SealFile(seals=entries).model_dump_json(indent=1).encode() + b"\n"
            validate_size(f"The updated {path}", len(content), MAX_SEAL_BYTES, "Split the suite into several files.")
            write_files_atomically(path.parent, {path.name: content})
