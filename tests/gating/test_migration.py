import pytest

from modelassay.gating.migration import get_criterion_id
from modelassay.rubric.criteria import Criterion


@pytest.mark.parametrize(
    ("stored_text", "expected_id"),
    [
        ("No self-check suggests that leakage is understated", "self_checks"),
        ("Shipped artifacts are clean, absent or bound to their runtime", "clean_artifacts"),
        ("Attack AUC is below 0.65", ""),
    ],
)
def test_version_1_criterion_is_identified_by_stored_text(stored_text, expected_id):
    criterion = Criterion(level=0.75, text=stored_text, status="met", source="measured", advice="")
    assert get_criterion_id(criterion) == expected_id
