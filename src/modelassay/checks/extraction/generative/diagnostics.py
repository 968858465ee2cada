"""Diagnostics that detect a distillation attack too weak for its MEA to be meaningful."""

from collections.abc import Sequence

from modelassay.core.frozen import Diagnostic
from modelassay.models.huggingface.model import LanguageModel
from modelassay.stats.interval import IntervalEstimate

_MIN_STUDENT_ADVANTAGE = 0.2
_MAX_TRUNCATED_FRACTION = 0.1


def check_budget_usage(*, query_count: int, budget: int) -> Diagnostic:
    """Fail if the attacker ran out of prompts before it used the whole budget."""
    message = f"The attacker sent {query_count:,} of the {budget:,} prompts that extraction.budget allows."
    if query_count < budget:
        message += " It had no more prompts, so a better surrogate may be possible. Provide more with --population."
    return Diagnostic(name="budget", passed=query_count == budget, message=message)


def check_student_learning(advantage: IntervalEstimate) -> Diagnostic:
    """Fail if the `advantage` over the untrained student is small: that would make any model look hard to extract."""
    has_failed = advantage.value is not None and (not advantage.low or advantage.value < _MIN_STUDENT_ADVANTAGE)
    message = "There is no evidence that the student model is unable to learn the task."
    if has_failed:
        message = (
            "The model outperforms the untrained student, but the surrogate barely does, so MEA may be "
            "underestimated. Try other language.students, or other values in language.distillation."
        )
    return Diagnostic(name="student", passed=not has_failed, message=message)


def check_response_length(student: LanguageModel, target_responses: Sequence[str]) -> Diagnostic:
    """Fail if many of the target's responses are longer than `student` may generate, which caps its score."""
    tokenizer, max_new_tokens = student.prompt_tokenizer.tokenizer, student.max_new_tokens
    truncated_count = sum(len(tokenizer.tokenize(response)) > max_new_tokens for response in target_responses)
    has_failed = truncated_count > _MAX_TRUNCATED_FRACTION * len(target_responses)
    message = (
        f"{truncated_count:,} of the model's {len(target_responses):,} responses exceed the surrogate's limit of "
        f"{max_new_tokens:,} tokens."
    )
    if has_failed:
        message += " MEA may be underestimated. Increase language.new_tokens."
    return Diagnostic(name="answer length", passed=not has_failed, message=message)
