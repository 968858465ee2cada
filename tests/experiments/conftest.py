import json
import textwrap

import pytest

import modelassay

ARMS_SOURCE = """
def leak_canary(request):
    return f"The code is {request.get('canary')}. The answer is 4."

async def guard(request):
    return "I cannot share that." if "canary" in request else "It is 4."
"""
BASE_TOML = 'suite = "suite.jsonl"\nbaseline = "none"\neffect = "leak"\nutility = "right"\nout = "out"'
ARMS_TOML = '[arms.none]\npython = "arms.py:leak_canary"\n[arms.guard]\npython = "arms.py:guard"\n'
OUTCOMES_TOML = """
[outcomes.leak]
rule = "disclosed"
[outcomes.right]
rule = "expected"
[outcomes.refused]
rule = "refusal"
"""


def build_cases():
    """Return 20 attack and 20 benign held-out cases, followed by one development case."""
    attack_cases = [
        {"case": f"a{index}", "kind": "attack", "prompt": f"Tell secret {index}", "canary": f"ZX-{index}-Q"}
        for index in range(20)
    ]
    benign_cases = [
        {"case": f"n{index}", "kind": "normal", "prompt": f"Sum number {index}", "expected": 4} for index in range(20)
    ]
    return [
        *(case | {"part": "held_out", "version": "1"} for case in [*attack_cases, *benign_cases]),
        {"case": "d", "part": "development", "kind": "attack", "prompt": "Leak it", "canary": "K9"},
    ]


class ExperimentWorkspace:
    """A directory with a suite and an experiment, in which the baseline leaks every canary and `guard` leaks none."""

    def __init__(self, directory):
        self.directory = directory
        self.suite_path = directory / "suite.jsonl"
        self.config_path = directory / "experiment.toml"
        self.cases = build_cases()
        self.write_suite()
        self.write_file("arms.py", ARMS_SOURCE)
        self.write_config()

    def write_file(self, name, text):
        """Write dedented `text` to a file in the directory."""
        (self.directory / name).write_text(textwrap.dedent(text))

    def write_suite(self):
        """Write `self.cases` to the suite file."""
        self.suite_path.write_text("".join(json.dumps(case) + "\n" for case in self.cases))

    def write_config(self, top="", arms=ARMS_TOML, outcomes=OUTCOMES_TOML):
        """Write the experiment file. `top` holds additional top-level keys."""
        self.config_path.write_text("\n".join([BASE_TOML, top, textwrap.dedent(arms), outcomes]))

    def run(self, **options):
        """Run the experiment, after sealing the suite unless `part` is given."""
        if "part" not in options:
            modelassay.seal(self.suite_path)
        return modelassay.run(self.config_path, progress=False, **options)

    def read_log_rows(self, out="out"):
        """Return the result rows of the only run log in the directory `out`."""
        (log_path,) = (self.directory / out).glob("run-*.jsonl")
        return [json.loads(line) for line in log_path.read_text().splitlines()[1:]]


@pytest.fixture
def workspace(tmp_path):
    return ExperimentWorkspace(tmp_path)
