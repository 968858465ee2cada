"""Membership inference on Purchase-100, in the setup of RMIA (Zarifzadeh et al., arXiv 2312.03262).

The target is an MLP of 512-256-128-64 tanh units, trained for 50 epochs on 25,000 of the records.
"""

import tempfile
from itertools import pairwise

import numpy as np
import torch
from torch import nn
from workloads import create_argument_parser

import modelassay

MEMBER_COUNT = 25_000
LAYER_SIZES = (600, 512, 256, 128, 64, 100)
RECIPE = {"epochs": 50, "batch_size": 256, "learning_rate": 0.001}


def train_target(X, y):
    """Train the network with a plain loop, independently of modelassay's trainer."""
    layers = [layer for sizes in pairwise(LAYER_SIZES) for layer in (nn.Linear(*sizes), nn.Tanh())]
    network = nn.Sequential(*layers[:-1])
    optimizer = torch.optim.Adam(network.parameters(), RECIPE["learning_rate"], fused=True)
    for _ in range(RECIPE["epochs"]):
        for batch in torch.randperm(len(y)).split(RECIPE["batch_size"]):
            optimizer.zero_grad()
            nn.functional.cross_entropy(network(X[batch]), y[batch]).backward()
            optimizer.step()
    return network.eval()


def main():
    """Print each attack's AUC for each number of reference models, without and with distillation."""
    parser = create_argument_parser(__doc__)
    parser.add_argument("--references", type=int, nargs="+", default=[2, 4], help="the numbers of reference models")
    parser.add_argument("--seed", type=int, default=0, help="seeds the split, the target and the audit")
    parser.add_argument("--jobs", type=int, help="the number of cores for the audit")
    options = parser.parse_args()
    torch.manual_seed(options.seed)
    torch.set_num_threads(options.jobs or torch.get_num_threads())
    with np.load(options.data / "purchase100_60000.npz") as archive:
        X, y = torch.tensor(archive["X"]).float(), torch.tensor(np.unique(archive["y"], return_inverse=True)[1])
    members, non_members = ((X[rows], y[rows]) for rows in torch.randperm(len(y)).split(MEMBER_COUNT)[:2])
    network = train_target(*members)
    accuracies = [(network(X).argmax(dim=1) == y).float().mean() for X, y in (members, non_members)]
    print("Training accuracy {:.3f}, test accuracy {:.3f}".format(*accuracies), flush=True)
    with tempfile.TemporaryDirectory() as output_directory:  # its cache shares the fits between the audits
        settings = {"recipe": RECIPE, "only": "membership", "seed": options.seed, "jobs": options.jobs}
        for count in options.references:
            for distillation in (False, True):
                config = {"references": count, "distillation": distillation}
                result = modelassay.audit(
                    network, members, non_members, membership=config, out=output_directory, **settings
                ).membership
                print(
                    f"{count} reference models, {'two students' if distillation else 'no students'}: "
                    f"AUC {result.auc.value:.4f} ({result.auc.low:.4f} to {result.auc.high:.4f}), "
                    f"TPR at 1% FPR {result.tpr_at_1pct_fpr.value:.3f}",
                    *(f"{name} {attack.auc.value:.3f}" for name, attack in result.attacks.items()),
                    sep="; ",
                    flush=True,
                )


if __name__ == "__main__":
    main()
