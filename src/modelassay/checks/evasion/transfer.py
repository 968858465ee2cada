"""Differentiable surrogate models, whose gradients replace the target's in a transfer attack."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from sklearn.linear_model import Ridge
from sklearn.neural_network import MLPRegressor

from modelassay.checks.evasion.pgd import LossGradient
from modelassay.checks.evasion.spaces.numeric import NumericSpace
from modelassay.core.arrays import Floats
from modelassay.data.records import Records
from modelassay.models.base import Target

_PROBABILITY_SMOOTHING = 0.01


class _Layer(NamedTuple):
    weights: Floats
    bias: Floats


@dataclass(frozen=True)
class ReluSurrogate:
    """A ReLU network on the centered and scaled features of `space`. With one layer, it is a linear model."""

    space: NumericSpace
    feature_means: Floats
    layers: list[_Layer]

    def compute_gradient(self, records: Records, loss_gradient: LossGradient) -> tuple[Floats, Floats]:
        """Return the logits, and the gradient of the loss with respect to the unscaled features."""
        *hidden_layers, output_layer = self.layers
        activations, relu_masks = _scale_features(self.space, records, self.feature_means), []
        for layer in hidden_layers:
            activations = np.maximum(activations @ layer.weights + layer.bias, 0)
            relu_masks.append(activations > 0)
        logits = activations @ output_layer.weights + output_layer.bias
        gradient = loss_gradient(logits) @ output_layer.weights.T
        for layer, relu_mask in zip(reversed(hidden_layers), reversed(relu_masks), strict=True):
            gradient = (gradient * relu_mask) @ layer.weights.T
        return logits, gradient / _get_feature_scales(self.space)


def train_surrogates(
    target: Target, members: Records, *, space: NumericSpace, query_count: int, rng: np.random.Generator
) -> list[ReluSurrogate]:
    """Fit a linear model and a network to the target's log-probabilities on randomly perturbed members."""
    source_records = members.select_rows(np.resize(rng.permutation(len(members)), query_count))
    queries = space.apply_perturbation(
        source_records, rng.choice([-1.0, 1.0], (query_count, len(space.column_indices)))
    )
    scores = target.predict_scores(queries)
    logits = np.log(scores + (_PROBABILITY_SMOOTHING if scores.min() == 0 else 0.0))
    logits -= logits.mean(axis=1, keepdims=True)
    logits /= logits.std() or 1
    feature_means = np.nan_to_num(np.nanmean(space.get_values(queries), axis=0))
    inputs = _scale_features(space, queries, feature_means)
    linear = Ridge(1e-3).fit(inputs, logits)
    network = MLPRegressor(hidden_layer_sizes=(128,), learning_rate_init=0.003, max_iter=20, random_state=0)
    network.fit(inputs, logits)
    return [
        ReluSurrogate(space, feature_means, [_Layer(linear.coef_.T, linear.intercept_)]),
        ReluSurrogate(space, feature_means, list(map(_Layer, network.coefs_, network.intercepts_, strict=True))),
    ]


def _get_feature_scales(space: NumericSpace) -> Floats:
    return np.maximum(space.upper_bounds - space.lower_bounds, space.epsilons)


def _scale_features(space: NumericSpace, records: Records, feature_means: Floats) -> Floats:
    return np.nan_to_num((space.get_values(records) - feature_means) / _get_feature_scales(space), posinf=0, neginf=0)
