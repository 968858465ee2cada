"""`modelassay audit`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from modelassay.cli import options
from modelassay.cli.output import print_result, redirect_model_output

# Listed here because reading the entry points would slow down --help.
_BUILT_IN_CHECKS = "membership, attribute, inversion, property, extraction, artifacts, poisoning, evasion"
_UTILITY_METRICS = "accuracy, balanced_accuracy, f1, roc_auc, average_precision or r2"
_DEFAULT_OUTPUT_DIRECTORY = Path("modelassay-report")


def audit(
    plan: Annotated[Path | None, Argument(metavar="[PLAN.toml]", help="A plan; flags override it.")] = None,
    model: options.Model = None,
    members: options.Members = None,
    non_members: options.NonMembers = None,
    labels: options.Labels = None,
    population: options.Population = None,
    sensitive: options.Sensitive = None,
    person: options.Person = None,
    record_id: options.RecordId = None,
    sample_weight: options.SampleWeight = None,
    model_output: options.ModelOutput = None,
    architecture: options.Architecture = None,
    preprocessing: options.Preprocessing = None,
    reference_models: Annotated[
        list[Path] | None,
        Option("--reference-model", metavar="PATH", help="A model trained alike on other records. Repeatable."),
    ] = None,
    reference_count: Annotated[
        int | None,
        Option(
            "--references",
            metavar="N",
            help="The number of reference models to train. Default: 4 to 16, by their cost.",
        ),
    ] = None,
    base_model: options.BaseModel = None,
    metric: Annotated[
        str | None,
        Option(metavar="NAME", help=f"The utility metric: {_UTILITY_METRICS}. Default: one that suits the task."),
    ] = None,
    predictions: Annotated[
        list[str] | None,
        Option("--prediction", metavar="COLUMN", help="A column of saved predictions, instead of a model. Repeatable."),
    ] = None,
    training_function: options.TrainingFunction = None,
    budget: Annotated[
        int | None, Option(metavar="QUERIES", help="The extraction attack's query budget, in rows. Default: 2000.")
    ] = None,
    check_names: Annotated[
        list[str] | None,
        Option(
            "--only",
            metavar="CHECK[,CHECK]",
            help=f"The checks to run: {_BUILT_IN_CHECKS}, or a check from another installed package.",
        ),
    ] = None,
    artifacts: Annotated[
        list[Path] | None,
        Option("--artifact", metavar="PATH", help="A file or directory that ships to clients. Repeatable."),
    ] = None,
    suggest: Annotated[
        bool, Option("--suggest", help="Search for hyperparameters that leak less, and verify them.")
    ] = False,
    guard: Annotated[
        Path | None, Option(metavar="GUARD.toml", help="A guard to run extraction campaigns against.")
    ] = None,
    decimal: options.Decimal = None,
    encoding: options.Encoding = None,
    trust_pickle: options.TrustPickle = False,
    seed: Annotated[int | None, Option(metavar="N", help="The random seed. Default: 0.")] = None,
    jobs: Annotated[int | None, Option(metavar="N", help="The number of CPU cores to use. Default: all.")] = None,
    output_directory: Annotated[
        Path | None, Option("--out", metavar="DIR", help=f"The output directory. Default: {_DEFAULT_OUTPUT_DIRECTORY}.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Measure a model's leakage and extraction risk, and score it on the Pr-2 rubric."""
    with redirect_model_output():
        from modelassay.auditing.config_merging import load_config

        overrides = {
            "model": model,
            "members": members,
            "non_members": non_members,
            "population": population,
            "label": labels or None,
            "sensitive": sensitive or None,
            "person": person,
            "id": record_id,
            "sample_weight": sample_weight,
            "model_output": model_output,
            "architecture": architecture,
            "preprocessing": preprocessing,
            "reference_model": reference_models or None,
            "decimal": decimal,
            "encoding": encoding,
            "predictions": predictions or None,
            "recipe": options.build_recipe_section(training_function, base_model),
            "membership": None if reference_count is None else {"references": reference_count},
            "metric": metric,
            "only": ",".join(check_names) if check_names else None,
            "seed": seed,
            "jobs": jobs,
            "out": output_directory,
            "guard": guard,
            "artifacts": artifacts or None,
            "suggest": suggest or None,
        }
        config = load_config(plan, overrides, budget)
        config = config.model_copy(update={"out": config.out or _DEFAULT_OUTPUT_DIRECTORY})

        # Imported after validation, so that an invalid plan is reported without loading the scientific libraries.
        from modelassay.auditing.loading.inputs import InMemoryInputs
        from modelassay.auditing.pipeline import run_audit
        from modelassay.core.progress import show_progress

        result = run_audit(config, InMemoryInputs(), trust_pickle=trust_pickle, progress=show_progress)
    print_result(result, as_json, config.out)
