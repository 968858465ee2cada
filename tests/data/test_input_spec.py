"""The summary that a report records says how the records were parsed, and holds no cell values."""

import numpy as np
import pandas as pd
from data_support import SIMPLE_PEOPLE, build_prediction_function, load_audit_inputs, load_members, write_file

from modelassay.data.column_roles import ResolvedColumns
from modelassay.data.input_summary import InputSummary
from modelassay.data.schema import Column, Schema
from modelassay.data.texts import build_text_input_spec


def test_summary_records_types_and_formats_but_no_cell_values(tmp_path):
    joined = pd.Timestamp("2024-01-13") + pd.to_timedelta(np.arange(120) % 8, "D")
    table = SIMPLE_PEOPLE.assign(sex=SIMPLE_PEOPLE.sex.map({"F": "female", "M": "male"}), joined=joined)
    model = build_prediction_function(table, lambda rows: rows.assign(joined=rows.joined.dt.day))
    file = write_file(tmp_path, table.to_csv(index=False, sep=";", decimal=",", date_format="%d.%m.%Y"))
    summary = load_audit_inputs(model, file).input_spec.summarize()
    assert (summary.layout, summary.label, summary.classes) == ("frame", "outcome", ("no", "yes"))
    assert {
        group.columns: (group.type, group.parse_mode, group.decimal_separator, group.date_format)
        for group in summary.column_groups
    } == {
        ("age",): ("number", None, None, None),
        ("score",): ("number", None, ",", None),
        ("sex",): ("unknown", "inferred", None, None),
        ("joined",): ("unknown", "datetime", None, "%d.%m.%Y"),
    }
    assert "male" not in summary.model_dump_json()
    assert InputSummary.model_validate_json(summary.model_dump_json()) == summary


def test_summary_stays_small_for_many_columns_and_classes():
    schema = Schema(columns=(Column("number"),) * 1000, classes=tuple(range(500)))
    spec, _ = load_members((np.zeros((2, 1000)), [0, 1]), schema)
    summary = spec.summarize()
    assert ([group.column_count for group in summary.column_groups], summary.class_count) == ([1000], 500)
    assert len(summary.model_dump_json()) < 1000


def test_summary_of_images_has_their_shape_and_no_columns():
    spec, _ = load_members((np.zeros((2, 3, 8, 8)), [0, 1]), Schema(classes=(0, 1)))
    summary = spec.summarize()
    assert (summary.layout, summary.image_shape, summary.label, summary.column_groups) == ("image", (3, 8, 8), None, ())


def test_summary_of_texts_names_the_prompt_and_text_columns():
    summary = build_text_input_spec(ResolvedColumns(("question",), "reply", (), None)).summarize()
    assert (summary.label, summary.class_count) == ("reply", None)
    assert [(group.type, group.columns) for group in summary.column_groups] == [("text", ("question", "reply"))]
