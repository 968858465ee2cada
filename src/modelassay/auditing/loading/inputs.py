"""Loading the model and the records of an audit, for every type of model."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from joblib import cpu_count

from modelassay.auditing.config import AuditConfig
from modelassay.auditing.loading.base import ParsedInputs, RecordSources
from modelassay.auditing.loading.images import ImageLoader, build_image_loader
from modelassay.auditing.loading.language import parse_language_inputs, validate_language_config
from modelassay.auditing.loading.predictors import parse_predictor_inputs
from modelassay.auditing.loading.text_columns import resolve_text_columns
from modelassay.auditing.loading.units import UnitConversion, find_unit_conversion
from modelassay.auditing.loading.weights import apply_sample_weights
from modelassay.core.errors import InputError
from modelassay.core.frozen import Diagnostic
from modelassay.data.augmentation import validate_augmentation
from modelassay.data.parsing import load_records
from modelassay.data.readers.sources import Source
from modelassay.data.records import Records
from modelassay.models.base import LoadOptions, ModelSource, Target
from modelassay.models.capabilities import RecipeSource, TokenScorer, TrainerFactory
from modelassay.models.http.adapter import TextEndpoint
from modelassay.models.http.connection import EndpointConnection
from modelassay.models.predictions.adapter import SavedPredictions
from modelassay.models.registry import is_language_model, load_target
from modelassay.models.user_trainer import build_user_trainer
from modelassay.training.config import RecipeConfig

_RANDOM_WEIGHTS_DIAGNOSTIC = Diagnostic(
    name="initial weights",
    passed=False,
    message=(
        "Reference models start from random weights. If the model was fine-tuned, pass the pretrained one with "
        "--base-model (in Python, recipe={'start': ...})."
    ),
)


@dataclass(frozen=True)
class InMemoryInputs:
    """The objects that a Python caller passes in place of the plan's files."""

    model: Any = None
    members: Source | None = None
    non_members: Source | None = None
    population: Source | None = None
    sample_weight: Any = None
    """One number for each member."""


@dataclass(frozen=True, kw_only=True)
class AuditInputs(ParsedInputs):
    """All that the checks need of the model and the records. The target has its trainer.

    Attributes:
        triggered_records: The records that the plan supplies for its backdoor triggers, by trigger name.
    """

    triggered_records: Mapping[str, Records] = field(default_factory=dict)

    @property
    def model(self) -> Any:
        """The model as it was given or loaded; None for an endpoint or saved predictions."""
        return self.target.model_object


def load_inputs(
    config: AuditConfig, in_memory: InMemoryInputs, trust_pickle: bool, connection: EndpointConnection | None = None
) -> AuditInputs:
    """Load the model with its adapter, parse the records for it, and attach its trainer.

    Args:
        config: The plan.
        in_memory: Objects that take precedence over the plan's files.
        trust_pickle: Whether code from the model's files may be run.
        connection: The open connection to `config.endpoint`, which is the model if no other is given.

    Raises:
        InputError: An input is missing or invalid, or the records do not match the model.
    """
    model_source = select_model_source(config, in_memory, connection)
    sources = RecordSources(
        members=_select_input("members", config, in_memory),
        non_members=_select_input("non_members", config, in_memory),
        population=_select_input("population", config, in_memory),
    )
    _require_inputs(config, model_source, sources)
    options = build_load_options(config, trust_pickle=trust_pickle)
    model, image_loader, conversion = load_target(model_source, options), None, None
    if isinstance(model, Target) and not model.is_predictor:
        parsed = parse_language_inputs(model, sources, config, options)
    elif config.language is not None:
        raise InputError(
            f"The plan has a [language] section, but the model ({model.description}) generates no text. "
            "Remove the section, or pass a language model."
        )
    elif image_loader := build_image_loader(model, sources, config, options):
        parsed = image_loader.parse_inputs(model, sources)
    else:
        model, config = resolve_text_columns(model, sources, config)
        parsed = parse_predictor_inputs(model, sources, config)
        if conversion := find_unit_conversion(parsed.target, parsed.members, config):
            parsed = _convert_units(parsed, conversion)

    # The attacks train scikit-learn models, whichever library the target uses.
    target = replace(parsed.target, libraries=tuple(dict.fromkeys(("sklearn", *parsed.target.libraries))))
    if (config.recipe or target.get_capability(RecipeSource)) and _needs_trainer(target, config):
        target = attach_trainer(target, config.recipe or RecipeConfig(), parsed.members, options)
    inputs = AuditInputs(**vars(replace(parsed, target=target)))
    if target.is_predictor:
        inputs = apply_sample_weights(inputs, setting=config.sample_weight, weights=in_memory.sample_weight)
        inputs = _add_triggered_records(inputs, config, image_loader)
    if conversion:
        triggered = {name: conversion.convert_records(records) for name, records in inputs.triggered_records.items()}
        inputs = replace(inputs, triggered_records=triggered)
    image_diagnostics = image_loader.list_diagnostics(target) if image_loader else []
    return replace(inputs, diagnostics=(*inputs.diagnostics, *image_diagnostics, *target.diagnostics))


def select_model_source(
    config: AuditConfig, in_memory: InMemoryInputs, connection: EndpointConnection | None
) -> ModelSource:
    """Return the source for the adapters: a text endpoint, saved predictions, the model, or else `connection`."""
    model = _select_input("model", config, in_memory)
    if config.language and (config.language.http or config.language.chat):
        if model is not None:
            raise InputError("Give the language model or its endpoint (language.http or language.chat), not both.")
        model = TextEndpoint(config.language)
    elif config.predictions:
        model = SavedPredictions()
    elif model is None:
        model = connection
    return ModelSource.from_value(model, is_text_generator=config.language is not None)


def build_load_options(config: AuditConfig, *, trust_pickle: bool) -> LoadOptions:
    """Return the options with which an audit loads its models."""
    return LoadOptions(
        trust_pickle=trust_pickle,
        language=config.language,
        thread_count=config.jobs or cpu_count(),
        architecture=config.architecture,
        recipe=config.recipe,
    )


def attach_trainer(target: Target, recipe: RecipeConfig, members: Records, options: LoadOptions) -> Target:
    """Return `target` with the trainer for `recipe`; raise InputError if its adapter does not support that recipe."""
    validate_augmentation(members.spec, recipe.augmentation)
    target = replace(target, augmentation=recipe.augmentation)
    if recipe.train is None and (source := target.get_capability(RecipeSource)):
        return source.attach_trainer(recipe, target, members, options)
    if factory := target.get_capability(TrainerFactory):
        trainer = factory.build_trainer(recipe, target, members, options)
        if target.is_costly_to_train and not getattr(trainer, "is_fine_tuning", True):
            target = replace(target, diagnostics=(*target.diagnostics, _RANDOM_WEIGHTS_DIAGNOSTIC))
        return replace(target, trainer=trainer)
    if recipe.train is None:
        raise InputError(
            f"recipe.epochs and the optimizer's settings describe a torch module, but the model is "
            f"{target.description}. Set recipe.train, or remove the recipe."
        )
    return replace(target, trainer=build_user_trainer(recipe.train, target, members, options))


def _convert_units(parsed: ParsedInputs, conversion: UnitConversion) -> ParsedInputs:
    return replace(
        parsed,
        members=conversion.convert_records(parsed.members),
        non_members=parsed.non_members and conversion.convert_records(parsed.non_members),
        population=parsed.population and conversion.convert_records(parsed.population),
        diagnostics=(*parsed.diagnostics, conversion.diagnostic),
    )


def _select_input(name: str, config: AuditConfig, in_memory: InMemoryInputs) -> Any:
    value = getattr(in_memory, name)
    return getattr(config, name) if value is None else value


def _require_inputs(config: AuditConfig, model_source: ModelSource, sources: RecordSources) -> None:
    """Report what is missing or unsupported before the model is loaded, which may take minutes."""
    can_retrain = not (config.predictions or (config.endpoint and config.endpoint.accounts))
    is_missing = {
        "--model": model_source.model is None and model_source.path is None,
        "--members": sources.members is None,
        "--non-members": sources.non_members is None and not can_retrain,
    }
    if missing_flags := [flag for flag in is_missing if is_missing[flag]]:
        raise InputError(
            f"Missing {', '.join(missing_flags)}. An audit needs the model and its training set (members); if it "
            "cannot retrain the model, also a test set (non-members)."
        )
    if is_language_model(model_source):
        validate_language_config(config, sources)


def _needs_trainer(target: Target, config: AuditConfig) -> bool:
    """A language model is retrained only for membership inference, which needs its token probabilities."""
    return target.is_predictor or bool("membership" in config.check_names and target.get_capability(TokenScorer))


def _add_triggered_records(inputs: AuditInputs, config: AuditConfig, image_loader: ImageLoader | None) -> AuditInputs:
    triggered, diagnostics = {}, list(inputs.diagnostics)
    for name, trigger in config.poisoning.triggers.items():
        if trigger.records:
            role = "triggered records"
            source = image_loader.convert_source(trigger.records, role) if image_loader else trigger.records
            parsed = load_records(source, inputs.input_spec, role=role, normalize_categories=False)
            triggered[name] = parsed.records
            diagnostics += parsed.diagnostics
    return replace(inputs, triggered_records=triggered, diagnostics=tuple(diagnostics))
