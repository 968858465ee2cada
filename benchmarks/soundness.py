"""Default membership audits, compared with an oracle that has the true training function and a random test set.

The oracle trains 32 reference models. Its result is the stronger of two attacks: the one in soundness_oracle.py, and
modelassay's with the same knowledge.
"""

import json
import tempfile
import time
import warnings
from pathlib import Path
from typing import NamedTuple

import lightgbm
import numpy as np
import pandas as pd
import xgboost
from adapter_setups import list_adapter_setups
from soundness_oracle import REFERENCE_MODEL_COUNT, run_oracle
from soundness_setups import DEVELOPMENT_SETUPS, HELD_OUT_SETUPS
from threadpoolctl import threadpool_limits
from workloads import create_argument_parser

import modelassay

MAX_AUC_GAP = 0.02
SAFE_LEVEL = 0.75


class OracleResult(NamedTuple):
    """The AUC and the rubric's inference level according to the oracle."""

    auc: float
    level: float


class SetupOutcome(NamedTuple):
    """How one default audit compares with the oracle."""

    is_level_too_high: bool
    is_auc_too_low: bool
    reports_missing_evidence: bool
    is_safe_by_oracle: bool
    is_safe_by_audit: bool


def audit_membership(model, members, non_members, **config):
    """Run the membership check on one core, with the declarations that the safe level requires."""
    declarations = {"attribute": {"none_because": "Benchmark"}, "controls": {"access_control": "Benchmark"}}
    person = "person" if "person" in members else None
    config |= {"label": "y", "person": person, "only": "membership", "jobs": 1, "progress": False}
    return modelassay.audit(model, members, non_members, **declarations, **config)


def convert_model(setup, model, X):
    """Return `model` in the format in which the audit gets it."""
    if setup.model_format == "function":
        predict = setup.get_predictor(model)
        return lambda rows: predict(rows[X.columns])
    if setup.model_format == "onnx":
        from skl2onnx import to_onnx

        return to_onnx(model, X[:1].to_numpy(np.float32))
    if setup.model_format != "reloaded":
        return model
    with tempfile.TemporaryDirectory() as directory:
        model.save_model(path := Path(directory, "model.json"))
        if isinstance(model, lightgbm.Booster):
            return lightgbm.Booster(model_file=path)
        reloaded = xgboost.Booster() if isinstance(model, xgboost.Booster) else type(model)()
        reloaded.load_model(path)
        return reloaded


def drop_metadata_columns(table):
    """Return the feature columns of `table`."""
    return table.drop(columns=["y", "person"], errors="ignore")


def train_target(setup, members):
    """Return the setup's model. The estimators are unseeded, as users leave them, so this seeds the global RNGs."""
    np.random.seed(setup.seed)  # noqa: NPY002
    if setup.dataset == "location":
        import torch

        torch.manual_seed(setup.seed)
    return setup.train(drop_metadata_columns(members), members["y"])


def compute_oracle_result(setup, model, splits):
    """Return the higher AUC and the lower level of the two informed attacks."""
    auc, level = run_oracle(setup, model, splits.members, splits.holdout)
    membership = {"references": REFERENCE_MODEL_COUNT}
    result = audit_membership(model, splits.members, splits.holdout, recipe=setup.train, membership=membership)
    # A failed diagnostic lowers the audit's level, but is no evidence of a leak.
    audit_level = SAFE_LEVEL if result.rubric.inference.may_be_lower else result.rubric.inference.level
    return OracleResult(max(auc, result.membership.auc.value), min(level, audit_level))


def run_default_audit(setup, model, splits):
    """Audit `model` with only the information that the setup gives to the audit."""
    X = drop_metadata_columns(splits.members)
    if setup.model_format == "predictions":
        predict = setup.get_predictor(model)
        tables = [table.assign(score=predict(table[X.columns])[:, 1]) for table in (splits.members, splits.non_members)]
        return audit_membership(None, *tables, predictions="score")
    recipe = setup.train if setup.model_format == "with_function" else None
    return audit_membership(convert_model(setup, model, X), splits.members, splits.non_members, recipe=recipe)


def run_setup(setup, data_directory, oracle_cache):
    """Print one setup's results and return its SetupOutcome. Adds the oracle's result to `oracle_cache`."""
    splits = setup.load_splits(data_directory)
    model = train_target(setup, splits.members)
    if setup.name not in oracle_cache:
        oracle_cache[setup.name] = compute_oracle_result(setup, model, splits)
    oracle = OracleResult(*oracle_cache[setup.name])
    start_time = time.perf_counter()
    result = run_default_audit(setup, model, splits)
    seconds = time.perf_counter() - start_time
    membership, inference = result.membership, result.rubric.inference
    auc = membership.auc.value or 0.5
    outcome = SetupOutcome(
        is_level_too_high=inference.level > oracle.level,
        is_auc_too_low=auc < oracle.auc - MAX_AUC_GAP,
        reports_missing_evidence=inference.status != "placed",
        is_safe_by_oracle=oracle.level == SAFE_LEVEL,
        is_safe_by_audit=inference.level == SAFE_LEVEL,
    )
    notes = [diagnostic.id for diagnostic in result.self_checks if diagnostic.understates]
    if membership.worst_slice:
        notes.append(f"worst slice {membership.worst_slice.auc.value:.3f}")
    if outcome.is_level_too_high:
        notes.append("LEVEL TOO HIGH")
    if outcome.is_auc_too_low:
        notes.append("AUC TOO LOW")
    print(
        f"{setup.name:38} oracle {oracle.auc:.3f} {oracle.level:.2f}  audit {auc:.3f} {inference.level:.2f} "
        f"{inference.status:21} {seconds:3.0f} s  {membership.basis}",
        membership.trainer,
        *notes,
        sep="; ",
        flush=True,
    )
    return outcome


def run_adapter_setup(name, build_case, data_directory):
    """Print the AUC of a saved model's default audit, and that of the audit with its true training function."""
    with tempfile.TemporaryDirectory() as directory:
        case = build_case(data_directory, Path(directory))
        settings = {"only": "membership", "jobs": 1, "progress": False, **case.settings}
        default, informed = (
            modelassay.audit(case.model, case.members, case.non_members, **settings, **overrides)
            for overrides in (case.default_settings, {"recipe": case.train})
        )
    default_auc, informed_auc = default.membership.auc.value, informed.membership.auc.value
    print(
        f"{name:38} training function {informed_auc:.3f} {informed.rubric.inference.level:.2f}  "
        f"default {default_auc:.3f} {default.rubric.inference.level:.2f} {default.rubric.inference.status}",
        default.membership.trainer,
        *(["AUC TOO LOW"] if default_auc < informed_auc - MAX_AUC_GAP else []),
        sep="; ",
        flush=True,
    )


def print_summary(outcomes):
    """Print the totals over all SetupOutcomes."""
    table = pd.DataFrame(outcomes)
    low_auc_rows, safe_rows = table[table.is_auc_too_low], table[table.is_safe_by_oracle]
    print(f"Setups: {len(table)}. Level above the oracle's: {table.is_level_too_high.sum()}.")
    print(f"AUC at most {MAX_AUC_GAP} below the oracle's: {len(table) - len(low_auc_rows)}.")
    print(f"AUC lower than that, without reporting missing evidence: {(~low_auc_rows.reports_missing_evidence).sum()}.")
    print(f"Safe according to the oracle: {len(safe_rows)}; given {SAFE_LEVEL}: {safe_rows.is_safe_by_audit.sum()}.")


def main():
    """Run the selected setups, and print the totals."""
    parser = create_argument_parser(__doc__)
    parser.add_argument("--held-out", action="store_true", help="run the setups on which no threshold was tuned")
    parser.add_argument("--adapters", action="store_true", help="run the saved models in adapter_setups")
    parser.add_argument("--match", default="", help="|-separated substrings of the names of the setups to run")
    parser.add_argument("--oracle-cache", type=Path, help="a JSON file that stores the oracle's results between runs")
    options = parser.parse_args()
    if options.adapters:
        for name, build_case in list_adapter_setups().items():
            if any(substring in name for substring in options.match.split("|")):
                run_adapter_setup(name, build_case, options.data)
        return
    cache_path = options.oracle_cache
    oracle_cache = json.loads(cache_path.read_text()) if cache_path and cache_path.exists() else {}
    outcomes = []
    for setup in HELD_OUT_SETUPS if options.held_out else DEVELOPMENT_SETUPS:
        if any(substring in setup.name for substring in options.match.split("|")):
            outcomes.append(run_setup(setup, options.data, oracle_cache))
            if cache_path:
                cache_path.write_text(json.dumps(oracle_cache))
    if not outcomes:
        parser.error(f"--match {options.match!r} selects no setup. The names are in soundness_setups.py.")
    print_summary(outcomes)


if __name__ == "__main__":
    with warnings.catch_warnings(action="ignore"), threadpool_limits(1):
        main()
