"""Arrays in an .npz file."""

import numpy as np
import pytest

from modelassay import InputError
from modelassay.data.readers.sources import open_source


def test_array_names_match_in_any_letter_case(tmp_path):
    np.savez(tmp_path / "a.npz", x=np.eye(3), Y=[0, 1, 1], ids=[7, 8, 9])
    assert open_source(tmp_path / "a.npz", "members", (), None).labels.tolist() == [0, 1, 1]


def test_sparse_index_out_of_range_is_rejected(tmp_path):
    np.savez(tmp_path / "a.npz", y=[0, 1, 1], data=np.ones(3), indices=[0, 1, 99], indptr=np.arange(4), shape=(3, 3))
    with pytest.raises(InputError, match="indices"):
        open_source(tmp_path / "a.npz", "members", (), None)
