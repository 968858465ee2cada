"""The strength of each default attack, as the mean and range over several shuffles of the data."""

import pandas as pd
from workloads import WORKLOADS, create_argument_parser

import modelassay

SENSITIVE_COLUMNS = {"Adult, forest": ["marital_status", "occupation", "race", "age"]}
MIN_POPULATION_SIZE = 1000


def measure_attacks(workload_name, data_directory, seed):
    """Run a default audit on one shuffle, and return its point estimates by title."""
    model, members, non_members, population = WORKLOADS[workload_name].fit_model(data_directory, seed)
    result = modelassay.audit(
        model,
        members,
        non_members,
        population=population if len(population) > MIN_POPULATION_SIZE else None,
        sensitive=SENSITIVE_COLUMNS.get(workload_name),
        progress=False,
    )
    estimates = {
        "AUC": result.membership.auc,
        "TPR at 1% FPR": result.membership.tpr_at_1pct_fpr,
        "TPR at 0.1% FPR": result.membership.tpr_at_0_1pct_fpr,
        "surrogate agreement": result.extraction.surrogate_agreement,
        "baseline agreement": result.extraction.baseline_agreement,
        "MEA": result.extraction.mea,
        **{f"advantage on {column}": attack.advantage for column, attack in result.attribute.items()},
    }
    return {title: estimate.value for title, estimate in estimates.items()}


def main():
    """Print the metrics of each selected workload."""
    parser = create_argument_parser(__doc__)
    parser.add_argument("--shuffles", type=int, default=3, help="the number of audits of each workload")
    parser.add_argument("--only", default="", help="a substring of a workload's name")
    options = parser.parse_args()
    for name in WORKLOADS:
        if options.only in name:
            metrics = pd.DataFrame([measure_attacks(name, options.data, seed) for seed in range(options.shuffles)])
            print(name)
            for title, values in metrics.items():
                mean = values.mean(skipna=False)
                print(f"  {title:28} {mean:.3f} ({values.min():.3f} to {values.max():.3f})", flush=True)


if __name__ == "__main__":
    main()
