"""The recipe's schedule and clipping. The classifiers' tests compare whole fits with Hugging Face's Trainer."""

import pytest
import torch

from modelassay import InputError
from modelassay.models.torch.loops import train_module
from modelassay.training.config import RecipeConfig


def train_scalars(slopes, **settings):
    """Return each stacked network's weight after SGD, on a loss with a constant slope and 4 records a network."""
    module = torch.nn.ParameterList([torch.zeros(len(slopes), 1)])
    recipe = RecipeConfig(optimizer="sgd", learning_rate=1, batch_size=2, **settings)
    loss_slopes = torch.tensor(slopes)[:, None]
    train_module(
        module,
        lambda _, batch: -(module[0] * loss_slopes).mean(),
        training_sizes=[4] * len(slopes),
        recipe=recipe,
        seed=0,
    )
    return module[0].flatten().tolist()


@pytest.mark.parametrize(
    ("settings", "learning_rates"),
    [
        ({"schedule": "linear"}, [0.75, 0.75, 0.25, 0.25]),
        ({"schedule": "linear", "schedule_interval": "step"}, [1, 0.75, 0.5, 0.25]),
        ({"schedule": "linear", "schedule_interval": "step", "stop_fraction": 0.75}, [1, 0.75, 0.5]),
        ({"warmup_steps": 0.5}, [0, 0.5, 1, 1]),
        ({"max_steps": 3}, [1, 1, 1]),
    ],
)
def test_schedule_sets_each_steps_learning_rate(settings, learning_rates):
    assert train_scalars([1.0], epochs=2, **settings) == pytest.approx([sum(learning_rates)])


def test_stacked_networks_are_clipped_separately():
    assert train_scalars([10.0, 0.25], epochs=1, clip_grad_norm=1) == pytest.approx([2, 0.5], abs=1e-4)


def test_recipe_without_epochs_is_rejected():
    with pytest.raises(InputError, match="give epochs"):
        train_scalars([1.0])
