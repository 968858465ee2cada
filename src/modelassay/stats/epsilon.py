"""A lower bound on differential privacy's epsilon from one training run (Steinke et al., arXiv 2305.08846)."""

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit
from scipy.stats import binom

_MAX_EPSILON = 20


def compute_epsilon_lower_bound(
    *, canary_count: int, guess_count: int, correct_count: int, delta: float, alpha: float
) -> float:
    """Return the largest epsilon that the membership guesses reject at significance level `alpha`.

    Args:
        canary_count: The number of canaries, each included in the training set with probability 0.5.
        guess_count: The number of canaries on which the attack did not abstain.
        correct_count: The number of correct guesses.
        delta: The delta of the (epsilon, delta) guarantee under test.
        alpha: The significance level.
    """

    def compute_excess(epsilon: float) -> float:
        """Return the p-value of Corollary 5.4 minus `alpha`."""
        distribution, offsets = binom(guess_count, expit(epsilon)), np.arange(1, correct_count + 1)
        slack = (np.cumsum(distribution.pmf(correct_count - offsets)) / offsets).max(initial=0)
        return float(distribution.sf(correct_count - 1) + 2 * canary_count * delta * slack - alpha)

    return 0.0 if compute_excess(0) >= 0 else float(brentq(compute_excess, 0, _MAX_EPSILON, xtol=1e-4))
