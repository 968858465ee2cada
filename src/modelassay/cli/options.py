"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Option

Model = Annotated[
    Path | None,
    Option(metavar="PATH", help="The model: a saved file or directory, or FILE.py:NAME."),
]
Architecture = Annotated[
    str | None, Option(metavar="FILE.py:NAME", help="A function that builds the module, for a file of weights only.")
]
ModelOutput = Annotated[
    str | None, Option(metavar="NAME", help="The one output of a multi-output model to audit. Default: all, jointly.")
]
Preprocessing = Annotated[
    str | None, Option(metavar="FILE.py:NAME", help="A function from a PIL image to the model's input.")
]
BaseModel = Annotated[
    str | None,
    Option(
        metavar="PATH",
        help="The directory or hub name of the model before fine-tuning. Reference models start from it.",
    ),
]
TrainingFunction = Annotated[
    str | None, Option("--train", metavar="FILE.py:NAME", help="A function that retrains the model on records.")
]
RecordId = Annotated[
    str | None, Option("--id", metavar="COLUMN", help="An identifier column, to be copied into record_risk.csv.")
]
Members = Annotated[Path | None, Option(metavar="PATH", help="The model's training set.")]
NonMembers = Annotated[
    Path | None, Option(metavar="PATH", help="A test set. Default: audit models retrained on 80% of the members.")
]
Population = Annotated[
    Path | None, Option(metavar="PATH", help="Further non-members, for the attacker. Default: half of the test set.")
]
Labels = Annotated[
    list[str] | None,
    Option("--label", metavar="COLUMN", help="The column that the model predicts. Repeat it for several outputs."),
]
Sensitive = Annotated[list[str] | None, Option(metavar="COLUMN", help="A sensitive column to test. Repeatable.")]
Person = Annotated[str | None, Option(metavar="COLUMN", help="The subject ID column, if a person has several records.")]
SampleWeight = Annotated[
    str | None, Option(metavar="COLUMN|balanced", help="The sample weights that the model was fitted with.")
]
Decimal = Annotated[
    str | None, Option(metavar="SEPARATOR", help="The decimal separator, if it is ambiguous in the files.")
]
Encoding = Annotated[
    str | None, Option(metavar="NAME", help="The text encoding of the data files, such as cp1252. Default: UTF-8.")
]
TrustPickle = Annotated[
    bool, Option("--trust-pickle", help="Load a pickle, torch or Python file, which runs its code.")
]
Json = Annotated[bool, Option("--json", help="Print only the JSON result on standard output.")]


def build_recipe_section(training_function: str | None, base_model: str | None) -> dict[str, str] | str | None:
    """Return the plan's `recipe` for --train and --base-model. A training function replaces the whole section."""
    if not base_model:
        return training_function
    return {"start": base_model} | ({"train": training_function} if training_function else {})
