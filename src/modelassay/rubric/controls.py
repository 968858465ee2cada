"""The fixed list of controls that a plan can declare."""

from typing import Literal

Control = Literal[
    "privacy_preserving_training",
    "regularisation",
    "data_minimisation",
    "access_control",
    "monitoring",
    "output_hardening",
    "regression_thresholds",
    "query_pattern_monitoring",
    "cross_account_linkage",
    "aggregate_budget",
    "rate_limit",
    "account_terms",
]

PRIVACY_CONTROLS: frozenset[Control] = frozenset(
    {
        "privacy_preserving_training",
        "regularisation",
        "data_minimisation",
        "access_control",
        "monitoring",
        "output_hardening",
    }
)
"""Declaring one of these raises the inference level of a model with material leakage from 0.00 to 0.25."""

EXTRACTION_CONTROLS: frozenset[Control] = frozenset(
    {"query_pattern_monitoring", "cross_account_linkage", "output_hardening", "aggregate_budget"}
)
"""The extraction-specific controls. They count only once a campaign has tested them."""
