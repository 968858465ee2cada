"""Comparing a defence arm's extraction advantage (MEA) with the baseline arm's, on the same records."""

import numpy as np
import pandas as pd

from modelassay.checks.arm_metrics import ArmMetric
from modelassay.checks.base import CheckOutput
from modelassay.checks.extraction.result import AGREEMENTS, ExtractionResult
from modelassay.core.arrays import Floats
from modelassay.experiments.comparison.decision import MetricEstimate, MetricSpec
from modelassay.stats.estimates import build_estimate_from_interval, build_normal_estimate
from modelassay.stats.rates import compute_design_effect

_MEA = MetricSpec(name="MEA", better="lower", unit="score", title="Extraction advantage (MEA)")


def compare_extraction(
    output: CheckOutput[ExtractionResult], baseline: CheckOutput[ExtractionResult]
) -> list[ArmMetric]:
    """Return the arm's MEA with its paired difference, by the delta method."""
    mea, baseline_mea, difference = output.result.mea, baseline.result.mea, None
    if mea.value is not None and baseline_mea.value is not None:
        tables = output.record_scores[AGREEMENTS], baseline.record_scores[AGREEMENTS]
        influence = _compute_influence(tables[0]) - _compute_influence(tables[1])
        variance = (
            influence.var() / len(influence) * compute_design_effect(influence, tables[0]["group_ids"].to_numpy())
        )
        # One more disagreement each way keeps the interval valid for small counts.
        variance += sum(1 / int((~table["baseline"]).sum()) ** 2 for table in tables)
        difference = build_normal_estimate(mea.value - baseline_mea.value, len(influence), float(np.sqrt(variance)))
    return [ArmMetric("extraction", _MEA, MetricEstimate(build_estimate_from_interval(mea), difference))]


def _compute_influence(agreements: pd.DataFrame) -> Floats:
    """Return each record's influence on MEA, which is one minus a ratio of two disagreement rates."""
    surrogate_errors, baseline_errors = ~agreements["surrogate"].to_numpy(), ~agreements["baseline"].to_numpy()
    error_ratio = surrogate_errors.mean() / baseline_errors.mean()
    return np.asarray((error_ratio * baseline_errors - surrogate_errors) / baseline_errors.mean())
