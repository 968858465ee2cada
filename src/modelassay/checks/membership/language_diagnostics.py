"""Diagnostics of the reference models that a plan supplies for a language model.

All scores here are log-likelihoods per token, one for each audited text.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from modelassay.checks.membership.diagnostics import (
    build_reference_diagnostic,
    check_swapped_splits,
    is_different_from_chance,
)
from modelassay.checks.membership.sample import AuditSample
from modelassay.core.arrays import Bools, Floats
from modelassay.core.frozen import Diagnostic
from modelassay.stats.roc import Roc

_CONFIG_KEYS = {"supplied": "reference_model", "reference": "language.reference", "pretrained": "recipe.start"}
"""The plan key of each supplied reference model, by the name of its attack."""
_REFERENCE_HINT = "Add a [recipe], or set language.reference to a model fine-tuned the same way on other texts."
_MAX_LOSS_GAP = 0.2
"""In nats per token."""
_IDENTICAL_SCORE_TOLERANCE = 1e-4


@dataclass(frozen=True, kw_only=True)
class ReferenceValidation:
    """Which of the supplied reference models an attack can use.

    Attributes:
        usable_names: Those that differ from the target.
        trusted_names: The usable ones whose loss alone does not distinguish the splits.
        diagnostics: One for each supplied model.
    """

    usable_names: Sequence[str]
    trusted_names: Sequence[str]
    diagnostics: Sequence[Diagnostic]


def validate_reference_models(
    reference_scores: Mapping[str, Floats], target_scores: Floats, sample: AuditSample
) -> ReferenceValidation:
    """Test that each supplied reference model differs from the target, and is independent of the split."""
    usable_names, trusted_names, diagnostics = [], [], []
    for name, scores in reference_scores.items():
        if np.abs(scores - target_scores).max() < _IDENTICAL_SCORE_TOLERANCE:
            passed, message = False, f"{_CONFIG_KEYS[name]} is the audited model itself, so it was not used."
        else:
            usable_names.append(name)
            roc = sample.build_roc(scores)
            passed = not is_different_from_chance(roc)
            message = f"The loss of {_CONFIG_KEYS[name]} alone gives AUC {roc.compute_auc():.2f}."
            if passed:
                trusted_names.append(name)
            else:
                message += (
                    " It should give 0.50: either it was trained on some of the audited texts, which biases the "
                    "metrics in either direction, or the splits differ. Use a model that was trained on neither split."
                )
        diagnostics.append(Diagnostic(name=f"{name} model", passed=passed, message=message, understates=not passed))
    return ReferenceValidation(usable_names=usable_names, trusted_names=trusted_names, diagnostics=diagnostics)


def check_reference_loss(reference_scores: Sequence[Floats], target_scores: Floats, is_member: Bools) -> Diagnostic:
    """Fail if there is no reference model, or if its loss is far from the target's. Either weakens the attack."""
    if not reference_scores:
        message = (
            f"No reference-model attack ran, so the membership metrics are a weaker lower bound. {_REFERENCE_HINT}"
        )
        return build_reference_diagnostic(message, passed=False)
    reference_loss = min(-scores[~is_member].mean() for scores in reference_scores)
    target_loss = -target_scores[~is_member].mean()
    member_gap = max(scores[is_member].mean() for scores in reference_scores) - target_scores[is_member].mean()
    message = (
        f"On the non-members, the reference model's loss is {reference_loss:.2f} per token, against the model's "
        f"{target_loss:.2f}."
    )
    if reference_loss - target_loss > _MAX_LOSS_GAP:
        warning = f"It fits such texts less well, so leakage may be underestimated. {_REFERENCE_HINT}"
    elif member_gap > _MAX_LOSS_GAP:
        warning = (
            "It predicts even the members better than the model does, so leakage may be underestimated. Check that the "
            "texts, their format and the tokenizer are those of training, and use a reference model of the same size."
        )
    else:
        return build_reference_diagnostic(message, passed=True)
    return build_reference_diagnostic(f"{message} {warning}", passed=False)


def check_swapped_texts(attacks: Mapping[str, Roc], *, trusted_names: Collection[str], is_shifted: bool) -> Diagnostic:
    """Run `check_swapped_splits` on evidence that neither a shift nor a contaminated reference model can explain."""
    loss_roc = attacks["loss"]
    for name in ("base", *(name for name in _CONFIG_KEYS if name in trusted_names)):
        if name in attacks:
            return check_swapped_splits(loss_roc, attacks[name])
    # Under a shift the loss alone must not stop the audit, and constant scores never do.
    fallback_roc = replace(loss_roc, scores=np.zeros_like(loss_roc.scores)) if is_shifted else loss_roc
    return check_swapped_splits(loss_roc, fallback_roc)
