"""The effect of budgets alone on in-distribution queries from many accounts, and their cost to benign clients."""

from workloads import WORKLOADS, create_argument_parser

import modelassay

BUDGETS = {
    "100 rows per account": {"account": {"rows": 100}},
    "5,000 rows globally, 10% for new accounts": {"everyone": {"rows": 5000}, "newcomer_share": 0.1},
}
CAMPAIGN_NAMES = ("natural, many accounts and addresses", "natural, fresh accounts", "natural, diluted")


def main():
    """Audit each workload behind each budget, and print the results of its campaigns."""
    data_directory = create_argument_parser(__doc__).parse_args().data
    for name in ("Adult, forest", "Bank marketing, forest"):
        model, members, non_members, population = WORKLOADS[name].fit_model(data_directory)
        for title, budgets in BUDGETS.items():
            config = {"only": "extraction", "guard": {"budgets": budgets}, "progress": False}
            result = modelassay.audit(model, members, non_members, population=population, **config)
            unguarded_mea = result.extraction.unguarded_mea.value
            print(f"{name}; {title}: level {result.rubric.extraction.level}, unguarded MEA {unguarded_mea:.2f}")
            for campaign in result.extraction.campaigns:
                if campaign.name in CAMPAIGN_NAMES:
                    print(
                        f"  {campaign.name:37} {campaign.answered:5} admitted, MEA {campaign.mea.value:.2f}, rejected "
                        f"{campaign.benign_refused.value:.1%} of benign clients, "
                        f"{campaign.new_customers_refused.value:.0%} of new ones",
                        flush=True,
                    )


if __name__ == "__main__":
    main()
