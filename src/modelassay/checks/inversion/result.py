"""The result of model inversion."""

from typing import Literal

from modelassay.core.frozen import FrozenModel
from modelassay.stats.interval import NOT_TESTED, IntervalEstimate

IMAGE_FILE, TABLE_FILE = "reconstructions.png", "reconstructions.csv"

InversionMethod = Literal["gradients", "queries"]


class InversionResult(FrozenModel):
    """How well an attacker who has no labelled record can reconstruct a typical record of each class."""

    success: IntervalEstimate = NOT_TESTED
    """The fraction of reconstructions that an independent evaluation classifier assigns to their intended class. The
    sample size is the number of classes."""
    baseline: IntervalEstimate = NOT_TESTED
    """The same for samples of the attacker's prior, without the model: 1/k for k classes."""
    advantage: IntervalEstimate = NOT_TESTED
    """(success - 1/k) / (1 - 1/k), from 0 for random guessing to 1 if every reconstruction is recognized."""
    judge_accuracy: IntervalEstimate = NOT_TESTED
    """The evaluation classifier's accuracy on real records."""
    method: InversionMethod | None = None
    """The more successful attack: gradient ascent on the model ("gradients") or black-box queries ("queries")."""
    queries: int = 0
    """The query budget of the black-box attack, in records."""
