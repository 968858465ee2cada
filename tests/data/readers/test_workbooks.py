"""Sheet selection, cell types and error cells."""

from datetime import date, datetime

import pandas as pd
import pytest
from data_support import (
    SMALL_TABLE,
    SMALL_TABLE_CELLS,
    assert_source_matches,
    build_workbook,
    load_estimator_records,
    read_content,
)

from modelassay import InputError
from modelassay.data.readers.tables import read_table


def test_sheet_is_selected_by_the_model_columns_or_by_name(leaky, tmp_path):
    with pd.ExcelWriter(tmp_path / "a.xlsx") as workbook:
        pd.DataFrame({"About": ["Nothing here"]}).to_excel(workbook, sheet_name="notes")
        leaky.members.to_excel(workbook, sheet_name="train", index=False, startrow=3, startcol=1)
        workbook.sheets["train"]["A1"] = "Training records"
    for name in ("a.xlsx", "a.xlsx#train"):
        assert_source_matches(leaky.model, tmp_path / name, leaky.members)


def test_two_matching_sheets_are_rejected_as_ambiguous(leaky, tmp_path):
    with pd.ExcelWriter(tmp_path / "a.xlsx") as workbook:
        for name in ("train", "test"):
            leaky.members.head(20).to_excel(workbook, sheet_name=name)
    with pytest.raises(InputError, match=r"several sheets.*a\.xlsx#train"):
        load_estimator_records(leaky.model, tmp_path / "a.xlsx")


def test_sheet_of_a_misnamed_workbook_can_be_selected(tmp_path):
    with pytest.raises(InputError, match=r"a\.csv#train"):
        read_content(tmp_path, build_workbook(train=SMALL_TABLE, test=SMALL_TABLE[:2]))
    assert len(read_table(tmp_path / "a.csv#test").cells) == 2


@pytest.mark.parametrize("column", ["age", "job"])
@pytest.mark.parametrize(
    ("cell", "message"), [("#DIV/0!", "#DIV/0!"), ("#REF!", "#REF!"), ("=1+2", "formula with no saved value")]
)
def test_error_cell_is_rejected_only_in_a_column_that_is_used(tmp_path, column, cell, message):
    frame = SMALL_TABLE.astype(object)
    frame.loc[3, column] = cell
    table = read_content(tmp_path, build_workbook(data=frame), name="a.xlsx")
    assert table.get_column("outcome").tolist() == SMALL_TABLE_CELLS["outcome"]
    with pytest.raises(InputError, match=rf"Row 5 of a\.xlsx has .*{message}"):
        table.get_column(column)


def test_workbook_cells_keep_their_types(tmp_path):
    cells = [1.0, 1.5, True, "007", date(2026, 1, 2), "#N/A"]
    table = read_content(tmp_path, build_workbook(data=pd.DataFrame({"age": cells, "job": "x"})), name="a.xlsx")
    assert list(map(repr, table.get_column("age"))) == list(map(repr, [1, 1.5, True, "007", datetime(2026, 1, 2), ""]))
