"""The detection latency of the guard's monitor, and the benign clients that it blocks meanwhile."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from traffic import (
    generate_attack_requests,
    generate_benign_requests,
    generate_in_distribution_rows,
    generate_perturbed_rows,
    generate_synthetic_rows,
)
from workloads import create_argument_parser

from modelassay.guard import Guard, RefusedError
from modelassay.guard.calibration import calibrate_profile


class Campaign(NamedTuple):
    """An attack that sends one of every `request_interval` requests."""

    title: str
    generate_rows: Callable
    account_count: int
    request_interval: int


class ReplayResult(NamedTuple):
    """The outcome of one simulation. `detection_latency` counts the attack queries up to the first alert."""

    detection_latency: float
    admitted_count: int
    sent_count: int
    rejected_client_count: int
    alert_count: int


LABEL_COLUMNS = {"adult": "income", "bank_marketing": "y"}
MONITOR_ONLY_SETTINGS = {"store": ":memory:", "budgets": {"account": [], "group": []}}
QUERY_BUDGET = 2000
WARM_UP_REQUEST_COUNT = 3000
CAMPAIGNS = [
    Campaign("synthetic", generate_synthetic_rows, 1, 10),
    Campaign("perturbed", generate_perturbed_rows, 1, 10),
    Campaign("synthetic", generate_synthetic_rows, 50, 10),
    Campaign("perturbed", generate_perturbed_rows, 50, 10),
    Campaign("perturbed, noise 0.25", partial(generate_perturbed_rows, noise=0.25), 1, 10),
    Campaign("perturbed, noise 0.25", partial(generate_perturbed_rows, noise=0.25), 50, 10),
    Campaign("perturbed, 1,000 seeds", partial(generate_perturbed_rows, seed_row_count=1000), 50, 10),
    Campaign("synthetic", generate_synthetic_rows, 50, 50),
    Campaign("perturbed", generate_perturbed_rows, 50, 50),
    Campaign("in-distribution", generate_in_distribution_rows, 50, 10),
]


def try_admit(guard, request):
    """Send one request, and return whether the guard admits it."""
    try:
        guard.admit([request.row], request.caller)
    except RefusedError:
        return False
    return True


def replay_requests(profile, benign_requests, *, attack_requests=None, request_interval=None):
    """Send the benign requests to a new guard, with an attack as one of every `request_interval` after the warm-up."""
    alerts = []
    guard = Guard(MONITOR_ONLY_SETTINGS, profile=profile, on_alarm=lambda alert, timestamp: alerts.append(alert))
    rejected_clients, sent_count, admitted_count, detection_latency = set(), 0, 0, np.inf
    for index, request in enumerate(benign_requests):
        if not try_admit(guard, request):
            rejected_clients.add(request.caller.account)
        is_attack_active = attack_requests and index >= WARM_UP_REQUEST_COUNT and sent_count < QUERY_BUDGET
        if is_attack_active and index % (request_interval - 1) == 0:
            previous_alert_count = len(alerts)
            sent_count += 1
            if try_admit(guard, next(attack_requests)):
                admitted_count += 1
            if len(alerts) > previous_alert_count:
                detection_latency = min(detection_latency, sent_count)
    return ReplayResult(detection_latency, admitted_count, sent_count, len(rejected_clients), len(alerts))


def measure_dataset(name, table, *, campaigns, run_count):
    """Print the false positives without an attack, and then the median results of each campaign."""
    calibration_size = min(10_000, len(table) // 3)
    profile = calibrate_profile(table[:calibration_size])
    attacker_table, client_table = table[calibration_size : calibration_size + 2000], table[calibration_size + 2000 :]
    benign_runs = [
        generate_benign_requests(client_table, 1000, np.random.default_rng(seed)) for seed in range(run_count)
    ]
    baseline = pd.DataFrame([replay_requests(profile, requests) for requests in benign_runs])
    print(
        f"{name}, no campaign: {baseline.rejected_client_count.tolist()} of 1,000 benign clients rejected, "
        f"{baseline.alert_count.tolist()} alerts"
    )
    for campaign in campaigns:
        results = []
        for seed, benign_requests in enumerate(benign_runs):
            rows = campaign.generate_rows(attacker_table, np.random.default_rng(seed))
            attack_requests = generate_attack_requests(rows, campaign.account_count)
            results.append(
                replay_requests(
                    profile,
                    benign_requests,
                    attack_requests=attack_requests,
                    request_interval=campaign.request_interval,
                )
            )
        median = ReplayResult(*np.median(results, axis=0))
        print(
            f"  {campaign.title:23} {campaign.account_count:2} accounts, 1 in {campaign.request_interval}: "
            f"alert after {median.detection_latency:4.0f}, {median.admitted_count:4.0f} of {median.sent_count:4.0f} "
            f"admitted, at most {max(result.rejected_client_count for result in results)} benign clients rejected",
            flush=True,
        )


def main():
    """Run the benchmark on each selected dataset."""
    parser = create_argument_parser(__doc__)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--only", default="", help="a substring of a dataset's name")
    parser.add_argument("--campaigns", type=int, default=len(CAMPAIGNS), help="the number of campaigns to run")
    options = parser.parse_args()
    for name, label_column in LABEL_COLUMNS.items():
        if options.only in name:
            table = pd.read_csv(options.data / f"{name}.csv.gz").drop(columns=label_column)
            table = table.sample(frac=1, random_state=0)
            measure_dataset(name, table, campaigns=CAMPAIGNS[: options.campaigns], run_count=options.runs)


if __name__ == "__main__":
    main()
