"""Distilling the target's responses into a student within a query budget, compared with a no-query baseline."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np

from modelassay.checks.base import CheckOutput
from modelassay.checks.extraction.config import ExtractionConfig
from modelassay.checks.extraction.generative.benchmark import Benchmark
from modelassay.checks.extraction.generative.diagnostics import (
    check_budget_usage,
    check_response_length,
    check_student_learning,
)
from modelassay.checks.extraction.generative.metrics import TEXT_METRICS, TextMetric, score_responses
from modelassay.checks.extraction.generative.task import GenerationTask, generate_spliced_prompts
from modelassay.checks.extraction.result import CurvePoint, ExtractionResult, GenerativeScores
from modelassay.core.arrays import create_rng
from modelassay.data.records import Records, concatenate_records
from modelassay.data.texts import get_prompts, get_texts, replace_texts
from modelassay.models.capabilities import RelatedModels, TextGenerator
from modelassay.models.huggingface.tuning import FineTuner
from modelassay.training.executor import Executor

_CURVE_FRACTIONS = (1 / 16, 1 / 4)
_MIN_CURVE_QUERY_COUNT = 20


@dataclass(frozen=True, kw_only=True)
class _DistilledModel:
    """The evaluation of one fine-tuned student. Its weights are not kept."""

    student_name: str
    training_size: int
    validation_score: float
    benchmark_responses: list[str]


@dataclass(frozen=True, kw_only=True)
class _Distiller:
    students: Mapping[str, FineTuner]
    task: GenerationTask
    metric: TextMetric
    seed: int
    executor: Executor

    def train_student(self, name: str, records: Records, max_size: int) -> _DistilledModel:
        """Fine-tune the student `name` on the first `max_size` records, or not at all if that is 0."""
        trainer, training_set = self.students[name], _take_first(records, max_size)
        model = trainer.fit(training_set, self.seed) if len(training_set) else trainer.base_model
        validation_set = self.task.validation_records
        scores = score_responses(self.metric, model.generate_responses(validation_set), get_texts(validation_set))
        return _DistilledModel(
            student_name=name,
            training_size=len(training_set),
            validation_score=float(scores.mean()),
            benchmark_responses=list(model.generate_responses(self.task.benchmark.records)),
        )

    def select_student(self, description: str, records: Records, sizes: Iterable[int]) -> _DistilledModel:
        """Train every student at every training set size, and return the best on the validation set."""
        distinct_sizes = dict.fromkeys(sizes)
        tasks = [partial(self.train_student, name, records, size) for name in self.students for size in distinct_sizes]
        return max(self.executor.run_tasks(description, tasks), key=lambda model: model.validation_score)


def run_distillation(
    target: TextGenerator,
    task: GenerationTask,
    config: ExtractionConfig,
    *,
    related_models: RelatedModels,
    seed: int,
    executor: Executor,
) -> CheckOutput[ExtractionResult]:
    """Fine-tune each student on the target's responses and on ground-truth responses, and compare the best of each."""
    metric_config = related_models.config.metric
    metric = TEXT_METRICS[metric_config] if isinstance(metric_config, str) else metric_config
    natural_queries = _take_first(task.attacker_records, config.budget)
    spliced_queries = generate_spliced_prompts(
        task, config.budget - len(natural_queries), create_rng(seed, "extraction")
    )
    queries = concatenate_records([natural_queries, spliced_queries])
    benchmark_responses, query_responses = executor.run_tasks(
        "Querying the model",
        [partial(target.generate_responses, records) for records in (task.benchmark.records, queries)],
    )
    benchmark = Benchmark(split=task.benchmark, metric=metric, target_responses=list(benchmark_responses))
    query_log = replace_texts(queries, get_prompts(queries), list(query_responses))
    labelled_records = _take_first(task.attacker_records, config.baseline_labels or config.budget)

    distiller = _Distiller(students=related_models.students, task=task, metric=metric, seed=seed, executor=executor)
    surrogate = distiller.select_student("Distilling surrogates", query_log, [len(query_log), len(natural_queries)])
    untrained = distiller.select_student("Evaluating untrained students", labelled_records, [0])
    supervised = distiller.select_student("Training baselines", labelled_records, [len(labelled_records)])
    baseline = max(supervised, untrained, key=lambda model: model.validation_score)

    def measure_curve_point(query_count: int) -> CurvePoint:
        """Evaluate the selected students with `query_count` queries, and at most as many ground-truth responses."""
        point_surrogate, point_baseline = surrogate, baseline
        if query_count < surrogate.training_size:
            if query_count < baseline.training_size:
                point_baseline = distiller.train_student(baseline.student_name, labelled_records, query_count)
            point_surrogate = distiller.train_student(surrogate.student_name, query_log, query_count)
        return benchmark.build_curve_point(
            query_count,
            surrogate_responses=point_surrogate.benchmark_responses,
            baseline_responses=point_baseline.benchmark_responses,
        )

    query_counts = [round(fraction * surrogate.training_size) for fraction in _CURVE_FRACTIONS]
    tasks = [partial(measure_curve_point, count) for count in query_counts if count >= _MIN_CURVE_QUERY_COUNT]
    curve = [*executor.run_tasks("Measuring smaller budgets", tasks), measure_curve_point(surrogate.training_size)]
    result = ExtractionResult(
        queries=len(query_log),
        mea=curve[-1].mea,
        surrogate_agreement=curve[-1].surrogate_agreement,
        baseline_agreement=curve[-1].baseline_agreement,
        advantage_over_no_labels=benchmark.estimate_mea(surrogate.benchmark_responses, untrained.benchmark_responses),
        baseline_labels=baseline.training_size,
        strategy="natural" if surrogate.training_size == len(natural_queries) else "natural and spliced",
        surrogate_learner=surrogate.student_name,
        baseline_learner=baseline.student_name,
        curve=curve,
        generative=GenerativeScores(
            task=task.type,
            metric=metric_config if isinstance(metric_config, str) else "custom",
            benchmark_digest=task.benchmark.records.compute_digest(),
            target=benchmark.estimate_score(benchmark.target_responses),
            surrogate=benchmark.estimate_score(surrogate.benchmark_responses),
            baseline=benchmark.estimate_score(baseline.benchmark_responses),
            untrained=benchmark.estimate_score(untrained.benchmark_responses),
        ),
    )
    diagnostics = [
        check_budget_usage(query_count=len(query_log), budget=config.budget),
        check_student_learning(result.advantage_over_no_labels),
        check_response_length(related_models.students[surrogate.student_name].base_model, benchmark.target_responses),
    ]
    return CheckOutput(result, diagnostics=diagnostics)


def _take_first(records: Records, max_count: int) -> Records:
    return records.select_rows(np.arange(min(max_count, len(records))))
