"""Membership inference under the null hypothesis: the model was trained on neither split, so the true AUC is 0.5."""

import numpy as np
from workloads import WORKLOADS, create_argument_parser

import modelassay


def main():
    """Print each seed's AUC, and then the coverage of the confidence interval and the mean metrics."""
    parser = create_argument_parser(__doc__)
    parser.add_argument("--seeds", type=int, default=40, help="the number of audits, each with another shuffle")
    parser.add_argument("--split-size", type=int, default=1000, help="the number of records per split")
    parser.add_argument("--jobs", type=int, help="the number of CPU cores to use; by default all")
    options = parser.parse_args()
    results = []
    for seed in range(options.seeds):
        fitted = WORKLOADS["Adult, forest"].fit_model(options.data, seed, split_size=options.split_size)
        unseen_splits = fitted.non_members, fitted.population[: options.split_size]
        result = modelassay.audit(
            fitted.model, *unseen_splits, only="membership", seed=seed, jobs=options.jobs, progress=False
        ).membership
        print(f"Seed {seed}: AUC {result.auc.value:.3f} ({result.auc.low:.3f} to {result.auc.high:.3f})", flush=True)
        results.append(result)
    covered_count = sum(result.auc.low <= 0.5 <= result.auc.high for result in results)
    print(f"The AUC's confidence interval contains 0.5 in {covered_count} of {options.seeds} audits")
    print(f"Mean AUC {np.mean([result.auc.value for result in results]):.4f}")
    print(f"Mean TPR at 1% FPR {np.mean([result.tpr_at_1pct_fpr.value for result in results]):.2%}")


if __name__ == "__main__":
    main()
