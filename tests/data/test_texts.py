"""A language model's texts are read verbatim."""

import pytest
from data_support import write_file

from modelassay import InputError
from modelassay.data.texts import open_texts


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", '\ufeffSay "hi"\r\n\r\n  \r\nto all\r\n\r\n'),
        ("a.txt.gz", 'Say "hi"\nto all'),
        ("a.csv", 'id, text\n1, "Say ""hi"""\n2, to all\n'),
        ("a.csv", '"Notes" of 2024\nid\ttext\n1\tSay "hi"\n2\tto all\n'),
    ],
)
def test_texts_are_read_verbatim(tmp_path, name, content):
    table = open_texts(write_file(tmp_path, content, name), "members", ())
    assert table.get_column("text").tolist() == ['Say "hi"', "to all"]


def test_unbalanced_quote_that_would_merge_rows_is_rejected(tmp_path):
    file = write_file(tmp_path, 'id\ttext\n1\t"Well, no\n2\tlost\n3\tShe said "yes"\n', "a.tsv")
    with pytest.raises(InputError, match=r"Line 2 .* starts with a quote"):
        open_texts(file, "members", ())
