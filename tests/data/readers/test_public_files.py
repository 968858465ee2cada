"""Public data sets, in the files in which they were published."""

import pandas as pd
import pytest
from data_support import assert_source_matches
from sklearn.linear_model import LinearRegression
from support import build_forest, build_pipeline, fit_on_table, read_public_table, require_data_file

from modelassay.data.readers.tables import read_table

pytestmark = pytest.mark.slow


def test_adult_file_without_a_header():
    table = read_public_table("adult", seed=None).head(32_561)
    model = fit_on_table(build_pipeline(build_forest(2)), table, "income")
    assert_source_matches(model, require_data_file("as_saved/adult.data"), table, "income")


def test_bank_file_with_semicolons():
    table = read_public_table("bank_marketing", seed=None)
    model = fit_on_table(build_pipeline(build_forest(2)), table, "y")
    assert_source_matches(model, require_data_file("as_saved/bank-full.csv"), table, "y")


def test_air_quality_file_with_decimal_commas_and_empty_rows():
    file = require_data_file("as_saved/AirQualityUCI.csv")
    table = pd.read_csv(file, sep=";", decimal=",").dropna(how="all").iloc[:, 2:15]
    assert_source_matches(fit_on_table(LinearRegression(), table, "AH"), file, table, "AH")


def test_workbook_with_empty_sheets():
    assert read_table(require_data_file("as_saved/ENB2012_data.xlsx")).cells.shape == (768, 10)
