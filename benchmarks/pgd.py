"""The evasion attacks on a torch network, compared with ART's PGD. Requires adversarial-robustness-toolbox."""

import numpy as np
import torch
from art.attacks.evasion import ProjectedGradientDescent
from art.estimators.classification import PyTorchClassifier
from threats import load_mnist, run_timed_audit
from torch import nn
from workloads import create_argument_parser

TEST_SIZE = 300


def train_network(images, labels):
    torch.manual_seed(0)
    layers = nn.Conv2d(1, 16, 5, 2), nn.ReLU(), nn.Conv2d(16, 32, 3, 2), nn.ReLU(), nn.Flatten(), nn.Linear(800, 10)
    network = nn.Sequential(*layers)
    optimizer = torch.optim.Adam(network.parameters(), 0.003)
    for batch in torch.cat([torch.randperm(len(labels)) for _ in range(5)]).split(64):
        optimizer.zero_grad()
        nn.functional.cross_entropy(network(torch.tensor(images[batch])), torch.tensor(labels[batch])).backward()
        optimizer.step()
    return network.eval()


def compute_art_robust_accuracy(network, images, labels, *, norm, epsilon):
    """Attack with as many steps and restarts as the evasion check's defaults."""
    classifier = PyTorchClassifier(network, nn.CrossEntropyLoss(), images.shape[1:], 10, clip_values=(0, 1))
    attack = ProjectedGradientDescent(
        classifier,
        norm={"linf": np.inf, "l2": 2}[norm],
        eps=epsilon,
        eps_step=epsilon / 10,
        max_iter=40,
        num_random_init=5,
        batch_size=TEST_SIZE,
        verbose=False,
    )
    np.random.seed(0)  # noqa: NPY002 - ART draws from the global generator
    predictions = [classifier.predict(inputs).argmax(axis=1) for inputs in (images, attack.generate(images, labels))]
    return np.all(np.equal(predictions, labels), axis=0).mean()


def build_models_by_access(network):
    def predict_scores(images):
        with torch.no_grad():
            return network(torch.tensor(images)).double().softmax(dim=1).numpy()

    def predict_labels(images):
        return predict_scores(images).argmax(axis=1)

    return {"module": network, "scores only": predict_scores, "labels only": predict_labels}


def main():
    torch.set_num_threads(1)
    members, non_members = (
        ((images[:, None] / 255).astype(np.float32), labels.astype(int))
        for images, labels in load_mnist(create_argument_parser(__doc__).parse_args().data)
    )
    network, test_set = train_network(*members), tuple(array[:TEST_SIZE] for array in non_members)
    for norm, epsilon in (("linf", 0.05), ("linf", 0.1), ("linf", 0.15), ("l2", 1.5)):
        config = {"norm": norm, "epsilon": epsilon}
        print(f"{norm} {epsilon}: accuracy under ART {compute_art_robust_accuracy(network, *test_set, **config):.3f}")
        for access, model in build_models_by_access(network).items():
            result, duration = run_timed_audit(model, members, test_set, only="evasion", evasion=config)
            clean_accuracy = result.evasion.clean_accuracy.value
            robust_accuracies = {
                attack: round(clean_accuracy * (1 - success_rate.value), 3)
                for attack, success_rate in result.evasion.success_after.items()
            }
            print(f"  {access}: clean {clean_accuracy:.3f}, after {robust_accuracies}; {duration}", flush=True)


if __name__ == "__main__":
    main()
