"""Running the evasion attacks in sequence, each on the records that the earlier ones did not evade."""

from collections.abc import Callable, Mapping
from functools import partial

import numpy as np

from modelassay.checks.evasion.budget import PerturbationBudget, build_perturbation_budget
from modelassay.checks.evasion.config import EvasionConfig
from modelassay.checks.evasion.pgd import GradientFunction, run_pgd
from modelassay.checks.evasion.random_search import run_random_search
from modelassay.checks.evasion.rays import run_rays_attack
from modelassay.checks.evasion.result import AttackName, EvasionResult
from modelassay.checks.evasion.spaces.numeric import NumericSpace
from modelassay.checks.evasion.state import AttackState
from modelassay.checks.evasion.transfer import train_surrogates
from modelassay.checks.features import get_class_index
from modelassay.core.arrays import Bools, create_rng, sample_groups
from modelassay.core.errors import InputError
from modelassay.data.records import Records
from modelassay.data.splits import Split, Splits
from modelassay.models.base import Target
from modelassay.models.capabilities import Differentiable
from modelassay.stats.rates import estimate_rate
from modelassay.training.executor import Executor

type _Attack = Callable[[AttackState, np.random.Generator], None]

_MAX_BATCH_SIZE = 250
_MAX_BATCH_VALUE_COUNT = 200_000
_MIN_TRANSFER_FEATURE_COUNT = 20
"""With fewer numeric features, random search is sufficient."""
_SURROGATE_QUERY_MULTIPLE = 5
"""The surrogates are trained on this many times `evasion.queries` queries."""
_MAX_SURROGATE_VALUE_COUNT = 20_000_000
_RAYS_BUDGET_FRACTION = 0.8
_GRADIENT_MASKING_THRESHOLD = 0.05
"""Gradients are masked if more than this fraction of the records are evaded only by the black-box attacks."""


def run_evasion_attack(
    target: Target, splits: Splits, config: EvasionConfig, *, seed: int, executor: Executor
) -> EvasionResult:
    """Search for an adversarial example for each correctly classified record in a sample of the non-members."""
    members = splits.members.records
    budget = build_perturbation_budget(members, config)
    test_split = _sample_test_split(splits.non_members, config, seed)
    is_correct = target.predict_labels(test_split.records) == test_split.records.labels
    attacked_split = test_split.select_rows(is_correct)
    records, group_ids = attacked_split.records, attacked_split.group_ids
    with executor.progress("Preparing the evasion attacks", 1):
        attacks = _build_attacks(target, members, budget=budget, config=config, seed=seed)

    batch_size = int(np.clip(_MAX_BATCH_VALUE_COUNT // members.features.shape[1], 1, _MAX_BATCH_SIZE))
    tasks = []
    for batch_index, start in enumerate(range(0, len(records), batch_size)):
        batch = records.select_rows(np.arange(start, min(start + batch_size, len(records))))
        rng = create_rng(seed, f"evasion {batch_index}")
        tasks.append(partial(_attack_batch, target, batch, attacks=attacks, budget=budget, rng=rng))
    batch_results = executor.run_tasks("Searching for adversarial examples", tasks)
    is_evaded_after = np.hstack([np.zeros((len(attacks), 0), bool), *batch_results])

    is_evaded, is_robust = is_evaded_after[-1], is_correct.copy()
    is_robust[is_correct] = ~is_evaded
    # Gradients cover only numeric features, so any other space gives the black-box attacks an unrelated advantage.
    can_detect_masking = "gradient" in attacks and len(budget.spaces) == 1
    black_box_only_count = (is_evaded & ~is_evaded_after[0]).sum()
    classes = members.spec.classes or ()
    class_masks = {str(classes[label]): records.labels == label for label in np.unique(records.labels)}
    return EvasionResult(
        attack_success=estimate_rate(is_evaded, group_ids),
        clean_accuracy=estimate_rate(is_correct, test_split.group_ids),
        robust_accuracy=estimate_rate(is_robust, test_split.group_ids),
        success_after={
            name: estimate_rate(mask, group_ids) for name, mask in zip(attacks, is_evaded_after, strict=True)
        },
        by_class={name: estimate_rate(is_evaded[mask], group_ids[mask]) for name, mask in class_masks.items()},
        budget=list(dict.fromkeys(space.description for space in budget.spaces)),
        unchanged_columns=budget.unchanged_columns,
        queries=config.queries,
        gradients_mislead=can_detect_masking and black_box_only_count > _GRADIENT_MASKING_THRESHOLD * len(records),
        labels_only=target.output_type == "labels",
    )


def _sample_test_split(non_members: Split, config: EvasionConfig, seed: int) -> Split:
    split = non_members
    if config.attacked_class is not None:
        class_index = get_class_index(split.records, config.attacked_class, source="evasion.attacked_class")
        split = split.select_rows(split.records.labels == class_index)
        if not len(split.records):
            raise InputError(
                f"evasion.attacked_class is {config.attacked_class!r}, but no non-member has that class. "
                "Provide some, or name another class."
            )
    return split.select_rows(sample_groups(split.group_ids, config.max_records, create_rng(seed, "evasion")))


def _build_attacks(
    target: Target, members: Records, *, budget: PerturbationBudget, config: EvasionConfig, seed: int
) -> dict[AttackName, _Attack]:
    """Return the attacks that apply to `target`, in the order in which they run."""
    attacks: dict[AttackName, _Attack] = {}
    if space := budget.numeric_space:
        pgd_attack = partial(run_pgd, space=space, step_count=config.steps, restart_count=config.restarts)
        if compute_gradient := _get_target_gradient(target, members, space):
            attacks["gradient"] = partial(pgd_attack, gradient_functions=[compute_gradient])
        if (feature_count := len(space.column_indices)) >= _MIN_TRANSFER_FEATURE_COUNT:
            max_query_count = max(100, _MAX_SURROGATE_VALUE_COUNT // feature_count)
            query_count = min(_SURROGATE_QUERY_MULTIPLE * config.queries, max_query_count)
            rng = create_rng(seed, "evasion copies")
            surrogates = train_surrogates(target, members, space=space, query_count=query_count, rng=rng)
            gradient_functions = [surrogate.compute_gradient for surrogate in surrogates]
            attacks["transfer"] = partial(pgd_attack, gradient_functions=gradient_functions)
            if target.output_type == "labels":
                rays_budget = int(_RAYS_BUDGET_FRACTION * config.queries)
                attacks["rays"] = partial(run_rays_attack, space=space, query_budget=rays_budget)
    # For tables and text, predicting many rows takes about as long as predicting one.
    candidates_per_round = 1 if space and space.pixel_grid is not None else 8
    attacks["search"] = partial(
        run_random_search, query_budget=config.queries, candidates_per_round=candidates_per_round
    )
    return attacks


def _get_target_gradient(target: Target, members: Records, space: NumericSpace) -> GradientFunction | None:
    if (model := target.get_capability(Differentiable)) is None:
        return None
    from modelassay.checks.evasion.torch_gradient import build_gradient_function

    return build_gradient_function(model, space.column_indices, members.select_rows(np.arange(2)))


def _attack_batch(
    target: Target,
    records: Records,
    *,
    attacks: Mapping[AttackName, _Attack],
    budget: PerturbationBudget,
    rng: np.random.Generator,
) -> Bools:
    """Return whether each record is evaded after each attack, with shape (attack_count, record_count)."""
    state, is_evaded_after = AttackState(target, records, budget.spaces), []
    for run_attack in attacks.values():
        run_attack(state, rng)
        is_evaded_after.append(state.is_evaded.copy())
    return np.array(is_evaded_after)
