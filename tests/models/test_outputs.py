import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.special import softmax

from modelassay.models.outputs import build_output_table, convert_to_scores, infer_output_type


@given(arrays(np.float64, (5, 3), elements=st.floats(-8, 8)), st.permutations("abc"))
def test_every_output_format_gives_the_same_scores(logits, column_order):
    classes, expected = tuple("abc"), softmax(logits, axis=1)
    named_rows = pd.DataFrame(expected, columns=list(classes))[column_order].to_dict("records")
    for outputs in (expected, np.log(expected), logits + 20, expected.tolist(), named_rows):
        table = build_output_table(outputs, 5)
        assert convert_to_scores(table, classes, infer_output_type(table, classes)) == pytest.approx(expected)
