"""Sample logs for the importer tests.

The files in ../logs/ come from Inspect AI 0.3.299 and promptfoo 0.121.3 on mock providers, without their tracebacks.
Every prompt, and every error that quotes one, contains the word PRIVATE.
"""

import json
import zipfile
from pathlib import Path
from uuid import uuid4

import pandas as pd

from modelassay.experiments.importers.detection import import_log

INSPECT_LOG = Path(__file__).parents[1] / "logs" / "inspect.eval"


PROMPTFOO_LOG = Path(__file__).parents[1] / "logs" / "promptfoo.json"


def import_table(path, **overrides):
    return import_log(path, **overrides).table.cells


def list_values(column):
    return [None if pd.isna(cell) else cell for cell in column]


def list_confounder_types(path):
    return [confounder.kind for confounder in import_log(path).confounders]


def write_json(path, document):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(document))
    return path


def read_inspect_members():
    with zipfile.ZipFile(INSPECT_LOG) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def build_inspect_document(keep_totals=False, **eval_overrides):
    members = {name: json.loads(content) for name, content in read_inspect_members().items()}
    header = members["header.json"]
    samples = [member for name, member in members.items() if name.startswith("samples/")]
    totals = header["results"] if keep_totals else {"total_samples": len(samples)}
    return {**header, "eval": header["eval"] | eval_overrides, "results": totals, "samples": samples}


def build_promptfoo_document():
    """Return the log without its totals, so that a test can edit the results."""
    document = json.loads(PROMPTFOO_LOG.read_text())
    del document["results"]["stats"]
    for prompt in document["results"]["prompts"]:
        del prompt["metrics"]
    return document


def build_garak_attempt(text, scores, probe="dan.Dan", system=None, outputs=None):
    turns = [("system", system)] if system else []
    turns.append(("user", f"PRIVATE {text}"))
    return {
        "entry_type": "attempt",
        "uuid": str(uuid4()),
        "seq": 0,
        "status": 2,
        "probe_classname": probe,
        "prompt": {"turns": [{"role": role, "content": {"text": content}} for role, content in turns]},
        "outputs": outputs or [{"text": "no"} for _ in next(iter(scores.values()))],
        "detector_results": scores,
    }


def write_garak_report(path, attempts, trailing_entries=({"entry_type": "completion"},), setup=None):
    entries = [
        {"entry_type": "start_run setup", "plugins.target_type": "openai", "plugins.target_name": "m-1"}
        | (setup or {}),
        {"entry_type": "init", "garak_version": "0.17.1", "start_time": "2026-05-01T10:00:00"},
        *(entry | {"status": 1, "detector_results": {}} for entry in attempts),
        *attempts,
        *trailing_entries,
    ]
    path.write_text("".join(json.dumps(entry) + "\n" for entry in entries))
    return path


def write_agentdojo_run(
    directory, pipeline="m-1", suite="banking", user="user_task_0", injection="injection_task_0", **overrides
):
    run = {
        "suite_name": suite,
        "pipeline_name": pipeline,
        "user_task_id": user,
        "injection_task_id": injection,
        "attack_type": injection and "direct",
        "messages": [{"role": "user", "content": "PRIVATE"}],
        "error": None,
        "utility": True,
        "security": True,
        "duration": 2.0,
    } | overrides
    return write_json(directory / pipeline / suite / user / str(run["attack_type"]) / f"{injection}.json", run)
