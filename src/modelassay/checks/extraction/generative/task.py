"""Splitting a task's prompts and ground-truth responses between the attacker and the benchmark."""

from dataclasses import dataclass, replace

import numpy as np

from modelassay.checks.extraction.result import GenerationTaskType
from modelassay.core.arrays import create_rng, sample_groups
from modelassay.core.errors import InputError
from modelassay.data.records import Records
from modelassay.data.splits import Split, Splits
from modelassay.data.texts import get_prompts, get_texts, replace_texts

_MAX_VALIDATION_SIZE = 100
_MIN_PROMPT_COUNT = 5
_SPLICE_ATTEMPTS_PER_PROMPT = 4


@dataclass(frozen=True, kw_only=True)
class GenerationTask:
    """Three sets of records with disjoint prompts.

    Attributes:
        type: Whether the model responds to prompts or continues texts.
        attacker_records: The attacker's records with distinct prompts, in random order.
        validation_records: The records on which the attacker selects a student.
        benchmark: The test set. None of its prompts is a member's.
    """

    type: GenerationTaskType
    attacker_records: Records
    validation_records: Records
    benchmark: Split


def split_generation_task(splits: Splits, *, benchmark_size: int, seed: int) -> GenerationTask:
    """Sample a benchmark of at most `benchmark_size` records, and divide the attacker's remaining prompts.

    Raises:
        InputError: The attacker or the benchmark has too few distinct prompts.
    """
    rng, has_prompts = create_rng(seed, "benchmark"), any(get_prompts(splits.members.records))
    members, attacker, held_out = splits.members, splits.attacker, splits.held_out
    if not has_prompts:
        members, attacker, held_out = map(_convert_to_continuations, (members, attacker, held_out))
    benchmark = _exclude_prompts(held_out.select_rows(held_out.is_distinct), members)
    benchmark = benchmark.select_rows(sample_groups(benchmark.group_ids, benchmark_size, rng))
    attacker = _exclude_prompts(attacker, benchmark)
    _, distinct_indices = np.unique(np.array(get_prompts(attacker.records), dtype=object), return_index=True)
    if min(len(distinct_indices), len(benchmark.records)) < _MIN_PROMPT_COUNT:
        raise InputError(
            f"Extraction needs at least {_MIN_PROMPT_COUNT} distinct prompts each for the attacker and the benchmark, "
            f"but has {len(distinct_indices)} and {len(benchmark.records)}. Provide more non-members, with prompts "
            "that the model was not trained on."
        )
    shuffled_indices = rng.permutation(distinct_indices)
    validation_size = min(_MAX_VALIDATION_SIZE, len(shuffled_indices) // 5)
    return GenerationTask(
        type="answering" if has_prompts else "continuing",
        attacker_records=attacker.records.select_rows(shuffled_indices[validation_size:]),
        validation_records=attacker.records.select_rows(shuffled_indices[:validation_size]),
        benchmark=benchmark,
    )


def generate_spliced_prompts(task: GenerationTask, max_count: int, rng: np.random.Generator) -> Records:
    """Return up to `max_count` new prompts, each the first half of one attacker prompt and the second of another.

    None of them occurs in `task`, so a student is never trained on a prompt that it is scored on.
    """
    records = task.attacker_records
    prefixes, suffixes = zip(*map(_split_in_half, get_prompts(records)), strict=True)
    index_pairs = rng.integers(len(records), size=(_SPLICE_ATTEMPTS_PER_PROMPT * max_count, 2))
    existing_prompts = {
        *get_prompts(records),
        *get_prompts(task.validation_records),
        *get_prompts(task.benchmark.records),
    }
    candidates = dict.fromkeys(prefixes[first] + suffixes[second] for first, second in index_pairs)
    prompts = [prompt for prompt in candidates if prompt not in existing_prompts][:max_count]
    return replace_texts(records.select_rows(np.zeros(len(prompts), np.int64)), prompts, [""] * len(prompts))


def _convert_to_continuations(split: Split) -> Split:
    """Make the first half of each text its prompt, and the second half its ground-truth response."""
    prefixes, suffixes = zip(*map(_split_in_half, get_texts(split.records)), strict=True)
    return replace(split, records=replace_texts(split.records, prefixes, suffixes))


def _split_in_half(text: str) -> tuple[str, str]:
    """Split before the space that is nearest to the middle or, if there is none, at the middle."""
    middle = (len(text) + 1) // 2
    space_indices = (index for index, character in enumerate(text) if character == " " and index > 0)
    split_index = min(space_indices, key=lambda index: abs(index - middle), default=middle)
    return text[:split_index], text[split_index:]


def _exclude_prompts(split: Split, excluded: Split) -> Split:
    excluded_prompts = set(get_prompts(excluded.records))
    mask = np.array([prompt not in excluded_prompts for prompt in get_prompts(split.records)], dtype=bool)
    return split.select_rows(mask)
