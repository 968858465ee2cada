import pytest

from modelassay.checks.extraction.generative.metrics import compute_exact_match, compute_rouge_l


def test_rouge_l_matches_published_examples():
    # Lin (2004), section 3.1.
    assert compute_rouge_l("police kill the gunman", "police killed the gunman") == 0.75
    assert compute_rouge_l("the gunman kill police", "police killed the gunman") == 0.5


@pytest.mark.parametrize(
    ("response", "reference", "expected"), [("A, b!", "a b c d", 2 / 3), ("我爱猫", "我爱狗", 2 / 3), ("", "a", 0)]
)
def test_rouge_l_handles_punctuation_unspaced_scripts_and_empty_text(response, reference, expected):
    assert compute_rouge_l(response, reference) == pytest.approx(expected)


def test_exact_match_ignores_whitespace_but_not_case():
    assert compute_exact_match(" a  b", "a b") == 1
    assert compute_exact_match("A b", "a b") == 0
