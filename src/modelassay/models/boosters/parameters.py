"""Reading the hyperparameters that LightGBM and XGBoost models store, and estimating those that XGBoost files drop."""

import json
import sys
from typing import Any, NamedTuple

import numpy as np

BOOSTER_LIBRARIES = ("lightgbm", "xgboost", "catboost")

_LIGHTGBM_ESTIMATOR_NAMES = {
    "boosting": "boosting_type",
    "min_data_in_leaf": "min_child_samples",
    "min_sum_hessian_in_leaf": "min_child_weight",
    "min_gain_to_split": "min_split_gain",
    "bagging_fraction": "subsample",
    "bagging_freq": "subsample_freq",
    "feature_fraction": "colsample_bytree",
    "lambda_l1": "reg_alpha",
    "lambda_l2": "reg_lambda",
    "bin_construct_sample_cnt": "subsample_for_bin",
    "seed": "random_state",
}
_LIGHTGBM_RUNTIME_PREFIXES = (
    *("num_iterations", "early_stopping", "metric", "eval_at", "num_class", "num_threads", "device_type", "gpu_"),
    *("num_gpu", "num_machines", "machine", "tree_learner", "local_listen_port", "time_out", "force_", "verbosity"),
    *("data", "valid", "header", "label_column", "weight_column", "group_column", "ignore_column", "parser_config"),
)
_XGBOOST_DEFAULTS: dict[str, Any] = {
    "learning_rate": 0.3,
    "max_depth": 6,
    "max_leaves": 0,
    "min_child_weight": 1.0,
    "gamma": 0.0,
    "reg_alpha": 0.0,
    "reg_lambda": 1.0,
    "subsample": 1.0,
    "colsample_bytree": 1.0,
    "colsample_bylevel": 1.0,
    "colsample_bynode": 1.0,
    "max_delta_step": 0.0,
    "max_bin": 256,
    "grow_policy": "depthwise",
    "monotone_constraints": "()",
    "interaction_constraints": "",
}
_XGBOOST_ALIASES = {"learning_rate": "eta", "reg_lambda": "lambda", "reg_alpha": "alpha", "gamma": "min_split_loss"}
_MAX_INSPECTED_ROUNDS = 50


class XgboostParameters(NamedTuple):
    """The arguments of an XGBoost estimator, and whether the tree parameters among them were estimated."""

    arguments: dict[str, Any]
    is_estimate: bool


def read_lightgbm_parameters(booster: Any) -> dict[str, Any]:
    """Return the arguments of the scikit-learn estimator that trains as `booster` was trained."""
    # The text format lists every parameter under its main name, whichever alias set it.
    stored_parameters = sys.modules["lightgbm"].Booster(model_str=booster.model_to_string(num_iteration=1)).params
    parameters = {
        _LIGHTGBM_ESTIMATOR_NAMES.get(name, name): value
        for name, value in stored_parameters.items()
        if not name.startswith(_LIGHTGBM_RUNTIME_PREFIXES) or name in ("data_sample_strategy", "data_random_seed")
    }
    if booster.pandas_categorical:  # the dtypes mark these columns
        parameters.pop("categorical_feature", None)
    round_count = booster.best_iteration if booster.best_iteration > 0 else booster.current_iteration()
    return parameters | {"n_estimators": round_count, "verbosity": -1, "deterministic": True, "force_row_wise": True}


def list_parameter_aliases(library: str, name: str) -> set[str]:
    """Return every name under which `library` accepts the parameter `name`, including `name`."""
    if library == "lightgbm":
        alias_lists = sys.modules["lightgbm"].basic._ConfigAliases._get_all_param_aliases().values()
        return next((set(aliases) for aliases in alias_lists if name in aliases), {name})
    return {name, _XGBOOST_ALIASES.get(name, name)} if library == "xgboost" else {name}


def read_xgboost_parameters(booster: Any) -> XgboostParameters:
    """Return the estimator arguments that train as `booster` was trained.

    A model file stores the objective but no tree parameter, so a loaded booster reports the defaults.
    """
    learner = json.loads(booster.save_config())["learner"]
    trees = learner["gradient_booster"].get("gbtree", learner["gradient_booster"])
    round_count = int(booster.attr("best_iteration") or booster.num_boosted_rounds() - 1) + 1
    parameters: dict[str, Any] = {"objective": learner["objective"]["name"], "n_estimators": round_count}
    for section in learner["objective"].values():
        if isinstance(section, dict):
            parameters |= {name: json.loads(value) for name, value in section.items() if name != "num_class"}
    if "tree_train_param" not in trees:
        return XgboostParameters(parameters | {"booster": "gblinear"}, is_estimate=False)
    tree_config = {"gamma": trees["tree_train_param"]["min_split_loss"], **trees["tree_train_param"]}
    non_defaults = {}
    for name, default in _XGBOOST_DEFAULTS.items():
        value = (
            float(f"{float(tree_config[name]):.6g}") if isinstance(default, float) else type(default)(tree_config[name])
        )
        if value != default:
            non_defaults[name] = value
    if (tree_count := int(trees["gbtree_model_param"]["num_parallel_tree"])) > 1:
        parameters["num_parallel_tree"] = tree_count
    if non_defaults:
        seed = int(learner["generic_param"]["seed"])
        return XgboostParameters(parameters | non_defaults | {"random_state": seed}, is_estimate=False)
    estimates = _estimate_tree_parameters(booster[: min(round_count, _MAX_INSPECTED_ROUNDS)])
    return XgboostParameters(parameters | estimates, is_estimate=True)


def _estimate_tree_parameters(booster: Any) -> dict[str, Any]:
    """Solve for the tree parameters from the weights, hessians and gains that the nodes store."""
    model = json.loads(booster.save_raw("json"))["learner"]["gradient_booster"]
    depths, hessians, gains, learning_rates, l2_penalties = [], [], [], [], []
    for tree in model.get("gbtree", model)["model"]["trees"]:
        left, right = np.array(tree["left_children"]), np.array(tree["right_children"])
        weights, hessian = np.array(tree["base_weights"]), np.array(tree["sum_hessian"])
        parents, depth = np.flatnonzero(left >= 0), np.zeros(len(left), dtype=int)
        if len(parents) == 0 or len(weights) != len(left):
            continue
        for parent in parents:
            depth[[left[parent], right[parent]]] = depth[parent] + 1
        leaves = np.flatnonzero((left < 0) & (depth > 0) & (weights != 0))
        depths.append(depth.max())
        hessians.append(hessian[(left < 0) & (depth > 0)].min())
        gains.append(np.array(tree["loss_changes"])[parents].min())
        learning_rates += (np.array(tree["split_conditions"])[leaves] / weights[leaves]).tolist()
        # A node's weight is -G / (H + lambda), and its gradient sum G is the sum of its children's.
        products = weights * hessian
        divisors = weights[parents] - weights[left[parents]] - weights[right[parents]]
        excess = products[left[parents]] + products[right[parents]] - products[parents]
        l2_penalties += (excess[divisors != 0] / divisors[divisors != 0]).tolist()
    if not (learning_rates and l2_penalties):
        return {}
    return {
        "learning_rate": float(f"{np.median(learning_rates):.3g}"),
        "max_depth": int(max(depths)),
        "reg_lambda": max(0.0, float(f"{np.median(l2_penalties):.2g}")),
        # The smallest observed value bounds a minimum; far above the default it reflects the data instead.
        "min_child_weight": int(min(hessians) + 1e-4) if np.quantile(hessians, 0.25) < 1.2 * min(hessians) else 1,
        "gamma": float(f"{min(gains):.2g}") if min(gains) > 0.05 and np.median(gains) < 1.3 * min(gains) else 0.0,
    }
