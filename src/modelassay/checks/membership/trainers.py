"""Selecting the trainer of the reference models, and reporting its fidelity."""

from typing import NamedTuple

from modelassay.checks.membership.diagnostics import build_reference_diagnostic
from modelassay.checks.membership.fidelity import Fidelity, measure_refit_fidelity
from modelassay.core.arrays import create_rng
from modelassay.core.frozen import Diagnostic
from modelassay.data.records import Records
from modelassay.data.synthetic import crossover_records
from modelassay.models.base import Target
from modelassay.models.user_trainer import UserTrainer
from modelassay.training.base import Trainer
from modelassay.training.executor import Executor
from modelassay.training.proxies import BOOSTER_FAMILIES, ProxyTrainer
from modelassay.training.search import TrainerSearch
from modelassay.training.weighting import Weighting

_MAX_PROXY_DISTANCE_FRACTION = 0.8
"""A proxy replaces the target's trainer only if its distance from the target is below this fraction of theirs."""
_MAX_SYNTHETIC_RECORDS = 2000
_TRAIN_HINT = "Pass a function that trains the model with --train (in Python, recipe=)"


class VerifiedTrainer(NamedTuple):
    """A trainer, and the fidelity of its refit to the target."""

    trainer: Trainer
    fidelity: Fidelity


def build_trainer_search(
    target: Target, members: Records, non_members: Records | None, *, seed: int, executor: Executor
) -> TrainerSearch:
    """Return a search for the target's trainer. Without `non_members`, crossovers of members are the unseen records."""
    if non_members is None:
        rng = create_rng(seed, "mixtures")
        first_parents = members.select_rows(rng.permutation(len(members))[:_MAX_SYNTHETIC_RECORDS])
        second_parents = members.select_rows(rng.permutation(len(members))[:_MAX_SYNTHETIC_RECORDS])
        non_members = crossover_records(first_parents, second_parents, rng)
    return TrainerSearch.from_target(target, members, non_members, seed=seed, executor=executor)


def find_trainer(target: Target, search: TrainerSearch, *, allow_proxy: bool = True) -> Trainer:
    """Return the closest variant of the target's trainer or, if its fidelity is too low, a much closer proxy."""
    families = BOOSTER_FAMILIES if target.is_booster else None
    if target.trainer is None:
        return search.find_proxy(target.weighting, families).trainer
    variant = search.find_variant(target.trainer)
    is_image_model = search.members.spec.layout == "image"
    if not allow_proxy or is_image_model or measure_refit_fidelity(search, variant.trainer).passed:
        return variant.trainer
    proxy = search.find_proxy(target.weighting, families)
    return proxy.trainer if proxy.distance < _MAX_PROXY_DISTANCE_FRACTION * variant.distance else variant.trainer


def verify_trainer(target: Target, search: TrainerSearch) -> VerifiedTrainer:
    """Return the best trainer and its refit fidelity. The search runs only if the target's trainer fails that test."""
    if target.trainer and (fidelity := measure_refit_fidelity(search, target.trainer, max_ratio=1.0)).passed:
        return VerifiedTrainer(target.trainer, fidelity)
    trainer = find_trainer(target, search)
    return VerifiedTrainer(trainer, measure_refit_fidelity(search, trainer))


def describe_trainer(trainer: Trainer) -> str:
    """Return the text of `MembershipResult.trainer`. The gate compares it between reports, so it must stay stable."""
    if isinstance(trainer, ProxyTrainer):
        description = f"a proxy of the {trainer.family} family"
        if overrides := ", ".join(f"{name}={value}" for name, value in trainer.overrides.items()):
            description += f" ({overrides})"
    elif isinstance(trainer, UserTrainer):
        description = "the given training function"
    elif getattr(trainer, "has_estimated_parameters", False):
        description = "hyperparameters estimated from the model's trees"
    else:
        description = "the model's own recipe"
    weighting: Weighting = getattr(trainer, "weighting", Weighting())
    steps = weighting.describe_steps()
    return f"{description}, with {' and '.join(steps)}" if steps else description


def build_fidelity_diagnostic(target: Target, trainer: Trainer, fidelity: Fidelity) -> Diagnostic:
    """Return the diagnostic that states `fidelity` and, if it is too low, the likely cause with its fix."""
    if isinstance(trainer, ProxyTrainer) and trainer.family == "constant":
        message = (
            "The saved predictions have no feature columns, so no reference model can be trained, and the attack "
            "may underestimate the leakage. Add the features, or pass the model."
        )
        return build_reference_diagnostic(message, passed=False)
    ratio = fidelity.distance_ratio
    if fidelity.is_from_refit and ratio == 0:
        measurement = "A refit on the members reproduces the model."
    elif fidelity.is_from_refit:
        measurement = f"A refit is {ratio:.2f} times as far from the model as from another refit."
    elif fidelity.target_leaks_less:
        measurement = "The attack AUC is much lower on the model than on the reference models."
    else:
        location = f" in {fidelity.slice_name}" if fidelity.slice_name and not fidelity.passed else ""
        measurement = f"The model is {ratio:.2f} times as far from them{location} as they are from each other."
    message = f"Reference models are trained by {describe_trainer(trainer)}. {measurement}"
    if not fidelity.passed:
        message += f" The attack may therefore underestimate the leakage. {_describe_likely_cause(target, fidelity)}"
    return build_reference_diagnostic(message, passed=fidelity.passed)


def _describe_likely_cause(target: Target, fidelity: Fidelity) -> str:
    if target.trainer is None:
        return f"The model's trainer is unknown, and no proxy reproduces it. {_TRAIN_HINT}, or pass the estimator."
    if getattr(target.trainer, "has_estimated_parameters", False) and not fidelity.target_leaks_less:
        return f"An XGBoost model file does not store its hyperparameters or sample weights. {_TRAIN_HINT}."
    if isinstance(target.trainer, UserTrainer):
        hint = "The training function may differ from the model's: check its hyperparameters, weights and sampling."
    elif target.weighting != Weighting():
        hint = f"--sample-weight may differ from the sample weights of fit(). {_TRAIN_HINT} if it had other steps."
    else:
        hint = (
            "The model may have been trained with steps that it does not store, such as sample weights or resampling. "
            f"Specify the weights with --sample-weight. {_TRAIN_HINT} for other steps."
        )
    requirement = "the members are exactly the records that were passed to fit(), and that no non-member was"
    if fidelity.target_leaks_less or fidelity.has_trained_non_members:
        return f"The model was probably trained on other or more records: check that {requirement}. {hint}"
    return f"{hint} Also check that {requirement}."
