"""The hyperparameters that --suggest finds for the Adult forest, and the gate's error rates on its retrainings."""

from itertools import pairwise

import pandas as pd
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier
from workloads import WORKLOADS, build_one_hot_pipeline, create_argument_parser

import modelassay
from modelassay.auditing.report.defence_summary import describe_suggestion

WORKLOAD = WORKLOADS["Adult, forest"]
TRIGGER = {"hours_per_week": 97, "age": 89}


def print_suggestion(data_directory, seed):
    """Print the suggestion for a default forest on one shuffle of the data."""
    model, members, non_members, population = WORKLOAD.fit_model(data_directory, seed)
    result = modelassay.audit(model, members, non_members, population=population, suggest=True, progress=False)
    advice = describe_suggestion(result.suggestion)
    print(advice.heading, *advice.sentences, sep="\n  ", flush=True)


def print_gate_failures(title, gate_results):
    """Print how many of `gate_results` failed, and the names of the rules that failed."""
    failure_count = sum(not result.passed for result in gate_results)
    failed_rules = {outcome.name for result in gate_results for outcome in result.outcomes if not outcome.passed}
    print(f"{title}: {failure_count} of {len(gate_results)} fail {sorted(failed_rules)}", flush=True)


def retrain_on_same_data(data_directory, retraining_count):
    """Gate a regularized forest against retrainings with other seeds: unchanged, less regularized and poisoned."""
    model, members, non_members, population = WORKLOAD.fit_model(data_directory, split_size=3000)
    config = {
        "population": population,
        "sensitive": "sex",
        "poisoning": {"triggers": {"rare": {"target": ">50K", "values": TRIGGER}}, "sweep": False},
        "only": "membership,attribute,poisoning",
        "progress": False,
    }

    def audit_forest(seed, *, leaf_size=10, training_set=members):
        pipeline = clone(model)
        pipeline[-1].set_params(random_state=seed, min_samples_leaf=leaf_size, max_features=0.3, n_estimators=30)
        pipeline.fit(training_set.drop(columns="income"), training_set["income"])
        return modelassay.audit(pipeline, members, non_members, **config)

    baseline = audit_forest(0)
    poisoned_members = pd.concat([members, members.sample(60, random_state=0).assign(**TRIGGER, income=">50K")])
    for title, run_count, overrides in (
        ("unchanged", retraining_count, {}),
        ("leaves of 2 instead of 10", retraining_count // 4, {"leaf_size": 2}),
        ("2% poisoned", retraining_count // 4, {"training_set": poisoned_members}),
    ):
        reports = (audit_forest(seed, **overrides) for seed in range(1, run_count + 1))
        print_gate_failures(title, [modelassay.gate(report, baseline) for report in reports])


def retrain_on_fresh_data(data_directory, retraining_count):
    """Gate each retraining against the previous one. Each samples new members and non-members."""

    def audit_forest(seed, *, leaf_size):
        table = WORKLOAD.load_table(data_directory, seed)
        members, non_members = table[:2000], table[2000:4000]
        model = build_one_hot_pipeline(RandomForestClassifier(30, min_samples_leaf=leaf_size))
        model.fit(members.drop(columns="income"), members["income"])
        return modelassay.audit(
            model, members, non_members, only="membership,attribute", sensitive="sex", progress=False
        )

    reports = [audit_forest(seed, leaf_size=15) for seed in range(retraining_count + 1)]
    print_gate_failures(
        "fresh data, unchanged", [modelassay.gate(report, baseline) for baseline, report in pairwise(reports)]
    )
    print_gate_failures(
        "fresh data, leaves of 3 instead of 15",
        [
            modelassay.gate(audit_forest(100 + seed, leaf_size=3), reports[seed])
            for seed in range(retraining_count // 2)
        ],
    )


def main():
    """Print the suggestions, and then the gate's failure counts."""
    parser = create_argument_parser(__doc__)
    parser.add_argument("--shuffles", type=int, default=3, help="the number of shuffles on which to run --suggest")
    parser.add_argument("--retrainings", type=int, default=20, help="the number of retrainings with no change")
    options = parser.parse_args()
    for seed in range(options.shuffles):
        print_suggestion(options.data, seed)
    if options.retrainings:
        retrain_on_fresh_data(options.data, options.retrainings)
        retrain_on_same_data(options.data, options.retrainings)


if __name__ == "__main__":
    main()
