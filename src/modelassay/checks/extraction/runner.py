"""Running the extraction attack that the target's capabilities allow."""

from dataclasses import asdict

import pandas as pd

from modelassay.checks.base import CheckOutput
from modelassay.checks.context import AuditContext
from modelassay.checks.extraction.attack import run_model_extraction
from modelassay.checks.extraction.config import ExtractionConfig
from modelassay.checks.extraction.generative.task import GenerationTask, split_generation_task
from modelassay.checks.extraction.result import AGREEMENTS, ExtractionResult
from modelassay.models.capabilities import RelatedModels, TextGenerator


def run_extraction(context: AuditContext, config: ExtractionConfig) -> CheckOutput[ExtractionResult]:
    """Train surrogate models on the target's predictions or, for a language model, on its responses."""
    target = context.exact_target  # the query defence applies the arm's hardening itself
    if target.is_predictor:
        result, agreements = run_model_extraction(
            target, context.splits, config, defence=context.query_defence, seed=context.seed, executor=context.executor
        )
        return CheckOutput(result, record_scores={AGREEMENTS: pd.DataFrame(asdict(agreements))})

    from modelassay.checks.extraction.generative.distillation import run_distillation

    return run_distillation(
        target.require_capability(TextGenerator),
        get_generation_task(context),
        config,
        related_models=target.require_capability(RelatedModels),
        seed=context.seed,
        executor=context.executor,
    )


def get_generation_task(context: AuditContext) -> GenerationTask:
    """Return the attacker's prompts and the benchmark; raise InputError if there are too few."""
    benchmark_size = context.target.require_capability(RelatedModels).config.benchmark_records
    return split_generation_task(context.splits, benchmark_size=benchmark_size, seed=context.seed)
