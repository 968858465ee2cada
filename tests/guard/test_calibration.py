import numpy as np
import pandas as pd
import pytest

from modelassay import InputError
from modelassay.guard.calibration import calibrate_profile

INDEPENDENT_COLUMNS = pd.DataFrame(np.random.default_rng(0).normal(size=(3000, 6))).add_prefix("x")


def test_summary_says_that_independent_columns_hide_synthetic_rows():
    assert "synthetic rows look real and will not be detected" in str(calibrate_profile(INDEPENDENT_COLUMNS))


def test_too_few_distinct_rows_are_rejected():
    with pytest.raises(InputError, match="2,000 distinct benign queries, not 100"):
        calibrate_profile(pd.concat([INDEPENDENT_COLUMNS.head(100)] * 30))
