"""Dates in another format than the model was trained on."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from data_support import SIMPLE_PEOPLE, build_prediction_function, predict_label_scores, write_file
from support import build_forest, build_pipeline, fit_on_table

from modelassay.data.categories import UNSEEN, match_categories

TABLE = SIMPLE_PEOPLE.assign(joined=pd.Timestamp("2024-01-03") + pd.to_timedelta(np.arange(120) % 8 * 9, "D"))


@pytest.fixture(scope="module", params=["categories", "timestamps"])
def date_model(request):
    """A model that takes the dates as ISO strings or as timestamps, and its scores on the training set."""
    if request.param == "categories":
        table = TABLE.astype({"joined": str})
        model = fit_on_table(build_pipeline(build_forest(5)), table)
    else:
        table = TABLE
        model = build_prediction_function(table, lambda rows: rows.assign(joined=rows.joined.dt.day_of_year))
    return SimpleNamespace(model=model, expected_scores=predict_label_scores(model, table))


@pytest.mark.parametrize("date_format", ["%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y %H:%M", "%Y/%m/%d", "%d %b %Y", "%B %d, %Y"])
def test_date_format_does_not_change_the_scores(date_model, tmp_path, date_format):
    file = write_file(tmp_path, TABLE.assign(joined=TABLE.joined.dt.strftime(date_format)))
    assert predict_label_scores(date_model.model, file) == date_model.expected_scores


def test_ambiguous_dates_match_no_category():
    cells = pd.Series(["01/02/2024", "02/01/2024"])
    assert match_categories(cells, ["2024-01-02", "2024-02-01"]).tolist() == [UNSEEN, UNSEEN]
    assert match_categories(cells[:1], ["2024-01-05", "2024-02-01"]).tolist() == [1]
