"""Output hardening: noise, top-k truncation, label-only outputs and rounding. None changes the predicted class."""

from collections.abc import Sequence
from zlib import crc32

import numpy as np
from pydantic import Field

from modelassay.core.arrays import Floats, Ints
from modelassay.core.frozen import FrozenModel


class HardeningConfig(FrozenModel):
    """Transforms that reduce the information in a model's outputs. They keep the predicted class."""

    noise: float = Field(default=0, ge=0, allow_inf_nan=False)
    """The standard deviation of Gaussian noise on each log-probability, or on a regressor's value. Behind a guard, a
    repeated query gets the same noise, whoever sends it."""
    top_k: int | None = Field(default=None, ge=1)
    """Keep the k highest probabilities and set the others to 0, without renormalizing."""
    label_only: bool = False
    """Return 1 for the predicted class and 0 for the others."""
    decimals: int | None = Field(default=None, ge=-9, le=15)
    """Round to this many decimals; `-2` rounds a regressor's value to hundreds."""

    @property
    def is_enabled(self) -> bool:
        """Whether any transform is configured."""
        return self != HardeningConfig()


def harden_scores(scores: Floats, config: HardeningConfig, seeds: Sequence[int]) -> Floats:
    """Return `scores` with the transforms of `config` applied.

    Args:
        scores: Probabilities of shape (row_count, class_count), or regression values of shape (row_count,) or
            (row_count, 1).
        config: The transforms to apply.
        seeds: The noise seed of each row; unused if `config.noise` is 0.

    Raises:
        ValueError: A transform needs class probabilities, and `scores` are not.
    """
    if not len(scores):
        return scores
    if scores.shape[1:] == (1,):  # as a probability, a single column would always be normalized to 1
        return harden_scores(scores[:, 0], config, seeds)[:, None]
    is_regression = scores.ndim == 1
    if scores.ndim == 2 and (config.noise or config.top_k) and not (scores >= 0).all():
        raise ValueError("noise and top_k need probabilities, but some scores are negative or NaN")
    if is_regression and (config.top_k or config.label_only):
        raise ValueError("top_k and label_only need a probability for each class, but scores has one value per row")
    if config.label_only:
        return np.asarray(np.arange(scores.shape[1]) == scores.argmax(axis=1, keepdims=True), dtype=np.float64)
    hardened = scores.astype(np.float64)
    if config.noise:
        noise = np.array([np.random.default_rng(seed).normal(0, config.noise, scores.shape[1:]) for seed in seeds])
        hardened = hardened + noise if is_regression else _add_logit_noise(hardened, noise)
    if config.top_k:
        np.put_along_axis(hardened, np.argsort(-hardened, axis=1, kind="stable")[:, config.top_k :], 0, axis=1)
    if config.decimals is None:
        return hardened
    rounded = hardened.round(config.decimals) + 0.0  # -0.0 would reveal the sign
    return rounded if is_regression else _break_rounding_ties(rounded, hardened.argmax(axis=1), config.decimals)


def harden_batch(scores: Floats, config: HardeningConfig) -> Floats:
    """Return `scores` hardened without a guard, for an audit.

    A guard derives its noise from a secret key, so the seeds here differ for each model and batch.
    """
    if not config.is_enabled:
        return scores
    first_seed = crc32(scores.round(6).tobytes()) << 32
    return harden_scores(scores, config, range(first_seed, first_seed + len(scores)))


def _add_logit_noise(probabilities: Floats, noise: Floats) -> Floats:
    """Add `noise` to the log-probabilities, renormalize, and swap the maximum back to the predicted class."""
    logits = np.log(probabilities, out=np.full_like(probabilities, -np.inf), where=probabilities > 0) + noise
    noisy: Floats = np.exp(logits - logits.max(axis=1, keepdims=True))
    noisy /= noisy.sum(axis=1, keepdims=True)
    rows, original_top, noisy_top = np.arange(len(noisy)), probabilities.argmax(axis=1), noisy.argmax(axis=1)
    noisy[rows, original_top], noisy[rows, noisy_top] = noisy[rows, noisy_top], noisy[rows, original_top]
    return noisy


def _break_rounding_ties(rounded: Floats, top_classes: Ints, decimals: int) -> Floats:
    """Raise the predicted class by one rounding step where it is tied with a class of lower index."""
    tied_rows = np.flatnonzero(rounded.argmax(axis=1) != top_classes)
    rounded[tied_rows, top_classes[tied_rows]] += 10.0**-decimals
    return rounded.round(decimals)
