"""The time to train eight MLP reference models as an audit does, compared with eight plain DataLoader loops."""

import os
import time
from functools import partial
from typing import NamedTuple

import networks
import numpy as np
import torch
from workloads import create_argument_parser

from modelassay.auditing.config import AuditConfig
from modelassay.auditing.loading.inputs import InMemoryInputs, load_inputs
from modelassay.training.executor import Executor
from modelassay.training.references import collect_reference_outputs

MODEL_COUNT = 8


class TrainingResult(NamedTuple):
    """The time to train and evaluate all the models, and their mean test accuracy."""

    wall_seconds: float
    accuracy: float


def measure_training(train_models, core_count):
    """Time `train_models`, which returns whether each model predicts each test record correctly."""
    start_time = time.perf_counter()
    accuracy = np.mean(train_models(core_count))
    return TrainingResult(time.perf_counter() - start_time, accuracy)


def compare_training(title, members, non_members, *, class_count, epochs):
    """Print the time and accuracy of both training methods, on one core and on all cores."""
    test_features, test_labels = non_members
    build_module = partial(networks.build_mlp, test_features[0].size, class_count)
    config = AuditConfig.model_validate({"recipe": {"epochs": epochs}})
    target_module = networks.train_module(build_module(), *members, epochs=1)
    inputs = load_inputs(config, InMemoryInputs(target_module, members, non_members), trust_pickle=False)

    def train_sequentially(core_count):
        torch.set_num_threads(core_count)
        modules = [networks.train_module(build_module(), *members, epochs=epochs) for _ in range(MODEL_COUNT)]
        return [module(torch.as_tensor(test_features)).argmax(dim=1).numpy() == test_labels for module in modules]

    def train_stacked(core_count):
        return collect_reference_outputs(
            inputs.target.trainer,
            inputs.members,
            np.ones((MODEL_COUNT, len(inputs.members)), bool),
            lambda model: model.predict_labels(inputs.non_members) == test_labels,
            target_outputs=np.zeros(1),
            seed=0,
            executor=Executor(core_count),
        )

    print(title)
    for core_count in (1, os.cpu_count()):
        sequential = measure_training(train_sequentially, core_count)
        stacked = measure_training(train_stacked, core_count)
        print(
            f"  cores {core_count}: {stacked.wall_seconds:.1f} s against {sequential.wall_seconds:.1f} s, "
            f"{sequential.wall_seconds / stacked.wall_seconds:.1f} times; "
            f"accuracy {stacked.accuracy:.3f} against {sequential.accuracy:.3f}",
            flush=True,
        )


def main():
    """Compare the training methods on three network sizes."""
    data_directory = create_argument_parser(__doc__).parse_args().data
    torch.manual_seed(0)
    location_splits, mnist_splits = networks.load_location(data_directory), networks.load_mnist(data_directory)
    downsampled_splits = [(X[:, 4:24:2, 4:24:2], y) for X, y in mnist_splits]
    compare_training("Location-30, 446 x 128 x 30", *location_splits, class_count=30, epochs=60)
    compare_training("MNIST, 784 x 128 x 10", *mnist_splits, class_count=10, epochs=10)
    compare_training("MNIST at 10 x 10, 100 x 128 x 10", *downsampled_splits, class_count=10, epochs=10)


if __name__ == "__main__":
    main()
