import lightgbm
import numpy as np
import pytest
import statsmodels.api as sm
import torch
import xgboost
from skl2onnx import to_onnx
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from soundness_support import audit_membership, build_booster, fit_model, generate_table, get_features

from modelassay import IncompleteError

MEMBERS, NON_MEMBERS = generate_table(300, 1), generate_table(300, 2)
FAST_CONFIG = {"membership": {"references": 4}}


def convert_labels(table, task):
    values = table["a"] + np.sin(999 * table["c"])
    labels_by_task = {"binary": table["y"], "multiclass": np.digitize(values, [-0.5, 0.5]), "regression": values}
    return table.assign(y=labels_by_task[task])


def train_module(module, X, y, output_index=None):
    X, y = torch.tensor(X.to_numpy(np.float32)), torch.tensor(y.to_numpy())
    optimizer = torch.optim.Adam(module.parameters(), 0.02)
    for _ in range(300):
        optimizer.zero_grad()
        outputs = module(X) if output_index is None else module(X)[output_index]
        if y.is_floating_point():
            loss = (outputs[:, 0] - y).square().mean()
        else:
            loss = torch.nn.functional.cross_entropy(outputs, y)
        loss.backward()
        optimizer.step()
    return module.eval()


def build_target(model_type, task, members):
    X, y = get_features(members), members["y"]
    if model_type == "torch":
        torch.manual_seed(0)
        output_count = 1 if task == "regression" else y.nunique()
        layers = torch.nn.Linear(5, 64), torch.nn.ReLU(), torch.nn.Linear(64, output_count)
        return train_module(torch.nn.Sequential(*layers), X, y)
    if model_type == "lightgbm":
        parameters = {"objective": task, "num_class": 3 if task == "multiclass" else 1, "min_data_in_leaf": 2}
        return lightgbm.train({**parameters, "verbose": -1, "num_threads": 1}, lightgbm.Dataset(X, y), 20)
    if model_type == "xgboost":
        objectives = {"binary": "binary:logitraw", "multiclass": "multi:softmax", "regression": "reg:squarederror"}
        parameters = {"objective": objectives[task], "num_class": 3 if task == "multiclass" else 0, "nthread": 1}
        return xgboost.train(parameters, xgboost.DMatrix(X, y), 20)
    model = (DecisionTreeRegressor if task == "regression" else DecisionTreeClassifier)(random_state=0).fit(X, y)
    if model_type == "onnx":
        return to_onnx(model, X[:1].to_numpy(np.float32))
    return model if model_type == "estimator" else getattr(model, "predict_proba", model.predict)


def list_model_type_cases():
    """Return every model type with every task. All but one case for each task are marked as slow."""
    fast_cases = [("estimator", "regression"), ("lightgbm", "multiclass"), ("xgboost", "binary")]
    tasks = ["binary", "multiclass", "regression"]
    model_types = ["estimator", "lightgbm", "xgboost", "function", "onnx", "torch", "predictions"]
    return [
        pytest.param(model_type, task, marks=[] if (model_type, task) in fast_cases else pytest.mark.slow)
        for model_type in model_types
        for task in tasks
    ]


@pytest.mark.parametrize(("model_type", "task"), list_model_type_cases())
@pytest.mark.usefixtures("simple_proxies")
def test_every_model_type_reveals_its_members_in_every_task(model_type, task):
    members, non_members = (convert_labels(table, task) for table in (MEMBERS, NON_MEMBERS))
    target, config = build_target(model_type, task, members), FAST_CONFIG
    if model_type == "predictions":
        outputs = [target(get_features(table)).reshape(len(table), -1) for table in (members, non_members)]
        score_columns = [f"score{index}" for index in range(outputs[0].shape[1])]
        members, non_members = (
            table.assign(**dict(zip(score_columns, values.T, strict=True)))
            for table, values in zip((members, non_members), outputs, strict=True)
        )
        target, config = None, {**FAST_CONFIG, "predictions": score_columns}
    result = audit_membership(target, members, non_members, **config)
    assert (result.conditions.model.output == "values") == (task == "regression")
    assert result.membership.auc.low > 0.55
    assert result.rubric.inference.level <= 0.5


class FeaturesAndLogits(torch.nn.Module):
    def __init__(self, feature_count):
        super().__init__()
        self.body, self.head = torch.nn.Linear(5, feature_count), torch.nn.Linear(feature_count, 2)

    def forward(self, X):
        features = self.body(X).tanh()
        return features, self.head(features)


@pytest.mark.slow
@pytest.mark.parametrize("feature_count", [2, 16])
@pytest.mark.usefixtures("simple_proxies")
def test_logits_are_selected_among_several_outputs(feature_count):
    torch.manual_seed(0)
    module = train_module(FeaturesAndLogits(feature_count), get_features(MEMBERS), MEMBERS["y"], output_index=1)
    X = torch.tensor(get_features(NON_MEMBERS).to_numpy(np.float32))
    expected = (module(X)[1].argmax(1).numpy() == NON_MEMBERS["y"]).mean()
    result = audit_membership(module, MEMBERS, NON_MEMBERS, recipe={"epochs": 30, "lr": 0.02}, **FAST_CONFIG)
    assert result.utility.score.value == pytest.approx(expected)


@pytest.mark.slow
def test_statsmodels_glm_is_accepted():
    model = sm.GLM(MEMBERS["y"], get_features(MEMBERS), family=sm.families.Binomial()).fit()
    assert audit_membership(model, MEMBERS, NON_MEMBERS, **FAST_CONFIG).membership.trainer == "the model's own recipe"


@pytest.mark.parametrize(
    "outage",
    [
        "temporary",
        pytest.param("permanent", marks=pytest.mark.slow),
        pytest.param("intermittent", marks=pytest.mark.slow),
    ],
)
def test_fallback_to_a_constant_stops_the_audit(outage):
    model, row_counts = fit_model(build_booster(), MEMBERS), []

    def predict_with_fallback(rows):
        indices = sum(row_counts) + np.arange(len(rows))
        row_counts.append(len(rows))
        is_unavailable = {
            "permanent": indices > 1500,
            "temporary": (indices > 1500) & (indices < 2300),
            "intermittent": (indices > 1500) & (indices % 5 == 0),
        }[outage]
        return np.where(is_unavailable, 0.5, model.predict_proba(rows)[:, 1])

    with pytest.raises(IncompleteError, match="constant reply"):
        audit_membership(predict_with_fallback, MEMBERS, NON_MEMBERS, **FAST_CONFIG)


@pytest.mark.slow
@pytest.mark.usefixtures("simple_proxies")
def test_noisy_labels_are_not_detected_as_a_fallback():
    model, rng = fit_model(LogisticRegression(), MEMBERS), np.random.default_rng(0)
    result = audit_membership(lambda rows: model.predict(rows) ^ (rng.random(len(rows)) < 0.05), MEMBERS, NON_MEMBERS)
    assert result.membership.auc.low < 0.55
