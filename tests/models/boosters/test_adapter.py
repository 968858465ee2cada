import lightgbm
import pytest
import xgboost
from model_support import predict_members
from support import generate_people


@pytest.mark.parametrize("file_name", ["model.json", "model.ubj", "model.txt"])
def test_native_file_is_detected_by_content_and_predicts_as_the_original(file_name, tmp_path):
    table = generate_people(300)
    X = table.drop(columns="outcome").astype(dict.fromkeys(["region", "branch", "job", "sex"], "category"))
    if file_name == "model.txt":
        model = lightgbm.LGBMClassifier(n_estimators=10, min_data_per_group=5, verbose=-1).fit(X, table["outcome"])
        model.booster_.save_model(tmp_path / file_name)
    else:
        model = xgboost.XGBClassifier(n_estimators=10, enable_categorical=True).fit(X, table["outcome"] == "yes")
        model.save_model(tmp_path / file_name)
    table.to_csv(tmp_path / "train.csv", index=False)
    file = (tmp_path / file_name).rename(tmp_path / "model.bin")
    assert predict_members(file, tmp_path / "train.csv") == pytest.approx(model.predict_proba(X), abs=1e-6)
