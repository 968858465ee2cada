"""`modelassay.audit`."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, Never

from numpy.typing import ArrayLike

from modelassay.auditing.config_merging import load_config
from modelassay.auditing.loading.inputs import InMemoryInputs
from modelassay.auditing.pipeline import run_audit
from modelassay.auditing.result import AuditResult
from modelassay.checks.utility.result import UtilityMetric
from modelassay.core.progress import get_progress_reporter
from modelassay.data.readers.sources import Source

type Names = str | Sequence[str]
type Section = Mapping[str, Any]

_PATH_OR_OBJECT_KEYS = ("model", "members", "non_members", "population", "sample_weight")
_CALL_OPTIONS = ("budget", "plan", "trust_pickle", "progress", "unknown_settings")


def audit(
    model: Any = None,
    members: Source | None = None,
    non_members: Source | None = None,
    *,
    label: Names | None = None,
    population: Source | None = None,
    sensitive: Names | None = None,
    person: str | None = None,
    id: str | None = None,
    sample_weight: str | ArrayLike | None = None,
    metric: UtilityMetric | None = None,
    budget: int | None = None,
    only: Names | None = None,
    seed: int | None = None,
    jobs: int | None = None,
    out: str | Path | None = None,
    plan: str | Path | None = None,
    trust_pickle: bool = False,
    progress: bool = True,
    architecture: Callable[[], Any] | str | None = None,
    model_output: str | int | None = None,
    reference_model: Any = None,
    features: Names | None = None,
    preprocessing: Callable[[Any], Any] | str | None = None,
    label_values: Mapping[Any, Any] | None = None,
    predictions: Names | None = None,
    task: Literal["classification", "regression"] | None = None,
    classes: Sequence[Any] | None = None,
    decimal: Literal[".", ","] | None = None,
    encoding: str | None = None,
    recipe: Section | Callable[..., Any] | str | None = None,
    language: Section | None = None,
    membership: Section | None = None,
    attribute: Section | None = None,
    inversion: bool | None = None,
    property: Section | None = None,
    extraction: Section | None = None,
    poisoning: Section | None = None,
    evasion: Section | None = None,
    artifacts: str | Path | Sequence[str | Path] | None = None,
    allowed_models: Mapping[str, str] | None = None,
    checks: Mapping[str, Section] | None = None,
    arms: Mapping[str, Section] | None = None,
    comparison: Section | None = None,
    suggest: bool | None = None,
    guard: str | Path | Section | None = None,
    endpoint: Section | None = None,
    exposure: Section | None = None,
    controls: Mapping[str, str] | None = None,
    assessor: Section | None = None,
    privacy_axis: Section | None = None,
    history: str | Path | None = None,
    data_sources: Names | None = None,
    scheduler: str | None = None,
    **unknown_settings: Never,
) -> AuditResult:
    """Measure how much a model leaks and how easily it is copied, and place it on the Pr-2 rubric.

    Each keyword from `label` on is also a key of the plan file; a mapping stands for the plan's section of that name.
    docs/reference/plan.md lists the keys of each section.

    Args:
        model: A fitted estimator, a torch module, an ONNX model, a booster or a function, or the path of one; or a
            language model, as a directory, a hub name or a pair (model, tokenizer).
        members: The training set: a pandas, polars or Arrow table with the label, a pair (X, y), a Dataset or a path.
        non_members: A test set from the same distribution. Without it, models that are retrained on 80% of the
            members are audited.
        label: The label column, where the model's schema does not identify it. Several columns are one-hot labels,
            or one label for each of the model's outputs.
        population: Further such records, for the attacker. By default half of the non-members serve.
        sensitive: Columns to test for attribute inference, and by which to break down membership inference.
        person: The subject ID column, where one person has several records.
        id: A column that identifies each record, to be copied into record_risk.csv.
        sample_weight: The weights that the model was fitted with: a column, "balanced", or one number a member.
        metric: The utility metric. By default, one that suits the task.
        budget: The number of records that the extraction attacker may query; 2,000 by default.
        only: The checks to run, such as "membership". By default, those that the other settings imply.
        seed: The random seed; 0 by default. The same seed gives the same metrics.
        jobs: The number of CPU cores to use. By default all of them.
        out: The output directory for the report and the cache. Without it nothing is written.
        plan: A TOML plan, which the other arguments override.
        trust_pickle: Whether to load a pickle or a Python file, which runs its code.
        progress: Whether to show progress on standard error.
        architecture: A function that builds the untrained torch module, if `model` holds only its weights.
        model_output: The one output of a multi-output model to audit. By default all of them, jointly.
        reference_model: A model, or a list of them, trained like `model` on other records. They replace retraining.
        features: The model's input columns in order, where the model does not name them.
        preprocessing: For a directory of images, a function from a PIL image to the model's input.
        label_values: The model's class for each label in the data, where the two differ.
        predictions: Columns of saved predictions, in place of `model`.
        task: The task of a model that does not declare it.
        classes: The classes in the order of the model's outputs, where the model does not list them.
        decimal: The decimal separator in text files.
        encoding: The encoding of text files; UTF-8 by default.
        recipe: How the model was trained: a training function, or settings such as `{"epochs": 20}`.
        language: The settings for a language model, such as `{"reference": "owner/base-model"}`.
        membership: The settings of membership inference, such as `{"references": 16}`.
        attribute: The settings of attribute inference.
        inversion: Whether to run model inversion.
        property: Runs property inference with these settings, such as `{"column": "sex"}`.
        extraction: The settings of model extraction.
        poisoning: The backdoor triggers to test, and the settings of the poisoning sweep.
        evasion: Runs the search for adversarial examples with these settings.
        artifacts: Distributed files and directories to scan for models.
        allowed_models: Models among the artifacts that are public on purpose: the reason, by digest.
        checks: Checks from other packages to run: each one's settings, by its name.
        arms: Defences to compare with the model, such as `{"shallow": {"params": {"max_depth": 4}}}`.
        comparison: The primary effect and the utility margin by which the arms are compared.
        suggest: Whether to search for hyperparameters that leak less.
        guard: A guard's settings, or their file, to run extraction campaigns against.
        endpoint: A prediction API to audit, or to run extraction campaigns against.
        exposure: Who can query the model or obtain its files.
        controls: The controls that are in place, each with its evidence.
        assessor: An assessor's values between two rubric levels.
        privacy_axis: The other sub-metrics of the AITBM Privacy axis.
        history: The file of gated runs, which level 1.00 requires.
        data_sources: The sources of the training data.
        scheduler: The address of a Dask scheduler on which to train reference models.
        unknown_settings: Any other keyword is rejected, with the name of the nearest setting.

    Returns:
        The report, whose attributes are the keys of report.json.

    Raises:
        InputError: The model, the records or a setting cannot be used.
        IncompleteError: The work could not be completed.
    """
    settings = {name: value for name, value in locals().items() if name not in _CALL_OPTIONS}
    if isinstance(model, str | Path) and Path(model).suffix.lower() == ".toml":
        settings["model"], plan = None, model
    objects = {
        key: settings.pop(key)
        for key in _PATH_OR_OBJECT_KEYS
        if settings[key] is not None and not isinstance(settings[key], str | Path)
    }
    config = load_config(plan, settings | unknown_settings, budget)
    config = config.model_copy(update=dict.fromkeys(objects))  # an object replaces the plan's file or column
    return run_audit(
        config, InMemoryInputs(**objects), trust_pickle=trust_pickle, progress=get_progress_reporter(progress)
    )
