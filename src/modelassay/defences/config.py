"""The defences that an audit compares with the undefended model, each as one arm."""

from typing import Any, Literal, Self

from pydantic import Field, model_validator

from modelassay.core.fields import SmallFraction
from modelassay.core.frozen import FrozenModel
from modelassay.hardening import HardeningConfig

BASELINE = "baseline"
"""The name of the arm with the undefended model."""
DEFAULT_DELTA = 1e-5


class ArmConfig(FrozenModel):
    """One defence to compare with the undefended model. Its reference models get the same defence."""

    params: dict[str, Any] = {}
    """Hyperparameters to change: those of the estimator, or keys of the `recipe` section such as `weight_decay`.

    In a scikit-learn pipeline, a name without a step prefix refers to the final step.
    """
    train: Any = None
    """A training function to use instead, or its reference as "file.py:function".

    It cannot be combined with `params` or `epsilon`.
    """
    epsilon: float | None = Field(default=None, gt=0)
    """The privacy budget of differentially private training.

    A torch module needs a `recipe`, and is trained by DP-SGD. Any other model is replaced by InterpretML's DP-EBM
    (the `private` extra), which supports binary classification and regression on tables; `params` then apply to it.
    """
    delta: float = Field(default=DEFAULT_DELTA, gt=0, lt=0.01)
    """The delta of the (epsilon, delta) guarantee."""
    drop_outliers: SmallFraction = 0
    """The fraction of each class, below 0.5, to remove before training. It cannot be combined with `epsilon`.

    The records removed are those farthest from the centroid of the most typical 60% of their class.
    """
    hardening: HardeningConfig = HardeningConfig()
    """Output hardening, as in the guard. It replaces the hardening of the plan's guard."""

    @property
    def retrains(self) -> bool:
        """Whether the arm needs a newly trained model."""
        return bool(self.params or self.train is not None or self.epsilon or self.drop_outliers)

    @model_validator(mode="after")
    def _validate_combination(self) -> Self:
        if not (self.retrains or self.hardening.is_enabled):
            raise ValueError("the arm changes nothing; give params, train, epsilon, drop_outliers or hardening")
        if self.train is not None and (self.params or self.epsilon):
            raise ValueError("train cannot be combined with params or epsilon; apply them in the training function")
        if self.epsilon and self.drop_outliers:
            raise ValueError(
                f"drop_outliers={self.drop_outliers:g} cannot be combined with epsilon={self.epsilon:g}, since outlier "
                "filtering reads the records outside the privacy budget; use separate arms"
            )
        if privacy_keys := sorted({"epsilon", "delta"} & self.params.keys()):
            raise ValueError(f"give {' and '.join(privacy_keys)} directly in the arm, not in its params")
        return self


class ComparisonConfig(FrozenModel):
    """How the arms are compared, and which of them is recommended."""

    effect: Literal["membership", "extraction", "backdoor"] = "membership"
    """The primary effect: the risk by whose reduction the arms are ranked."""
    margin: SmallFraction | None = None
    """The non-inferiority margin: the largest acceptable loss in the utility metric, such as accuracy or R².

    The default is 0.03 for `arms` and 0.01 for `suggest`.
    """
    poison_share: SmallFraction = 0.02
    """The fraction of the training records into which a backdoor trigger is injected to compare the arms."""
