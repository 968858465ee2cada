"""Loading the plan's `reference_model` checkpoints."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from modelassay.auditing.config import AuditConfig
from modelassay.auditing.loading.inputs import AuditInputs, build_load_options
from modelassay.core.errors import InputError
from modelassay.models.base import LoadOptions, ModelSource, Target, wrap_prediction_errors
from modelassay.models.black_box import select_smoke_test_records
from modelassay.models.capabilities import TokenizingGenerator
from modelassay.models.registry import load_target
from modelassay.models.user_trainer import build_predictor


def attach_reference_models(inputs: AuditInputs, config: AuditConfig, *, trust_pickle: bool) -> AuditInputs:
    """Return `inputs` with the plan's reference models on its target. A file of weights gets the target's architecture.

    Raises:
        InputError: A reference model cannot be loaded, or does not accept the records.
    """
    if not config.reference_model or "membership" not in config.check_names:
        return inputs
    options = build_load_options(config, trust_pickle=trust_pickle)
    options = replace(options, purpose="reference", architecture=config.architecture or inputs.model)
    models = {}
    for number, value in enumerate(config.reference_model, start=1):
        name = f"{number} ({Path(value).name})" if isinstance(value, str | Path) else str(number)
        try:
            models[name] = _load_reference_model(value, inputs, options, config.seed)
        except InputError as error:
            raise InputError(f"The reference model {name} cannot be used. {error}") from error
    return replace(inputs, target=replace(inputs.target, reference_models=models))


def _load_reference_model(value: Any, inputs: AuditInputs, options: LoadOptions, seed: int) -> Any:
    """Return a `Target` that predicts the audit's classes or, for a language model, a `TokenScorer`."""
    is_predictor = inputs.target.is_predictor
    loaded = load_target(ModelSource.from_value(value, is_text_generator=not is_predictor), options)
    if isinstance(loaded, Target) and not is_predictor:
        generator = loaded.require_capability(TokenizingGenerator)
        return generator.with_record_format(has_prompts=bool(inputs.columns.features))
    with wrap_prediction_errors():
        predictor = build_predictor(loaded, inputs.members, seed)
    reference = replace(inputs.target, predictor=predictor)
    reference.predict_scores(select_smoke_test_records(inputs.members))
    return reference
