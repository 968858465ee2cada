"""Attacking each output of a multi-output model on its own."""

from dataclasses import replace

from modelassay.checks.membership.classifier import combine_scores
from modelassay.checks.membership.reference_attacks import compare_target
from modelassay.checks.membership.sample import AuditSample
from modelassay.checks.membership.statistics import AttackStatistics
from modelassay.core.arrays import Bools
from modelassay.stats.roc import Roc


def build_output_attacks(statistics: AttackStatistics, training_masks: Bools, sample: AuditSample) -> dict[str, Roc]:
    """Return the combination of LiRA and BASE on each output, by its name; nothing unless the audit is joint."""
    spec = sample.records.spec
    if not spec.is_joint:
        return {}
    by_output = list(statistics.components[len(statistics.components) - len(spec.outputs) + 1 :])
    by_output.insert(spec.output_index, replace(statistics, components=()))
    comparisons = (compare_target(output_statistics, training_masks) for output_statistics in by_output)
    return {
        output.name: sample.build_roc(
            combine_scores(comparison.compute_lira_scores(), comparison.compute_base_scores())
        )
        for output, comparison in zip(spec.outputs, comparisons, strict=True)
    }
