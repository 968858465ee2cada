"""Text files are decoded with the `encoding` option."""

import gzip

import pandas as pd
import pytest
import skops.io
from support import build_forest, build_pipeline, fit_on_table, generate_people, get_results, run_membership_audit

from modelassay import InputError
from modelassay.auditing.config_merging import load_config
from modelassay.auditing.loading.inputs import InMemoryInputs, load_inputs
from modelassay.data.readers.tables import read_table
from modelassay.data.texts import get_texts

TABLE = pd.DataFrame({"größe": ["1", "2"], "ville": ["Orléans", "Besançon €"]})
CONTENT_BY_NAME = {
    "a.csv": TABLE.to_csv(index=False),
    "a.csv.gz": TABLE.to_csv(index=False, sep="\t", lineterminator="\r\n"),
    "a.json": TABLE.to_json(orient="records", force_ascii=False),
    "a.jsonl": TABLE.to_json(orient="records", force_ascii=False, lines=True),
}


@pytest.mark.parametrize("name", CONTENT_BY_NAME)
@pytest.mark.parametrize(
    ("file_encoding", "declared_encoding"),
    [("cp1252", "windows-1252"), ("utf-16", "UTF-16"), ("utf-16", "utf-16-le"), ("utf-8-sig", "utf-8")],
)
def test_text_file_is_decoded_with_the_declared_encoding(tmp_path, name, file_encoding, declared_encoding):
    data = CONTENT_BY_NAME[name].encode(file_encoding)
    (tmp_path / name).write_bytes(gzip.compress(data) if name.endswith(".gz") else data)
    assert read_table(tmp_path / name, encoding=declared_encoding).cells.to_dict("list") == TABLE.to_dict("list")


@pytest.mark.parametrize(
    ("file_encoding", "declared_encoding"),
    [("cp1252", "UTF-8"), ("utf-16", "UTF-8"), ("utf-16-le", "UTF-8"), ("utf-16-be", "UTF-8"), ("utf-16", "cp1252")],
)
def test_decoding_error_names_the_option(tmp_path, file_encoding, declared_encoding):
    (tmp_path / "a.csv").write_text("a,b\n1," + ("é" if file_encoding == "cp1252" else "e"), file_encoding)
    with pytest.raises(InputError, match=f"a.csv is not {declared_encoding} text. Set `encoding`"):
        read_table(tmp_path / "a.csv", encoding=declared_encoding)


def test_decoding_error_is_raised_for_a_byte_far_into_the_file(tmp_path):
    (tmp_path / "a.csv").write_bytes(b"a,b\n" + b"1,2\n" * 5000 + "3,café\n".encode("cp1252"))
    with pytest.raises(InputError, match="not UTF-8"):
        read_table(tmp_path / "a.csv")


@pytest.mark.parametrize("encoding", ["ansii", "base64", ""])
def test_invalid_encoding_is_rejected(encoding):
    with pytest.raises(InputError, match=f"{encoding!r} is not a text encoding"):
        load_config(None, {"encoding": encoding})


def test_audit_gives_the_same_metrics_in_any_encoding(tmp_path, cli):
    members, non_members = (generate_people(120, seed).replace({"job": {"cook": "café"}}) for seed in (1, 2))
    model = fit_on_table(build_pipeline(build_forest(5)), members)
    paths = tmp_path / "train.csv", tmp_path / "test.csv"
    for table, path in zip((members, non_members), paths, strict=True):
        table.to_csv(path, index=False, encoding="utf-16")
    assert get_results(run_membership_audit(model, *paths, encoding="utf-16")) == get_results(
        run_membership_audit(model, members, non_members)
    )

    skops.io.dump(model, tmp_path / "model.skops")
    arguments = "--model", tmp_path / "model.skops", "--members", paths[0], "--non-members", paths[1]
    result = cli("audit --only membership --jobs 1 --encoding utf-16 --out", tmp_path / "report", *arguments)
    assert result.status == 0, result.err


def test_language_model_texts_use_the_encoding(tmp_path):
    (tmp_path / "a.txt").write_text("café\nthé\n", "cp1252")
    config = load_config(None, {"encoding": "cp1252", "language": {}})
    inputs = load_inputs(config, InMemoryInputs(str.upper, tmp_path / "a.txt", tmp_path / "a.txt"), trust_pickle=False)
    assert get_texts(inputs.members) == ["café", "thé"]
