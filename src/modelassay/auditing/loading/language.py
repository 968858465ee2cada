"""Resolving the input spec of a language model, and parsing its texts as the model saw them in training."""

from dataclasses import replace

import numpy as np

from modelassay.auditing.config import AuditConfig
from modelassay.auditing.loading.base import ParsedInputs, RecordSources
from modelassay.auditing.report.metadata import LanguageMetadata
from modelassay.core.errors import InputError, format_values
from modelassay.core.frozen import Diagnostic
from modelassay.data.column_roles import RequestedColumns
from modelassay.data.records import Records
from modelassay.data.texts import (
    build_text_input_spec,
    get_prompts,
    get_texts,
    open_texts,
    parse_texts,
    replace_texts,
    resolve_text_columns,
)
from modelassay.models.base import LoadOptions, Target
from modelassay.models.capabilities import RelatedModels, TokenizingGenerator, TokenScorer
from modelassay.models.huggingface.adapter import require_language_extra
from modelassay.models.huggingface.config import LanguageConfig

_DEFAULT_MAX_TOKENS = 1024
_MAX_NEGLIGIBLE_FRACTION = 0.01
_PREDICTOR_KEYS = (
    "guard",
    "endpoint",
    "predictions",
    "features",
    "label_values",
    "classes",
    "task",
    "sample_weight",
    "metric",
    "arms",
    "suggest",
)


def validate_language_config(config: AuditConfig, sources: RecordSources) -> None:
    """Raise InputError if the plan has a key that applies only to predictors, or the non-members are missing."""
    require_language_extra()
    if unsupported_keys := [key for key in _PREDICTOR_KEYS if getattr(config, key)]:
        raise InputError(
            f"{format_values(unsupported_keys)} cannot be used with a language model. Remove it, and see [language]."
        )
    if sources.non_members is None:
        raise InputError("Missing --non-members. A language model's audit needs texts that it was not trained on.")


def parse_language_inputs(
    target: Target, sources: RecordSources, config: AuditConfig, options: LoadOptions
) -> ParsedInputs:
    """Resolve the text and prompt columns from the members, parse every split, and load the plan's other models.

    Raises:
        InputError: The plan or the records do not suit a language model.
    """
    validate_language_config(config, sources)
    language = config.language or LanguageConfig()
    prompt_columns = (language.prompt,) if language.prompt else ()
    requested = RequestedColumns(config.label, config.sensitive, config.person, prompt_columns, record_id=config.id)
    sources_by_role = {"members": sources.members, "non-members": sources.non_members, "population": sources.population}
    tables = {
        role: open_texts(source, role, requested.names, config.encoding)
        for role, source in sources_by_role.items()
        if source is not None
    }
    columns = resolve_text_columns(tables["members"], requested)
    splits = {role: parse_texts(table, columns) for role, table in tables.items()}

    has_prompts, max_tokens, diagnostics = bool(columns.features), None, []
    if model := target.get_capability(TokenizingGenerator):
        if model.requires_prompts and not has_prompts:
            raise InputError("A sequence-to-sequence model needs its inputs. Name their column in language.prompt.")
        model = model.with_record_format(has_prompts=has_prompts)
        target = replace(target, predictor=model)
        # This precedes the comparison of the splits, since texts that differ only beyond the limit are duplicates.
        max_tokens = min(language.max_tokens or _DEFAULT_MAX_TOKENS, model.context_length)
        truncated = {role: _truncate_records(records, model, max_tokens) for role, records in splits.items()}
        diagnostics.append(_check_truncation(splits["members"], truncated["members"], max_tokens, language))
        splits = truncated
    non_empty = {role: _drop_empty_texts(records, role) for role, records in splits.items()}
    diagnostics += _check_empty_texts(splits, non_empty)

    target, references = _attach_related_models(target, config, options, has_prompts=has_prompts)
    metadata = LanguageMetadata(
        prompt=next(iter(columns.features), None),
        max_tokens=max_tokens,
        chat_template=bool(model and model.uses_chat_template),
        references=references,
        new_tokens=language.new_tokens,
        distillation=language.distillation,
    )
    return ParsedInputs(
        target=target,
        input_spec=build_text_input_spec(columns),
        members=non_empty["members"],
        non_members=non_empty["non-members"],
        population=non_empty.get("population"),
        diagnostics=tuple(diagnostics),
        language=metadata,
    )


def _attach_related_models(
    target: Target, config: AuditConfig, options: LoadOptions, *, has_prompts: bool
) -> tuple[Target, dict[str, str]]:
    """Return `target` with the `RelatedModels` that its checks need, and a description of each reference model."""
    from modelassay.models.huggingface.related import load_baselines, load_student_trainers

    language, baselines, students = config.language or LanguageConfig(), {}, {}
    if "membership" in config.check_names and target.get_capability(TokenScorer) is not None:
        baselines = load_baselines(language, config.recipe, options, has_prompts=has_prompts)
    if "extraction" in config.check_names:
        students = load_student_trainers(language, config.recipe, options, has_prompts=has_prompts)
    target = replace(
        target,
        capabilities=(*target.capabilities, RelatedModels(config=language, baselines=baselines, students=students)),
        libraries=(*target.libraries, "torch", "transformers"),
    )
    return target, {name: f"{model.description}, weights {model.digest[:12]}" for name, model in baselines.items()}


def _truncate_records(records: Records, model: TokenizingGenerator, max_tokens: int) -> Records:
    pairs = zip(get_prompts(records), get_texts(records), strict=True)
    prompts, texts = zip(*(model.truncate_record(prompt, text, max_tokens) for prompt, text in pairs), strict=True)
    return replace_texts(records, prompts, texts)


def _drop_empty_texts(records: Records, role: str) -> Records:
    has_text = np.array([bool(text.strip()) for text in get_texts(records)])
    if not has_text.any():
        raise InputError(
            f"The {role} hold no text. Check the label column, and that the prompts fit in language.max_tokens."
        )
    return records.select_rows(has_text)


def _check_empty_texts(before: dict[str, Records], after: dict[str, Records]) -> list[Diagnostic]:
    """Report the members and non-members that were dropped, given each split by role."""
    before_count, after_count = (len(splits["members"]) + len(splits["non-members"]) for splits in (before, after))
    if not (dropped_count := before_count - after_count):
        return []
    message = f"{dropped_count:,} records were left out: their text is empty, or their prompt fills the token limit."
    is_negligible = dropped_count < _MAX_NEGLIGIBLE_FRACTION * after_count
    return [Diagnostic(name="empty texts", passed=is_negligible, message=message)]


def _check_truncation(members: Records, truncated: Records, max_tokens: int, language: LanguageConfig) -> Diagnostic:
    """Fail if many members were truncated to a length other than the one that the plan declares."""
    count = sum(before != after for before, after in zip(get_texts(members), get_texts(truncated), strict=True))
    message = f"No member is longer than {max_tokens:,} tokens."
    if count:
        message = f"{count:,} of the {len(members):,} members are longer than {max_tokens:,} tokens, and are truncated."
    has_untested_text = max_tokens != language.max_tokens and count > _MAX_NEGLIGIBLE_FRACTION * len(members)
    if has_untested_text:
        message += " Memorization of the rest is not measured. Pass the chunks that the model was trained on."
    if language.max_tokens is None:
        message += " If training truncated texts, set language.max_tokens to that length, or the leak is diluted."
    return Diagnostic(name="length", passed=not has_untested_text, message=message, understates=has_untested_text)
