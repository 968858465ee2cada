"""`modelassay init`."""

from pathlib import Path
from typing import Annotated

from typer import Option, echo

from modelassay.cli import options
from modelassay.cli.output import redirect_model_output
from modelassay.core.errors import escape_control_characters


def init(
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
    base_model: options.BaseModel = None,
    training_function: options.TrainingFunction = None,
    decimal: options.Decimal = None,
    encoding: options.Encoding = None,
    trust_pickle: options.TrustPickle = False,
    plan_file: Annotated[Path, Option("--out", metavar="FILE", help="The plan to write.")] = Path("modelassay.toml"),
) -> None:
    """Write a commented plan from a model and its data."""
    with redirect_model_output():
        from modelassay.auditing.config_merging import load_config
        from modelassay.auditing.config_template import write_config_template

        overrides = {
            "model": model,
            "members": members,
            "non_members": non_members,
            "population": population,
            "label": labels or None,
            "sensitive": sensitive,
            "person": person,
            "id": record_id,
            "sample_weight": sample_weight,
            "model_output": model_output,
            "architecture": architecture,
            "preprocessing": preprocessing,
            "recipe": options.build_recipe_section(training_function, base_model),
            "decimal": decimal,
            "encoding": encoding,
        }
        write_config_template(load_config(None, overrides), plan_file, trust_pickle)
    command = f"modelassay audit {plan_file}"
    if trust_pickle:
        command += " --trust-pickle"
    echo(escape_control_characters(f"Wrote {plan_file}. Edit it, then run: {command}"))
