import pandas as pd

from modelassay.reporting.spreadsheets import render_csv


def test_formulas_in_text_are_escaped_and_numbers_are_unchanged():
    table = pd.DataFrame({"=name": pd.Categorical(["=1+1", " @a", "plain"]), "amount": [-1, 2, 3]})
    assert render_csv(table).decode().splitlines() == ["'=name,amount", "'=1+1,-1", "' @a,2", "plain,3"]
