"""Generate the JSON Schemas and the reference pages of the configuration files. `make docs` runs this."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo
from pydantic_core import to_jsonable_python

from modelassay.auditing.config import AuditConfig
from modelassay.auditing.report.document import AuditReport
from modelassay.experiments.config import ExperimentConfig
from modelassay.experiments.power_analysis import SampleSizeResult
from modelassay.experiments.report.document import ComparisonReport
from modelassay.experiments.seals import SealResult
from modelassay.gating.report.document import GateReport
from modelassay.guard.config import GuardConfig
from modelassay.guard.profile import Profile
from modelassay.guard.watermark.result import TraceResult
from modelassay.scanner.result import ScanReport

SCHEMA_TYPES: dict[str, type[BaseModel]] = {
    "audit": AuditReport,
    "comparison": ComparisonReport,
    "gate": GateReport,
    "scan": ScanReport,
    "size": SampleSizeResult,
    "seal": SealResult,
    "trace": TraceResult,
    "guard-profile": Profile,
}
REFERENCE_PAGES: dict[str, tuple[str, type[BaseModel]]] = {
    "plan": ("The audit plan", AuditConfig),
    "experiment": ("The experiment file", ExperimentConfig),
    "guard-settings": ("The guard's settings", GuardConfig),
}


def generate_files() -> dict[str, str]:
    """Return the content of each generated file, by its path under docs/."""
    schemas = {f"schemas/{name}.schema.json": render_schema(model) for name, model in SCHEMA_TYPES.items()}
    pages = {f"reference/{name}.md": render_page(*page) for name, page in REFERENCE_PAGES.items()}
    return schemas | pages


def render_schema(model: type[BaseModel]) -> str:
    """Return the JSON Schema of what `model` serializes."""
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return json.dumps(dialect | model.model_json_schema(mode="serialization"), indent=1) + "\n"


def render_page(title: str, model: type[BaseModel]) -> str:
    """Return a Markdown page with one table for `model`, and one for each section in it."""
    header = [f"# {title}", "<!-- Generated from the docstrings of the config classes by `make docs`. -->"]
    return "\n\n".join([*header, *iter_blocks(model, section="", rendered={})]) + "\n"


def iter_blocks(model: type[BaseModel], section: str, rendered: dict[type[BaseModel], str]) -> Iterator[str]:
    """Yield the paragraphs for `section` and its subsections. `rendered` holds the section of each earlier model."""
    if section:
        yield f"## `[{section}]`"
    if model in rendered:
        yield f"It has the keys of `[{rendered[model]}]`."
        return
    rendered[model] = section
    model.model_rebuild()
    fields = {field.alias or name: field for name, field in model.model_fields.items()}
    yield " ".join((model.__doc__ or "").split())
    yield "\n".join(
        ["| Key | Default | Meaning |", "|---|---|---|", *map(render_row, fields, fields.values(), strict=True)]
    )
    for key, field in fields.items():
        for option in iter_type_options(field.annotation):
            if isinstance(option, type) and issubclass(option, BaseModel):
                suffix = ".NAME" if get_origin(field.annotation) is dict else ""
                yield from iter_blocks(option, f"{section}.{key}{suffix}".removeprefix("."), rendered)


def render_row(key: str, field: FieldInfo) -> str:
    """Return the table row of one key, with the values that it allows if the description does not list them."""
    description = " ".join((field.description or "").split())
    options = iter_type_options(field.annotation)
    choices = [choice for option in options if get_origin(option) is Literal for choice in get_args(option)]
    if len(choices) > 1 and not all(str(choice) in description for choice in choices):
        noun = "Keys" if get_origin(field.annotation) is dict else "Values"
        description += f" {noun}: {', '.join(f'`{choice}`' for choice in choices)}."
    return f"| `{key}` | {format_default(field)} | {description.replace('|', r'\|')} |"


def format_default(field: FieldInfo) -> str:
    """Return the default as JSON; empty for a section, an empty collection or None."""
    if field.is_required():
        return "required"
    default = field.get_default(call_default_factory=True)
    if isinstance(default, BaseModel) or default is None or default in ((), [], {}):
        return ""
    return f"`{json.dumps(to_jsonable_python(default, exclude_none=True))}`"


def iter_type_options(annotation: Any) -> Iterator[Any]:
    """Yield `annotation` and every type nested in it."""
    yield annotation
    for argument in get_args(annotation):
        yield from iter_type_options(argument)


if __name__ == "__main__":
    for path, content in generate_files().items():
        (Path(__file__).parent / path).write_text(content, encoding="utf-8")
