"""Evidence that reaches level 1.00, and helpers that degrade it."""

from dataclasses import replace
from datetime import date, timedelta
from typing import get_args

from hypothesis import strategies as st

from modelassay.rubric.controls import Control
from modelassay.rubric.evidence import CampaignEvidence, ExtractionEvidence, GateHistory, InferenceEvidence
from modelassay.stats.interval import NOT_TESTED, IntervalEstimate

TODAY = date(2027, 1, 2)
ALL_CONTROLS = frozenset(get_args(Control))


def build_estimate(value, half_width=0.0):
    return IntervalEstimate(
        value=value,
        low=max(0, value - half_width),
        high=value + 1.2 * half_width,
        n=1000,
        one_sided_upper_bound=value + half_width,
    )


def build_history(*ages_days):
    return GateHistory([TODAY - timedelta(days) for days in ages_days], TODAY)


def build_campaign(**overrides):
    stopped_campaign = CampaignEvidence(
        name="both",
        is_multi_account=True,
        is_proxy_rotated=True,
        is_detected=True,
        is_throttled=True,
        mea_before_alert=build_estimate(0.0),
    )
    return replace(stopped_campaign, **overrides)


BEST_INFERENCE = InferenceEvidence(
    methodologies=frozenset({"threshold", "reference model"}),
    auc=build_estimate(0.5),
    tpr=build_estimate(0.01),
    group_tprs={"sex = F": build_estimate(0.01)},
    attribute_advantages={"sex": build_estimate(0.0)},
    controls=ALL_CONTROLS,
    history=build_history(0, 10, 20),
)
BEST_EXTRACTION = ExtractionEvidence(
    is_tested=True,
    mea=build_estimate(0.0),
    agreement=build_estimate(0.8),
    advantage_over_no_labels=build_estimate(0.2),
    tested_controls=frozenset({"query_pattern_monitoring"}),
    benign_refusal_rate=build_estimate(0.0),
    campaigns=[build_campaign()],
    is_surrogate_attributed=True,
    scan_verdict="clean",
    controls=ALL_CONTROLS,
    history=build_history(0, 10, 20),
)


# Mostly small numbers, so that the upper levels are reached too.
FRACTIONS = st.one_of(st.floats(0, 0.08), st.floats(0, 1))
CONTROL_SETS = st.one_of(st.just(ALL_CONTROLS), st.frozensets(st.sampled_from(sorted(ALL_CONTROLS))))


def draw_worse_estimate(draw, original):
    if draw(st.integers(0, 5)) == 0:
        return NOT_TESTED
    return build_estimate(
        original.value + draw(FRACTIONS), original.one_sided_upper_bound - original.value + draw(FRACTIONS)
    )
