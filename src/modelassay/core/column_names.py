"""Comparing column names regardless of their format."""

import re
import unicodedata


def normalize_column_name(name: object) -> str:
    """Return `name` NFKC-normalized and case-folded, without whitespace, double quotes, hyphens or underscores."""
    return re.sub(r"[\s_\"\ufeff\u200b-]+", "", unicodedata.normalize("NFKC", str(name)).casefold())
