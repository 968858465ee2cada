"""The watermark's detection rate on surrogate models, and its false positive rate on independent models."""

import warnings
from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.tree import DecisionTreeClassifier
from threadpoolctl import threadpool_limits
from workloads import WORKLOADS, build_one_hot_pipeline, create_argument_parser

from modelassay.guard import Caller, Guard


class Attack(NamedTuple):
    """A surrogate's estimator, its query budget and the number of accounts that send the queries."""

    estimator: Any
    query_count: int = 2000
    account_count: int = 1


class CampaignResult(NamedTuple):
    """The guard after a campaign, and the indices of the attacker's queries with the labels that it received."""

    guard: Guard
    row_indices: np.ndarray
    labels: np.ndarray


GUARD_SETTINGS = {"store": ":memory:", "watermark": {}}
TREE = DecisionTreeClassifier(random_state=1)
FOREST = RandomForestClassifier(50, random_state=1)
BOOSTER = HistGradientBoostingClassifier(random_state=1)
MLP = MLPClassifier(random_state=1)
ATTACKS = {
    "tree": Attack(TREE),
    "forest": Attack(FOREST),
    "booster": Attack(BOOSTER),
    "tree, 50 accounts": Attack(TREE, account_count=50),
    "tree of depth 8": Attack(DecisionTreeClassifier(max_depth=8, random_state=1)),
    "MLP": Attack(MLP, query_count=10_000),
    "MLP, stopped early": Attack(MLPClassifier(early_stopping=True, random_state=1), query_count=10_000),
}
BENIGN_CLIENT_COUNT = 100
BENIGN_QUERY_COUNT = 4000
BATCH_SIZE = 20
# The keys determine which queries are watermarked, so changing them changes the published results.
SURROGATE_KEY_PREFIX = "key"
INDEPENDENT_KEY_PREFIX = "innocent"


def fit_pipeline(estimator, features, labels):
    """Return a clone of `estimator`, fitted behind a one-hot encoder."""
    with warnings.catch_warnings(action="ignore"):
        return build_one_hot_pipeline(clone(estimator)).fit(features, labels)


def run_campaign(features, scores, *, key, query_count, account_count, seed):
    """Send an attacker's queries to a new guard, interleaved with those of benign clients."""
    guard, rng = Guard(GUARD_SETTINGS, key=key), np.random.default_rng(seed)
    row_indices = rng.permutation(len(features))[: query_count + BENIGN_QUERY_COUNT]
    rows, labels = features.iloc[row_indices].to_dict("records"), np.zeros(len(row_indices), dtype=int)
    for batch_index in rng.permutation(len(row_indices) // BATCH_SIZE):
        batch = slice(batch_index * BATCH_SIZE, (batch_index + 1) * BATCH_SIZE)
        if batch.start < query_count:
            account = f"attacker {batch_index % account_count}"
        else:
            account = f"client {batch_index % BENIGN_CLIENT_COUNT}"
        labels[batch] = guard.harden(scores[row_indices[batch]], rows[batch], Caller(account)).argmax(axis=1)
    return CampaignResult(guard, row_indices[:query_count], labels[:query_count])


def measure_attribution(features, scores, *, attack_name, key_count):
    """Print how often the surrogates of one attack are detected and attributed, over `key_count` keys."""
    estimator, query_count, account_count = ATTACKS[attack_name]
    outcomes = defaultdict(list)
    for seed in range(key_count):
        key = f"{SURROGATE_KEY_PREFIX} {seed}"
        guard, row_indices, labels = run_campaign(
            features, scores, key=key, query_count=query_count, account_count=account_count, seed=seed
        )
        suspects = {attack_name: fit_pipeline(estimator, features.iloc[row_indices], labels)}
        if estimator is FOREST:
            transfer_set = features.drop(features.index[row_indices])[:query_count]
            student = fit_pipeline(estimator, transfer_set, suspects[attack_name].predict(transfer_set))
            suspects[f"{attack_name}, distilled again"] = student
        attacker_ids = {guard.name_of(f"attacker {index}") for index in range(account_count)}
        for name, suspect in suspects.items():
            result = guard.trace(lambda rows, suspect=suspect: suspect.predict(pd.DataFrame(rows)))
            outcomes[name].append(
                {
                    "p_value": result.p_value,
                    "is_detected": result.recognised,
                    "is_attributed": result.account in attacker_ids,
                    "is_misattributed": result.account not in {None, *attacker_ids},
                    "changed_fraction": np.mean(labels != scores[row_indices].argmax(axis=1)),
                }
            )
    for name, records in outcomes.items():
        table = pd.DataFrame(records)
        print(
            f"  {name}, {query_count:,} queries, {key_count} keys: detected {table.is_detected.sum()}, "
            f"attributed to the attacker {table.is_attributed.sum()}, to a client {table.is_misattributed.sum()}; "
            f"median p {table.p_value.median():.1g}, maximum {table.p_value.max():.1g}; "
            f"at most {table.changed_fraction.max():.2%} of the attacker's responses changed",
            flush=True,
        )


def measure_false_positives(features, scores, *, models, key_count):
    """Print the distribution of the p-values of independent `models`, over `key_count` keys."""
    cached_predictions, p_values = {}, []

    def predict_once(model, rows):
        """The traffic is the same for every key, so the logged rows and the predictions are too."""
        if model not in cached_predictions:
            cached_predictions[model] = model.predict(pd.DataFrame(rows))
        return cached_predictions[model]

    for index in range(key_count):
        key = f"{INDEPENDENT_KEY_PREFIX} {index}"
        guard = run_campaign(features, scores, key=key, query_count=2000, account_count=1, seed=0).guard
        p_values += [guard.trace(lambda rows, model=model: predict_once(model, rows)).p_value for model in models]
    counts = ", ".join(f"{np.sum(np.array(p_values) < alpha)} below {alpha}" for alpha in (0.05, 0.01, 0.001))
    print(f"  {len(models)} independent models, {key_count} keys: of {len(p_values)} p-values, {counts}", flush=True)


def main():
    """Run both measurements on each workload."""
    parser = create_argument_parser(__doc__)
    parser.add_argument("--workloads", nargs="+", default=["Adult, forest", "Bank marketing, forest"])
    parser.add_argument("--surrogates", nargs="*", default=list(ATTACKS), choices=list(ATTACKS))
    parser.add_argument("--keys", type=int, default=10, help="the number of keys for each surrogate")
    parser.add_argument("--independent-keys", type=int, default=100, help="the number of keys for independent models")
    options = parser.parse_args()
    for name in options.workloads:
        workload = WORKLOADS[name]
        target, members, non_members, population = workload.fit_model(options.data)
        features = population.drop(columns=workload.label).drop_duplicates()
        scores = target.predict_proba(features)
        print(name, flush=True)
        for attack_name in options.surrogates:
            measure_attribution(features, scores, attack_name=attack_name, key_count=options.keys)
        if options.independent_keys:
            training_sets = {FOREST: members, TREE: non_members, BOOSTER: non_members, MLP: non_members[:2000]}
            models = [
                fit_pipeline(
                    estimator, table[features.columns], np.searchsorted(target.classes_, table[workload.label])
                )
                for estimator, table in training_sets.items()
            ]
            measure_false_positives(features, scores, models=models, key_count=options.independent_keys)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
