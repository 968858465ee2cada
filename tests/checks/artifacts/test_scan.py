import zipfile

import numpy as np
import pytest
import skops.io
import torch
from skl2onnx import to_onnx
from sklearn.linear_model import LogisticRegression
from support import build_forest, run_audit

import modelassay
from modelassay.core.files import compute_file_digest

RNG = np.random.default_rng(0)
FEATURES = RNG.normal(size=(600, 8)).astype(np.float32)
LABELS = (FEATURES[:, 0] + RNG.normal(size=600) > 0).astype(int)
MEMBERS, NON_MEMBERS, OTHER_RECORDS = zip(np.split(FEATURES, 3), np.split(LABELS, 3), strict=True)


def write_apk(directory, **assets):
    with zipfile.ZipFile(directory / "app.apk", "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in assets.items():
            archive.writestr(f"assets/{name}", content)
    return directory / "app.apk"


def export_onnx(model):
    return to_onnx(model, FEATURES[:1]).SerializeToString()


def audit_artifacts(model, path, **config):
    return run_audit(model, MEMBERS, NON_MEMBERS, artifacts=path, only="artifacts", **config)


def get_matches(result):
    return {finding.path.rpartition("/")[2]: finding.is_audited_model for finding in result.artifacts.findings}


def get_criterion_status(result):
    return next(
        criterion.status for criterion in result.rubric.extraction.criteria if criterion.id == "clean_artifacts"
    )


@pytest.mark.parametrize("build_model", [build_forest, LogisticRegression])
@pytest.mark.slow
@pytest.mark.usefixtures("small_surrogates")
def test_export_of_audited_model_is_distinguished_from_another_model(build_model, tmp_path):
    model, other_model = build_model().fit(*MEMBERS), build_model().fit(*OTHER_RECORDS)
    apk_path = write_apk(tmp_path, audited=export_onnx(model), other=export_onnx(other_model))
    result = run_audit(model, MEMBERS, NON_MEMBERS, artifacts=apk_path, budget=50, membership={"references": 4})
    assert get_matches(result) == {"audited": "same weights", "other": "not shown"}
    assert (result.rubric.extraction.level, result.rubric.extraction.status) == (0, "placed")
    assert "This model can be recovered" in str(result)
    assert str(tmp_path) not in result.to_json() + result.to_html()


def test_forests_trained_on_same_discrete_values_do_not_match(tmp_path):
    features = np.random.default_rng(1).integers(0, 12, FEATURES.shape).astype(np.float32) / 10
    members, non_members, other_records = zip(np.split(features, 3), np.split(LABELS, 3), strict=True)
    apk_path = write_apk(tmp_path, other=export_onnx(build_forest(50).fit(*other_records)))
    result = run_audit(build_forest().fit(*members), members, non_members, artifacts=apk_path, only="artifacts")
    assert get_matches(result) == {"other": "not shown"}


def test_torch_state_dict_matches_by_weights(tmp_path):
    module = torch.nn.Linear(8, 2)
    torch.save(module.state_dict(), tmp_path / "audited.bin")
    torch.save(torch.nn.Linear(8, 2).state_dict(), tmp_path / "other.bin")
    assert get_matches(audit_artifacts(module, tmp_path)) == {"audited.bin": "same weights", "other.bin": "not shown"}


def test_allowlist_exempts_public_model_but_not_audited_model(tmp_path):
    model_path = tmp_path / "model.skops"
    skops.io.dump(build_forest().fit(*MEMBERS), model_path)
    apk_path = write_apk(tmp_path, model=model_path.read_bytes())
    result = audit_artifacts(model_path, apk_path)
    assert (get_matches(result), get_criterion_status(result)) == ({"model": "same file"}, "unmet")
    assert not modelassay.gate(result)

    allowlist = {compute_file_digest(model_path): "It is open source"}
    assert audit_artifacts(model_path, apk_path, allowed_models=allowlist).artifacts.verdict == "recoverable"
    other_result = audit_artifacts(build_forest().fit(*NON_MEMBERS), apk_path, allowed_models=allowlist)
    assert (other_result.artifacts.verdict, get_criterion_status(other_result)) == ("clean", "met")
    assert modelassay.gate(other_result)


def test_truncated_archive_is_incomplete_and_fails_gate(tmp_path):
    apk_path = write_apk(tmp_path, notes=np.random.default_rng(2).bytes(5000))
    apk_path.write_bytes(apk_path.read_bytes()[:2000])
    result = audit_artifacts(build_forest().fit(*MEMBERS), apk_path, exposure={"artifacts": "none"})
    assert (result.artifacts.verdict, get_criterion_status(result)) == ("incomplete", "not shown")
    assert not modelassay.gate(result)
